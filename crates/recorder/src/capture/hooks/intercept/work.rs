//! Calls that are only counted.

use std::sync::atomic::Ordering;

use vramtrace_format::Note;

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
        note_totals(kind);
    }
}

#[cold]
fn note_totals(kind: WorkKind) {
    let Some(entered) = Entered::if_running() else { return };
    entered.run(|session| {
        session.intake().note_work();
        let has_pools = || session.watch().devices().any(|device| device.uses_pools.load(Ordering::Relaxed));
        if matches!(kind, WorkKind::Synchronisation) && has_pools() {
            session.intake().note(|| Note::Synchronising);
        }
    });
}
