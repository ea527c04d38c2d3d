//! The scopes of a future, which are in force only while it is being polled.

use super::state::ScopeState;
use super::thread::{self, Entries, Ticket};

#[derive(Debug)]
pub struct FutureScopes {
    /// The future's own scope, then those that it has entered. Empty if nothing was recording.
    entries: Entries,
    was_polled: bool,
}

/// Puts the thread's own scopes back when it is dropped.
pub struct Polling<'a>(&'a mut Entries);

impl FutureScopes {
    #[inline]
    pub fn new(own: Option<ScopeState>) -> Self {
        Self { entries: own.map_or_else(Vec::new, |own| vec![(Ticket::Future, own)]), was_polled: false }
    }

    /// Puts the future's scopes in place of the thread's. `None` if the future has none.
    #[inline]
    pub fn begin_poll(&mut self) -> Option<Polling<'_>> {
        let (_, own) = self.entries.first_mut()?;
        if !std::mem::replace(&mut self.was_polled, true) {
            own.inherit(thread::innermost().as_ref());
        }
        thread::swap_entries(&mut self.entries);
        Some(Polling(&mut self.entries))
    }

    /// Leaves the scopes once the future is complete, which may end its step.
    #[inline]
    pub fn finish(&mut self) {
        self.entries.clear();
    }
}

impl Drop for Polling<'_> {
    #[inline]
    fn drop(&mut self) {
        thread::swap_entries(self.0);
    }
}
