//! Growth that NVML shows and no allocation accounts for.

use vramtrace_format::{Bytes, History, ObjectKind, Place, PlaceSummary, ProcessMemory, Reading};

use super::objects::MIN_NOTABLE_OBJECTS;
use crate::finding::{Fact, ObjectClimb, UnexplainedGrowth};
use crate::trend::{self, Climb, FLAT_SHARE};
use crate::{Entry, Ledger, Recording, Report};

/// A few pages.
const MIN_CLIMB_BYTES: f64 = (8 << 20) as f64;
/// A pool that has room for a peak may have this much more.
const POOL_STEP: Bytes = Bytes(32 << 20);

pub fn growth(recording: &Recording, report: &Report, place: &PlaceSummary) -> Option<Fact> {
    let readings: Vec<_> =
        place.readings.series.kept.iter().filter(|reading| reading.process.is_some()).copied().collect();
    let Some((climb, entry)) = steady_climb(recording, place, &readings) else { return late_rise(&readings) };
    let (first, last) = (climb.samples.first()?, climb.samples.last()?);
    if entry == Entry::Unexplained && may_be_code(&climb, first, last) {
        return unidentified_code(report, first, last);
    }
    // Code has a line of its own, so modules explain nothing that is left.
    let objects =
        report.objects.iter().filter(|objects| objects.kind != ObjectKind::Module).filter_map(|objects| {
            let [before, after] = [first, last].map(|reading| live_objects(recording, objects.kind, reading));
            let top_creator = objects.peak_sites.first().map(|creator| creator.site.clone());
            (after > before.saturating_add(1)).then_some(ObjectClimb {
                kind: objects.kind,
                before,
                after,
                top_creator,
            })
        });
    // Only a listing tells the process's growth from a neighbour's.
    let is_listed = matches!(last.sample.process, ProcessMemory::Measured(_))
        || place.readings.last_listed.is_some_and(|listed| {
            listed.time >= last.time || line(entry)(&listed) - line(entry)(first) >= MIN_CLIMB_BYTES
        });
    let ledger = Ledger::new(last);
    Some(Fact::UnexplainedGrowth(UnexplainedGrowth {
        bytes_per_second: climb.bytes_per_second,
        from_seconds: first.time.as_seconds(),
        to_seconds: last.time.as_seconds(),
        are_allocations_flat: are_allocations_flat(&climb),
        entry,
        reached: ledger.at_least(entry),
        objects: objects.collect(),
        may_count_neighbours: !is_listed,
    }))
}

/// Release 1's readings have no line for code, so the modules that came meanwhile may be the whole climb.
fn may_be_code(climb: &Climb<'_, Reading>, first: &Reading, last: &Reading) -> bool {
    let most = modules_gained(first, last).saturating_mul(vramtrace_tally::MAX_CODE_PIECE_BYTES);
    last.sample.is_from_release_1() && climb.rise(line(Entry::Unexplained)) <= most as f64
}

/// `None` if the modules have that finding already.
fn unidentified_code(report: &Report, first: &Reading, last: &Reading) -> Option<Fact> {
    let modules = report.objects.iter().find(|objects| objects.kind == ObjectKind::Module)?;
    let site =
        modules.peak_sites.first().filter(|_| modules.verdicts.growing().next().is_none())?.site.clone();
    Some(Fact::UnidentifiedModules { site, count: modules_gained(first, last) })
}

fn modules_gained(first: &Reading, last: &Reading) -> u64 {
    let [before, after] = [first, last].map(|reading| reading.live_objects[ObjectKind::Module as usize]);
    after.saturating_sub(before)
}

fn live_objects(recording: &Recording, kind: ObjectKind, reading: &Reading) -> u64 {
    reading.live_objects.get(kind as usize).copied().unwrap_or_else(|| {
        let Some(History { width_log2, buckets }) =
            recording.place(Place::Objects(kind)).map(|place| &place.history)
        else {
            return 0;
        };
        // An object is a block of size one, and the floor leaves out those that only come and go.
        let bucket = buckets.get(reading.time.0.checked_shr((*width_log2).into()).unwrap_or(0) as usize);
        bucket.map(|bucket| bucket.low).or(buckets.last().map(|bucket| bucket.last)).unwrap_or_default().0
    })
}

