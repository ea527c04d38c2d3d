//! Tells from a running thread's counters whether it may be in a long transfer. The kernel says only "running".

/// A read or write of this much is never cut short.
const WHOLE_BYTES: u64 = 4096;
/// At most one part in this many of its time may go to the kernel with nothing to show for it.
const UNEXPLAINED_DIVISOR: u64 = 4;
/// Of the thread's own time, at 10 ms each. On a busy machine it may get none while it is watched.
const MIN_WATCHED_TICKS: u64 = 15;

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
    watched_ticks: u64,
}

impl Activity {
    pub fn new(first: Counters) -> Self {
        Self { first, latest: first, unexplained_ticks: 0, watched_ticks: 0 }
    }

    pub fn add(&mut self, now: Counters) {
        let progress =
            |counters: Counters| [counters.reads.calls, counters.writes.calls, counters.page_faults];
        let in_kernel = now.kernel_ticks.saturating_sub(self.latest.kernel_ticks);
        self.watched_ticks += now.user_ticks.saturating_sub(self.latest.user_ticks);
        if progress(now) == progress(self.latest) {
            self.unexplained_ticks += in_kernel;
            self.watched_ticks += in_kernel;
        } else {
            // Between two looks that are far apart, one page fault could hide any number of long calls.
            self.watched_ticks += in_kernel.min(1);
        }
        self.latest = now;
    }

    /// Large writes count from the thread's start, as they may be rare. Large reads are a part of any loading.
    pub fn may_transfer(&self) -> bool {
        let Self { first, latest, unexplained_ticks, watched_ticks } = *self;
        watched_ticks < MIN_WATCHED_TICKS
            || latest.reads.is_large_since(first.reads)
            || latest.writes.is_large_since(first.writes)
            || latest.writes.is_large_since(Traffic::default())
            || unexplained_ticks * UNEXPLAINED_DIVISOR > watched_ticks
    }
}

impl Traffic {
    fn is_large_since(self, first: Self) -> bool {
        self.bytes.saturating_sub(first.bytes) > WHOLE_BYTES * self.calls.saturating_sub(first.calls)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each look finds this many more ticks in the program and in the kernel, and this many page faults.
    fn may_transfer(looks: &[[u64; 3]]) -> bool {
        let mut now = Counters::default();
        let mut activity = Activity::new(now);
        for [user, kernel, faults] in looks {
            now.user_ticks += user;
            now.kernel_ticks += kernel;
            now.page_faults += faults;
            activity.add(now);
        }
        activity.may_transfer()
    }

    #[test]
    fn a_thread_that_computes_or_makes_short_calls_may_be_stopped() {
        for looks in [&[[1, 0, 0]; 30][..], &[[30, 0, 0]], &[[0, 1, 9]; 30]] {
            assert!(!may_transfer(looks), "{looks:?}");
        }
        assert!(may_transfer(&[[0, 1, 0]; 30]));
    }

    #[test]
    fn a_thread_that_was_hardly_seen_to_run_is_left_alone() {
        for looks in [&[[0, 0, 0]; 100][..], &[[0, 1, 512]; 3], &[[0, 30, 1]]] {
            assert!(may_transfer(looks), "{looks:?}");
        }
    }
}
