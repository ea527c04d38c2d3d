//! Tells from a running thread's counters whether it may be in a long transfer. The kernel says only "running".

/// A read or write of this much is never cut short.
const WHOLE_BYTES: u64 = 4096;
/// At most one part in this many of its time may go to the kernel with nothing to show for it.
const UNEXPLAINED_DIVISOR: u64 = 4;

/// Since the thread's start.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub reads: Traffic,
    pub writes: Traffic,
    pub page_faults: u64,
    pub user_ticks: u64,
    pub kernel_ticks: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub calls: u64,
    pub bytes: u64,
}

pub struct Activity {
    first: Counters,
    latest: Counters,
    /// Time in the kernel in which no call that it counts has ended, as in one long `getrandom`.
    unexplained_ticks: u64,
}

impl Activity {
    pub fn new(first: Counters) -> Self {
        Self { first, latest: first, unexplained_ticks: 0 }
    }

    pub fn add(&mut self, now: Counters) {
        let progress =
            |counters: Counters| [counters.reads.calls, counters.writes.calls, counters.page_faults];
        if progress(now) == progress(self.latest) {
            self.unexplained_ticks += now.kernel_ticks.saturating_sub(self.latest.kernel_ticks);
        }
        self.latest = now;
    }

    /// Large writes count from the thread's start, as they may be rare. Large reads are a part of any loading.
    pub fn may_transfer(&self) -> bool {
        let Self { first, latest, unexplained_ticks } = *self;
        let ticks = |counters: Counters| counters.user_ticks + counters.kernel_ticks;
        latest.reads.is_large_since(first.reads)
            || latest.writes.is_large_since(first.writes)
            || latest.writes.is_large_since(Traffic::default())
            || unexplained_ticks * UNEXPLAINED_DIVISOR > ticks(latest).saturating_sub(ticks(first))
    }
}

impl Traffic {
    fn is_large_since(self, first: Self) -> bool {
        self.bytes.saturating_sub(first.bytes) > WHOLE_BYTES * self.calls.saturating_sub(first.calls)
    }
}
