//! Lists a card's processes, as rarely as the cost of that demands.

use std::path::Path;
use std::time::{Duration, Instant};

use vramtrace_device::Gpu;
use vramtrace_format::{Bytes, CardMemory, ProcessMemory};

/// Listing a card's processes stalls the program, so it usually gets one part in this many of the time.
const DUTY: u32 = 200;
/// Readings from before the first listing that is kept prove nothing, so this many are tried without a pause.
const FIRST_TRIES: u32 = 8;
/// The usual cost is the least of this many, so that one stalled listing does not put off the next.
const COSTS_KEPT: usize = 4;
/// Far more than reading the card's own figure takes.
const SLOW: Duration = Duration::from_millis(2);
/// Two pages.
const UNLISTED_TOLERANCE: u64 = 4 << 20;

#[derive(Clone, Copy, Default)]
pub struct Listing {
    pub own: ProcessMemory,
    /// `None` unless every process has a size.
    pub all: Option<Bytes>,
}

pub struct Lister {
    pid: u32,
    costs: [Option<Duration>; COSTS_KEPT],
    next_due: Instant,
    first_tries_left: u32,
    /// What the card had beyond its listed processes, the last time.
    unlisted: Option<i128>,
}

impl Lister {
    pub fn new(pid: u32) -> Self {
        Self {
            pid,
            costs: [None; _],
            next_due: Instant::now(),
            first_tries_left: FIRST_TRIES,
            unlisted: None,
        }
    }

    pub fn is_due(&self) -> bool {
        self.first_tries_left > 0 || Instant::now() >= self.next_due
    }

    pub fn tried(&mut self, was_kept: bool) {
        self.first_tries_left = if was_kept { 0 } else { self.first_tries_left.saturating_sub(1) };
    }

    pub fn is_slow(&self) -> bool {
        self.usual_cost().is_some_and(|cost| cost >= SLOW)
    }

    fn usual_cost(&self) -> Option<Duration> {
        self.costs.into_iter().flatten().min()
    }

    pub fn list(&mut self, gpu: Option<&Gpu<'_>>) -> Listing {
        let started = Instant::now();
        let processes = gpu.and_then(|gpu| gpu.compute_processes().ok());
        self.costs.rotate_right(1);
        self.costs[0] = Some(started.elapsed());
        self.next_due = started + self.usual_cost().unwrap_or_default() * DUTY;
        // Some drivers list a process under the ID of the thread that made its context.
        let is_own = |pid: u32| pid == self.pid || Path::new(&format!("/proc/self/task/{pid}")).exists();
        let own = processes.iter().flatten().filter(|process| is_own(process.pid));
        let own = own.filter_map(|process| process.used_bytes).map(Bytes).reduce(|sum, more| sum + more);
        Listing {
            own: own.map_or(ProcessMemory::Unavailable, ProcessMemory::Measured),
            all: processes.and_then(|all| all.iter().map(|process| process.used_bytes.map(Bytes)).sum()),
        }
    }

    /// Whether a listing is of the same state as the `card` that was read after it. If the sizes fall short of
    /// the card's figure by as much as before, it is, however the card moved meanwhile. If they do not, a pool
    /// may have grown and shrunk again unseen. `None` if there is nothing to compare.
    pub fn agrees_with(&mut self, listing: &Listing, card: Option<CardMemory>) -> Option<bool> {
        let unlisted = card.zip(listing.all).map(|(card, all)| i128::from(card.used.0) - i128::from(all.0));
        let before = std::mem::replace(&mut self.unlisted, unlisted);
        Some(before?.abs_diff(unlisted?) <= UNLISTED_TOLERANCE.into())
    }
}
