//! Calls that are only counted.

use super::call::Intercepted;
use crate::capture::entered::Entered;
use crate::driver::abi::CUresult;
use crate::lifecycle;
use crate::session::WorkKind;

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    /// Counts before the real call, so that the recorder has no part in one that blocks.
    #[inline(always)]
    pub fn work(self, kind: WorkKind) -> CUresult {
        count(kind);
        (self.real)()
    }
}

#[inline(always)]
pub(super) fn count(kind: WorkKind) {
    if lifecycle::running().is_some_and(|session| session.intake().work.count(kind)) {
        note_totals();
    }
}

#[cold]
fn note_totals() {
    Entered::if_running().and_then(|entered| entered.run(|session| session.intake().note_work()));
}
