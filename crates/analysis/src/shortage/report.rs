//! The figures of a heap's shortages.

use vramtrace_format::{Bytes, ObjectKind, PlaceSummary, Shortage};

use super::cause::{Cause, Culprit, ObjectPile, Suspect};
use super::choose;
use super::scene::Scene;
use crate::site_index::SiteIndex;
use crate::{Entry, Heap, Ledger, Owner, Recording, Site, SiteShare, Verdicts};

/// A graph executable is taken to hold no more than this.
const MAX_EXECUTABLE_BYTES: u64 = 64 << 20;
/// The same for a stream.
const MAX_STREAM_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct OutOfMemoryReport {
    pub site: Site,
    pub steps: Vec<String>,
    pub call: &'static str,
    pub bytes: Bytes,
    /// The request was for managed memory.
    pub is_managed: bool,
    pub seconds: f64,
    /// The program went on to allocate successfully.
    pub recovered: bool,
    /// The failures that followed before any recovery.
    pub fallout: u64,
    pub cause: Cause,
    /// How much the cause takes.
    pub cause_bytes: Bytes,
    pub culprit: Option<Culprit>,
    /// These two include managed memory.
    pub live_bytes: Bytes,
    pub holders: Vec<SiteShare>,
    pub managed_holders: Vec<SiteShare>,
    /// Of the memory that has to be on the card.
    pub largest_plain_holder: Option<SiteShare>,
    /// `None` unless a reading shows the instant of the failure.
    pub ledger: Option<Ledger>,
    /// On the card.
    pub free_bytes: Option<Bytes>,
}

impl OutOfMemoryReport {
    pub fn managed_bytes(&self) -> Bytes {
        self.managed_holders.iter().map(|share| share.holding.bytes).sum()
    }

    /// For a framework's refusal of a tensor: takes over a cause that lies outside the framework.
    pub(crate) fn learn_from(&mut self, of_driver: &Self) {
        use Cause::{Burst, Fragmentation, HugeRequest, Leak, StillGrowing, Unknown, WorkingSet};
        let own =
            if matches!(self.cause, Leak | Fragmentation | Burst) { self.cause_bytes } else { Bytes(0) };
        if !matches!(of_driver.cause, HugeRequest | Burst | StillGrowing | WorkingSet | Unknown)
            && of_driver.cause_bytes > own
        {
            (self.cause, self.cause_bytes) = (of_driver.cause, of_driver.cause_bytes);
            (self.culprit, self.ledger) = (of_driver.culprit.clone(), of_driver.ledger.clone());
        }
    }

    /// Leaked objects have no size of their own, and show in the ledger line that their kind goes to.
    pub(crate) fn consider_objects(&mut self, pile: &ObjectPile) {
        let could_take_it = |each: u64| pile.count.saturating_mul(each) >= self.cause_bytes.0;
        let is_theirs = match (self.cause, pile.kind) {
            (Cause::Unexplained, ObjectKind::GraphExecutable) => could_take_it(MAX_EXECUTABLE_BYTES),
            (Cause::Unexplained, ObjectKind::Stream) => could_take_it(MAX_STREAM_BYTES),
            (Cause::IdlePool, ObjectKind::MemoryPool) => true,
            _ => false,
        };
        if is_theirs && self.culprit.is_none() {
            self.culprit = Some(Culprit::Objects(pile.clone()));
        }
    }

    /// Memory that only an import keeps on the card looks like another process's, or like nobody's.
    pub(crate) fn consider_imports(&mut self, of_imports: &Verdicts) {
        let leaked: Bytes = of_imports.growing().map(|leak| leak.bytes).sum();
        if let Some(leak) = of_imports.growing().next()
            && matches!(self.cause, Cause::Neighbour | Cause::Unexplained)
            && leaked.0 >= self.cause_bytes.0 / 2
        {
            (self.cause, self.cause_bytes) = (Cause::Leak, leaked.min(self.cause_bytes));
            self.culprit = Some(Culprit::Importer(leak.site.clone()));
        }
    }
}

/// The first failure, then the one that the program did not get past, if that is another.
pub fn reports(
    recording: &Recording,
    place: &PlaceSummary,
    heap: &Heap,
    capacity: Option<Bytes>,
    verdicts: &Verdicts,
    sites: &SiteIndex<'_>,
) -> Vec<OutOfMemoryReport> {
    let state = &place.out_of_memory;
    let recovered = state.first.iter().filter(|_| state.recoveries > 0).map(|shortage| (shortage, true));
    let report = |(shortage, recovered): (&Shortage, bool)| {
        let Shortage { call, fallout, holders, reading, .. } = shortage;
        let scene = Scene::new(recording, place, heap, verdicts, sites, shortage);
        let reserved =
            reading.filter(|_| heap.owner != Owner::Driver).and_then(|reading| reading.sample.pools_reserved);
        let suspect = match (reserved.zip(scene.free_bytes()), capacity) {
            (Some((reserved, free)), _) => choose::in_cache(&scene, reserved, free, capacity),
            (None, Some(capacity)) => choose::on_card(&scene, capacity),
            (None, None) => Suspect::new(Cause::Unknown, Bytes(0)),
        };
        let Suspect { cause, bytes: cause_bytes, culprit } =
            if recording.is_joined() { beside_earlier_memory(suspect, &scene) } else { suspect };
        let (site, steps) = sites.of(call.stack);
        OutOfMemoryReport {
            site,
            steps,
            call: call.api.name(),
            bytes: call.size,
            is_managed: call.api.is_managed(),
            seconds: call.time.as_seconds(),
            recovered,
            fallout: *fallout,
            cause,
            cause_bytes,
            culprit,
            live_bytes: holders.iter().map(|(_, holding)| holding.bytes).sum(),
            holders: sites.shares(holders.iter().copied()),
            free_bytes: scene.free_bytes(),
            largest_plain_holder: scene.plain.into_iter().next(),
            managed_holders: scene.managed,
            ledger: scene.ledger,
        }
    };
    recovered.chain(state.unrecovered.iter().map(|shortage| (shortage, false))).map(report).collect()
}

/// Whatever else is blamed has to outweigh the memory that the recording knows nothing of.
fn beside_earlier_memory(suspect: Suspect, scene: &Scene<'_>) -> Suspect {
    let ledger = scene.recent.as_ref().map(Ledger::new);
    match ledger
        .and_then(|ledger| ledger.line(Entry::Earlier)?.bytes)
        .map(|bytes| Bytes(bytes.unsigned_abs()))
    {
        _ if matches!(suspect.cause, Cause::HugeRequest | Cause::Leak) => suspect,
        Some(earlier) if earlier > suspect.bytes => Suspect::new(Cause::Earlier, earlier),
        Some(_) => suspect,
        None => Suspect::new(Cause::Unknown, Bytes(0)),
    }
}
