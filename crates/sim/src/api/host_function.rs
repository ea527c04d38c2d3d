//! Functions that a stream runs on the host. They are the only work that can keep a stream busy.
//!
//! A function gets a moment to finish, so that work queued behind it sees its effects. If it takes longer, as
//! when it waits for the thread that queued it, then its stream and the events recorded there are not ready
//! until it has returned.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::model::Handle;

const GRACE: Duration = Duration::from_millis(100);

/// Each stream or event that is behind a function, and whether that has returned.
type Waiting = Vec<(Handle, Arc<OnceLock<()>>)>;

fn waiting() -> MutexGuard<'static, Waiting> {
    static WAITING: Mutex<Waiting> = Mutex::new(Vec::new());
    let mut waiting = WAITING.lock().unwrap_or_else(PoisonError::into_inner);
    waiting.retain(|(_, returned)| returned.get().is_none());
    waiting
}

fn ahead_of(handle: Option<Handle>) -> Vec<Arc<OnceLock<()>>> {
    let waiting = waiting();
    let ahead = waiting.iter().filter(|(own, _)| handle.is_none_or(|handle| handle == *own));
    ahead.map(|(_, returned)| Arc::clone(returned)).collect()
}

pub fn queue(stream: Handle, function: impl FnOnce() + Send + 'static) -> Result {
    let (ahead, returned) = (ahead_of(Some(stream)), Arc::new(OnceLock::new()));
    let (on_return, has_returned) = mpsc::channel::<()>();
    waiting().push((stream, Arc::clone(&returned)));
    let run = move || {
        ahead.iter().for_each(|earlier| *earlier.wait());
        function();
        returned.get_or_init(|| ());
        drop(on_return);
    };
    std::thread::Builder::new().spawn(run).map_err(|_| Error::OperatingSystem)?;
    let _ = has_returned.recv_timeout(GRACE);
    Ok(())
}

/// Puts an event or a stream behind whatever `leader` is behind.
pub fn follow(follower: Handle, leader: Handle) {
    let ahead = ahead_of(Some(leader));
    waiting().extend(ahead.into_iter().map(|returned| (follower, returned)));
}

pub fn check_ready(handle: Handle) -> Result {
    if ahead_of(Some(handle)).is_empty() { Ok(()) } else { Err(Error::NotReady) }
}

/// `None` stands for every stream. The simulator must not be locked.
pub fn wait_for(handle: Option<Handle>) {
    ahead_of(handle).iter().for_each(|returned| *returned.wait());
}
