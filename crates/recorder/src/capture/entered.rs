//! The way from one of the program's threads into the recorder.

use crate::os::{self, Held, SavedErrno};
use crate::session::Session;
use crate::{lifecycle, reentry};

/// Lives while a thread is in a hook. A call made meanwhile, as by a driver that forwards
/// to a second one, is passed through, so that nothing counts twice.
pub struct Entered(Held<Session>);

impl Entered {
    /// `None` if this call is not to be recorded.
    #[inline]
    pub fn new() -> Option<Self> {
        Self::enter(lifecycle::session)
    }

    /// For a call that ends something. In a forked child this begins no session, so a child that only
    /// runs its parent's destructors gets no file.
    #[inline]
    pub fn for_release() -> Option<Self> {
        Self::enter(lifecycle::session_for_release)
    }

    /// For a call that never begins a session.
    #[inline]
    pub fn if_running() -> Option<Self> {
        Self::enter(lifecycle::running)
    }

    #[inline]
    fn enter(find: impl FnOnce() -> Option<Held<Session>>) -> Option<Self> {
        if !reentry::enter() {
            return None;
        }
        let entered = find().map(Self);
        if entered.is_none() {
            reentry::leave();
        }
        entered
    }

    #[inline]
    pub fn session(&self) -> &'static Session {
        self.0.shared()
    }

    /// Runs the recorder's code so that the program sees neither a panic nor a changed `errno`.
    #[inline]
    pub fn run<T>(&self, work: impl FnOnce(&'static Session) -> T) -> Option<T> {
        let _errno = SavedErrno::new();
        let outcome = os::contain_panic(|| work(self.session()));
        if outcome.is_none() {
            self.0.intake().abandon("an internal error");
        }
        outcome
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        reentry::leave();
    }
}
