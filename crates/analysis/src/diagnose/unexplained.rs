//! Growth that NVML shows and no allocation accounts for.

use vramtrace_format::{Bytes, PlaceSummary, Reading};

use crate::finding::{Fact, ObjectClimb, UnexplainedGrowth};
use crate::trend::{self, Climb, FLAT_SHARE};
use crate::{Entry, Ledger, Recording, Report};

/// A few pages.
const MIN_CLIMB_BYTES: f64 = (8 << 20) as f64;

pub fn growth(recording: &Recording, report: &Report, place: &PlaceSummary) -> Option<Fact> {
    let readings: Vec<_> =
        place.readings.series.kept.iter().filter(|reading| reading.process.is_some()).copied().collect();
    let Some((climb, entry)) = steady_climb(recording, &readings) else { return late_rise(&readings) };
    let (first, last) = (climb.samples.first()?, climb.samples.last()?);
    let objects = report.objects.iter().filter_map(|objects| {
        let [before, after] = [first, last].map(|reading| reading.live_objects[objects.kind as usize]);
        let top_creator = objects.peak_sites.first().map(|creator| creator.site.clone());
        (after > before.saturating_add(1)).then_some(ObjectClimb {
            kind: objects.kind,
            before,
            after,
            top_creator,
        })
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
        may_count_neighbours: ledger.may_count_neighbours(),
    }))
}

/// With the ledger line that climbed most.
fn steady_climb<'a>(recording: &Recording, readings: &'a [Reading]) -> Option<(Climb<'a, Reading>, Entry)> {
    let climb = |figure: &dyn Fn(&Reading) -> f64| {
        trend::climb(readings, |reading| reading.time, figure, MIN_CLIMB_BYTES, recording.busy_until())
    };
    climb(&line(Entry::Unexplained)).map(|climb| (climb, Entry::Unexplained)).or_else(|| {
        let climb = climb(&process).filter(are_allocations_flat)?;
        let entries =
            [Entry::Unexplained, Entry::Contexts, Entry::GraphMemory, Entry::PoolIdle, Entry::Rounding];
        let largest =
            entries.into_iter().max_by(|a, b| climb.rise(line(*a)).total_cmp(&climb.rise(line(*b))))?;
        // Medians of a figure that swings widely can climb by chance, with no line to show for it.
        let (early, late) = trend::outer_quarters(climb.samples)?;
        let stays_up = late.iter().all(|reading| process(reading) > trend::median(early, process));
        (stays_up && climb.rise(line(largest)) >= FLAT_SHARE * climb.rise(process))
            .then_some((climb, largest))
    })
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
    let (middle, end) = trend::outer_quarters(&readings[readings.len() / 3..])?;
    let rise = trend::median(end, line(Entry::Unexplained)) - trend::median(middle, line(Entry::Unexplained));
    (rise >= MIN_CLIMB_BYTES).then_some(Fact::LateRise { bytes: Bytes(rise as u64) })
}

fn process(reading: &Reading) -> f64 {
    reading.process.unwrap_or_default().0 as f64
}

fn line(entry: Entry) -> impl Fn(&Reading) -> f64 {
    move |reading| Ledger::new(reading).signed(entry) as f64
}
