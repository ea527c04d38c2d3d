//! The out-of-memory report: the state of the card at a failure, and its likely cause.

use vramtrace_format::{Bytes, Nanos, OutOfMemory, Reading, Shortage};

use crate::site_index::SiteIndex;
use crate::{Entry, Heap, Leak, Ledger, Owner, Site, SiteShare, Verdicts};

/// A reading any older than this does not show the card as the failure found it.
const MAX_READING_AGE: Nanos = Nanos(250_000_000);
/// Something is a cause only if it takes at least one part in this many of the card.
const CAUSE_DIVISOR: u64 = 10;
/// A request is huge from one part in this many of the card.
const HUGE_DIVISOR: u64 = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct OutOfMemoryReport {
    pub site: Site,
    pub steps: Vec<String>,
    pub call: &'static str,
    pub bytes: Bytes,
    pub seconds: f64,
    /// The program went on to allocate successfully.
    pub recovered: bool,
    /// The failures that followed before any recovery.
    pub fallout: u64,
    pub cause: Cause,
    /// How much the cause takes.
    pub cause_bytes: Bytes,
    pub live_bytes: Bytes,
    pub holders: Vec<SiteShare>,
    pub ledger: Option<Ledger>,
    /// On the card.
    pub free_bytes: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    HugeRequest,
    Leak,
    /// Half the card is at sites that grew until the failure, and may have been loading.
    StillGrowing,
    IdlePool,
    /// A caching allocator had enough, but in pieces.
    Fragmentation,
    GraphMemory,
    Neighbour,
    Unexplained,
    /// What the program holds on purpose does not fit.
    WorkingSet,
    /// Without a ledger, and with little live, there is no telling.
    Unknown,
}

impl OutOfMemoryReport {
    /// For a framework's refusal of a tensor: takes over a cause that lies outside the framework.
    pub(crate) fn learn_from(&mut self, of_driver: &Self) {
        use Cause::{GraphMemory, IdlePool, Leak, Neighbour, Unexplained};
        if matches!(of_driver.cause, Leak | IdlePool | GraphMemory | Neighbour | Unexplained)
            && of_driver.cause_bytes > self.avoidable_bytes()
        {
            (self.cause, self.cause_bytes, self.ledger) =
                (of_driver.cause, of_driver.cause_bytes, of_driver.ledger.clone());
        }
    }

    fn avoidable_bytes(&self) -> Bytes {
        if matches!(self.cause, Cause::Leak | Cause::Fragmentation) { self.cause_bytes } else { Bytes(0) }
    }
}

/// The first failure, then the one that the program did not get past, if that is another.
pub fn reports(
    state: &OutOfMemory,
    heap: &Heap,
    capacity: Option<Bytes>,
    verdicts: &Verdicts,
    sites: &SiteIndex<'_>,
) -> Vec<OutOfMemoryReport> {
    let recovered = state.first.iter().filter(|_| state.recoveries > 0).map(|shortage| (shortage, true));
    let report = |(shortage, recovered): (&Shortage, bool)| {
        let Shortage { call, fallout, holders, reading, free_on_card } = shortage;
        let (site, steps) = sites.of(call.stack);
        let holders = sites.shares(holders.iter().copied());
        let is_fresh = |reading: &&Reading| heap.has_ledger() && call.time - reading.time <= MAX_READING_AGE;
        let ledger = reading.as_ref().filter(is_fresh).map(Ledger::new);
        let free_bytes = free_on_card.or(ledger.as_ref().and_then(|ledger| ledger.free_bytes));
        let live_bytes = holders.iter().map(|share| share.holding.bytes).sum();
        let gained = |leak: &Leak| {
            Some(
                holders
                    .iter()
                    .find(|share| share.site.key() == leak.site.key())?
                    .holding
                    .bytes
                    .min(leak.bytes),
            )
        };
        let leaked = verdicts.growing().filter_map(gained).sum();
        let in_doubt: Bytes = verdicts.leaks.iter().filter_map(gained).sum();
        let reserved =
            reading.filter(|_| heap.owner != Owner::Driver).and_then(|reading| reading.sample.pools_reserved);
        let found = match reserved.zip(free_bytes) {
            Some((reserved, free)) => cause_in_cache(call.size, live_bytes, leaked, reserved, free),
            None => cause(call.size, live_bytes, leaked, ledger.as_ref(), capacity),
        };
        let (cause, cause_bytes) = match found {
            (Cause::WorkingSet, _) if capacity.is_some_and(|capacity| in_doubt.0 >= capacity.0 / 2) => {
                (Cause::StillGrowing, in_doubt)
            }
            found => found,
        };
        OutOfMemoryReport {
            site,
            steps,
            call: call.api.name(),
            bytes: call.size,
            seconds: call.time.as_seconds(),
            recovered,
            fallout: *fallout,
            cause,
            cause_bytes,
            live_bytes,
            holders,
            ledger,
            free_bytes,
        }
    };
    recovered.chain(state.unrecovered.iter().map(|shortage| (shortage, false))).map(report).collect()
}

/// The largest avoidable thing without which the request would have fitted.
fn cause(
    request: Bytes,
    live: Bytes,
    leaked: Bytes,
    ledger: Option<&Ledger>,
    capacity: Option<Bytes>,
) -> (Cause, Bytes) {
    let Some(capacity) = capacity else { return (Cause::Unknown, Bytes(0)) };
    let line = |entry| ledger.map_or(Bytes(0), |ledger| ledger.at_least(entry));
    let free = ledger.and_then(|ledger| ledger.free_bytes);
    let shortfall = request - free.unwrap_or(capacity - live);
    let avoidable = [
        (Cause::Leak, leaked),
        (Cause::IdlePool, line(Entry::PoolIdle)),
        (Cause::GraphMemory, line(Entry::GraphMemory)),
        (Cause::Neighbour, line(Entry::OtherProcesses)),
        (Cause::Unexplained, line(Entry::Unexplained)),
    ];
    // Idle memory is so easy to get back that a tenth as much is worth naming.
    let least = |cause| {
        capacity.0
            / CAUSE_DIVISOR
            / if matches!(cause, Cause::IdlePool | Cause::GraphMemory) { 10 } else { 1 }
    };
    let sufficient =
        avoidable.into_iter().filter(|(cause, bytes)| *bytes >= shortfall && bytes.0 >= least(*cause));
    match sufficient.max_by_key(|(_, bytes)| *bytes) {
        Some(cause) => cause,
        None if free.is_none() && (live + request).0 < capacity.0 - capacity.0 / HUGE_DIVISOR => {
            (Cause::Unknown, Bytes(0))
        }
        None if request.0 >= capacity.0 / HUGE_DIVISOR => (Cause::HugeRequest, request),
        None => (Cause::WorkingSet, live),
    }
}

/// All that a caching allocator could have had is what it had reserved and what was free.
fn cause_in_cache(
    request: Bytes,
    live: Bytes,
    leaked: Bytes,
    reserved: Bytes,
    free: Bytes,
) -> (Cause, Bytes) {
    let (idle, within_reach) = (reserved - live, reserved + free);
    if request <= free {
        // As under a limit that the program set itself.
        (Cause::Unknown, Bytes(0))
    } else if leaked >= request - free && leaked.0 >= within_reach.0 / CAUSE_DIVISOR {
        (Cause::Leak, leaked)
    } else if idle >= request {
        (Cause::Fragmentation, idle)
    } else if request.0 >= within_reach.0 / HUGE_DIVISOR {
        (Cause::HugeRequest, request)
    } else {
        (Cause::WorkingSet, live)
    }
}
