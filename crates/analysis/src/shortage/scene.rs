//! A heap as a refused allocation found it.

use vramtrace_format::{Backing, Bytes, Nanos, PlaceSummary, Reading, Shortage};

use crate::site_index::SiteIndex;
use crate::{Heap, Ledger, Recording, SiteShare, Verdicts};

/// A reading any older than this says nothing of the card at the failure.
const MAX_READING_AGE: Nanos = Nanos(250_000_000);
/// The recorder takes a reading for each failure, and other threads may get in between the two.
const MAX_DELAY: Nanos = Nanos(5_000_000);

pub struct Scene<'a> {
    pub recording: &'a Recording,
    pub place: &'a PlaceSummary,
    pub verdicts: &'a Verdicts,
    pub sites: &'a SiteIndex<'a>,
    pub shortage: &'a Shortage,
    /// Those whose blocks have to be on the card, and those of managed memory.
    pub plain: Vec<SiteShare>,
    pub managed: Vec<SiteShare>,
    /// Only if it shows the instant of the failure.
    pub ledger: Option<Ledger>,
    /// This one may be a little older, which does for what changes slowly.
    pub recent: Option<Reading>,
}

impl<'a> Scene<'a> {
    pub fn new(
        recording: &'a Recording,
        place: &'a PlaceSummary,
        heap: &Heap,
        verdicts: &'a Verdicts,
        sites: &'a SiteIndex<'a>,
        shortage: &'a Shortage,
    ) -> Self {
        let is_managed = |stack| place.managed.as_ref().is_some_and(|managed| managed.stacks.contains(stack));
        let (managed, plain): (Vec<_>, Vec<_>) =
            shortage.holders.iter().partition(|(stack, _)| is_managed(stack));
        let is_recent =
            |reading: &Reading| heap.has_ledger() && shortage.call.time - reading.time <= MAX_READING_AGE;
        let recent = shortage.reading.filter(is_recent);
        let ledger = recent.and_then(|reading| at_the_instant(reading, shortage)).as_ref().map(Ledger::new);
        let (plain, managed) = (sites.shares(plain), sites.shares(managed));
        Self { recording, place, verdicts, sites, shortage, plain, managed, ledger, recent }
    }

    pub fn request(&self) -> Bytes {
        self.shortage.call.size
    }

    pub fn plain_bytes(&self) -> Bytes {
        self.plain.iter().map(|share| share.holding.bytes).sum()
    }

    pub fn free_bytes(&self) -> Option<Bytes> {
        self.shortage.free_on_card.or(self.ledger.as_ref().and_then(|ledger| ledger.free_bytes))
    }
}

/// `None` if the program has changed the card since the reading.
fn at_the_instant(reading: Reading, shortage: &Shortage) -> Option<Reading> {
    let Some(instant) = &shortage.instant else {
        let Backing { direct, pools, graphs, managed, .. } = reading.backing;
        let live: Bytes = shortage.holders.iter().map(|(_, holding)| holding.bytes).sum();
        return (direct + pools + graphs + managed == live).then_some(reading);
    };
    let only_pools_changed = Backing { pools: instant.backing.pools, ..reading.backing } == instant.backing;
    let are_pools_current = instant.pools.as_ref().is_none_or(|pools| {
        let has_room = reading.sample.pools_reserved >= Some(instant.backing.pools);
        pools.last_call <= reading.time || has_room && shortage.call.time - reading.time <= MAX_DELAY
    });
    (only_pools_changed && are_pools_current).then_some(Reading { backing: instant.backing, ..reading })
}
