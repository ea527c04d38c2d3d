//! Divides a cap on disk use among running processes, earlier runs and automatic snapshots.

use vramtrace_format::Bytes;

/// Rewriting a larger file would hold up the events behind it for too long.
const MAX_ALLOWANCE: Bytes = Bytes(2 << 30);

#[derive(Clone, Copy)]
pub struct Cap {
    pub total: Bytes,
    pub has_automatic_snapshots: bool,
}

impl Cap {
    pub(super) fn for_earlier_runs(self) -> Bytes {
        sixteenths(self.total, 4)
    }

    pub(super) fn for_snapshots(self) -> Bytes {
        sixteenths(self.total, if self.has_automatic_snapshots { 4 } else { 0 })
    }

    /// The share of each process, when this many are recording.
    pub fn allowance(self, processes: u64) -> Bytes {
        let for_all = self.total - self.for_earlier_runs() - self.for_snapshots();
        Bytes(for_all.0 / processes).min(MAX_ALLOWANCE)
    }
}

pub fn sixteenths(whole: Bytes, parts: u64) -> Bytes {
    Bytes(whole.0 / 16 * parts)
}
