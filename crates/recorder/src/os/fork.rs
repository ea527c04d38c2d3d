//! Getting through the program's forks.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::leaked::LeakedSlot;
use super::signal::HeldSignals;
use super::thread::OWN_THREADS;

const MAX_FORK_DELAY: Duration = Duration::from_millis(200);

static FORKS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
static FORK_BLOCKERS: AtomicUsize = AtomicUsize::new(0);
static IN_CHILD: LeakedSlot<fn(Inherited)> = LeakedSlot::empty();

/// The state that a child gets from its parent.
#[derive(Clone, Copy, PartialEq)]
pub enum Inherited {
    Sound,
    /// The fork could wait no longer for a [`ForkBlocker`], so a lock may be held for good.
    Locked,
}

/// Delays `fork` while the recorder holds a lock that the child would need, such as the dynamic
/// loader's. Nothing releases such a lock in the child, whose next `dlopen` would hang.
pub struct ForkBlocker(());

impl ForkBlocker {
    pub fn new() -> Self {
        wait_until(|| {
            FORK_BLOCKERS.fetch_add(1, SeqCst);
            let clear = FORKS_UNDER_WAY.load(SeqCst) == 0;
            if !clear {
                FORK_BLOCKERS.fetch_sub(1, SeqCst);
            }
            clear
        })
        .unwrap_or_else(|| _ = FORK_BLOCKERS.fetch_add(1, SeqCst));
        Self(())
    }
}

impl Drop for ForkBlocker {
    fn drop(&mut self) {
        // If a signal handler has forked since `new`, the child's count began again at zero.
        let _ = FORK_BLOCKERS.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }
}

fn wait_until(mut done: impl FnMut() -> bool) -> Option<()> {
    let mut since = None;
    while !done() {
        if since.get_or_insert_with(Instant::now).elapsed() > MAX_FORK_DELAY {
            return None;
        }
        std::thread::yield_now();
    }
    Some(())
}

/// Runs `in_child` in the child of every later fork. That function may only touch atomics.
pub fn on_fork(in_child: &'static fn(Inherited)) {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    static WAS_OVERDUE: AtomicBool = AtomicBool::new(false);
    extern "C" fn before() {
        FORKS_UNDER_WAY.fetch_add(1, SeqCst);
        WAS_OVERDUE.store(wait_until(|| FORK_BLOCKERS.load(SeqCst) == 0).is_none(), SeqCst);
    }
    extern "C" fn parent() {
        FORKS_UNDER_WAY.fetch_sub(1, SeqCst);
    }
    extern "C" fn child() {
        FORKS_UNDER_WAY.store(0, SeqCst);
        let is_locked = FORK_BLOCKERS.swap(0, SeqCst) > 0 && WAS_OVERDUE.load(SeqCst);
        OWN_THREADS.store(0, SeqCst);
        IN_CHILD
            .get()
            .inspect(|in_child| in_child(if is_locked { Inherited::Locked } else { Inherited::Sound }));
    }
    IN_CHILD.set(Some(in_child));
    if !REGISTERED.swap(true, SeqCst) {
        // This may allocate.
        let _signals = HeldSignals::all_but_faults();
        // SAFETY: The handlers touch only atomics, and their module is never unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
    }
}