/// With the ledger line that climbed most.
fn steady_climb<'a>(
    recording: &Recording,
    place: &PlaceSummary,
    readings: &'a [Reading],
) -> Option<(Climb<'a, Reading>, Entry)> {
    let climb = |figure: &dyn Fn(&Reading) -> f64| {
        trend::climb(readings, |reading| reading.time, figure, MIN_CLIMB_BYTES, recording.busy_until())
    };
    climb(&line(Entry::Unexplained)).map(|climb| (climb, Entry::Unexplained)).or_else(|| {
        let climb = climb(&process)
            .filter(are_allocations_flat)
            .filter(|climb| outgrows_the_peak(climb, &place.history))?;
        let entries =
            [Entry::Unexplained, Entry::Contexts, Entry::GraphMemory, Entry::PoolIdle, Entry::Rounding];
        let largest =
            entries.into_iter().max_by(|a, b| climb.rise(line(*a)).total_cmp(&climb.rise(line(*b))))?;
        // Medians of a figure that swings widely can climb by chance, with no line to show for it.
        let (early, late) = trend::outer_quarters(climb.samples)?;
        let stays_up = late.iter().all(|reading| process(reading) > trend::median(early, process));
        // A context takes so long to create that one for each of a few workers climbs as steadily as a leak.
        let is_a_few_contexts =
            largest == Entry::Contexts && u64::from(contexts_gained(climb.samples)) < MIN_NOTABLE_OBJECTS;
        (stays_up && !is_a_few_contexts && climb.rise(line(largest)) >= FLAT_SHARE * climb.rise(process))
            .then_some((climb, largest))
    })
}

fn contexts_gained(readings: &[Reading]) -> u32 {
    let count = |reading: &Reading| reading.sample.contexts.saturating_add(reading.sample.green_contexts);
    readings.last().map_or(0, count).saturating_sub(readings.first().map_or(0, count))
}

/// A pool keeps room for the most that was ever live, which readings mostly miss. So the memory that holds
/// blocks counts only where it exceeds the peak so far, and only if it outruns that peak.
fn outgrows_the_peak(climb: &Climb<'_, Reading>, history: &History) -> bool {
    let peak_so_far = |reading: &Reading| {
        let bucket = reading.time.0.checked_shr(history.width_log2.into()).unwrap_or(0) as usize;
        history
            .buckets
            .iter()
            .take(bucket.saturating_add(1))
            .map(|bucket| bucket.high)
            .max()
            .unwrap_or_default()
    };
    let reserved = |reading: &Reading| vramtrace_tally::reserved(&reading.backing, &reading.sample);
    let beside_blocks = climb.rise(|reading| process(reading) - reserved(reading).0 as f64);
    let beyond_peak = climb.rise(|reading| (reserved(reading) - peak_so_far(reading) - POOL_STEP).0 as f64);
    let of_peak = climb.rise(|reading| peak_so_far(reading).0 as f64);
    beside_blocks.max(beyond_peak - of_peak) >= MIN_CLIMB_BYTES
}

fn are_allocations_flat(climb: &Climb<'_, Reading>) -> bool {
    let live = line(Entry::LiveAllocations);
    // By eighths, because what rose and was freed again was not flat.
    let mut levels =
        climb.samples.chunks(climb.samples.len().div_ceil(8)).map(|part| trend::median(part, &live));
    let first = levels.next().unwrap_or_default();
    levels.fold(first, f64::max) - first < FLAT_SHARE * climb.rise(process)
}

/// A rise that is not steady is no leak yet, but it forbids saying that there is none.
fn late_rise(readings: &[Reading]) -> Option<Fact> {
    let rise = trend::rise(trend::after_warm_up(readings), line(Entry::Unexplained));
    (rise >= MIN_CLIMB_BYTES).then_some(Fact::LateRise { bytes: Bytes(rise as u64) })
}

/// Without its code, which may come for minutes.
fn process(reading: &Reading) -> f64 {
    (reading.process.unwrap_or_default() - reading.code).0 as f64
}

fn line(entry: Entry) -> impl Fn(&Reading) -> f64 {
    move |reading| Ledger::new(reading).signed(entry) as f64
}
