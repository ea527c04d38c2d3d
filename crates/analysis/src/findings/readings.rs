//! Findings from the readings: memory that no allocation accounts for.

use vramtrace_format::{Bytes, HostReading, Nanos, ObjectKind, PlaceSummary, Reading};
use vramtrace_text::ClockWords;

use super::{Finding, FindingKind, name};
use crate::trend::{self, Climb};
use crate::{Basis, Entry, Held, Ledger, MemoryReport, Recording, Report, SiteShare, Verdict};
use vramtrace_text::words::{bytes, count, rate, seconds};

const MIB: u64 = 1 << 20;
/// A few pages.
const MIN_DEVICE_CLIMB: f64 = (8 * MIB) as f64;
/// More than the recorder's own buffers can account for.
const MIN_HOST_CLIMB: f64 = (24 * MIB) as f64;
/// Every process grows while it starts.
const MIN_HOST_CLIMB_TIME: Nanos = Nanos(3_000_000_000);
/// The traced bytes are flat if they rose by less than this share of the climb.
const FLAT_SHARE: f64 = 0.25;
const MIN_READINGS: usize = 10;
/// Idle memory is worth a finding from this size, if it is one part in this many of the process's,
/// and has been so for this long.
const MIN_IDLE: Bytes = Bytes(64 * MIB);
const IDLE_DIVISOR: u64 = 4;
const MIN_IDLE_TIME: Nanos = Nanos(50_000_000);

/// There are enough readings, and they go on into the last quarter of the program's work.
pub fn can_cross_check(place: &PlaceSummary) -> bool {
    let known: Vec<_> =
        place.readings.series.kept.iter().filter(|reading| reading.process.is_some()).collect();
    let busy_until = place.stacks.iter().map(|stack| stack.last_allocation.0).max().unwrap_or(0);
    known.len() >= MIN_READINGS && known.last().is_some_and(|last| last.time.0 >= busy_until - busy_until / 4)
}

pub fn of_device(
    report: &Report,
    memory: &MemoryReport,
    held: &Held,
    place: &PlaceSummary,
    recording: &Recording,
) -> Vec<Finding> {
    let series = &place.readings.series;
    let known: Vec<_> = series.kept.iter().filter(|reading| reading.process.is_some()).copied().collect();
    let latest: Vec<_> = series
        .kept
        .iter()
        .chain(&place.readings.last_with_context)
        .filter(|reading| reading.sample.contexts > 0)
        .collect();
    let idle = |entry, kind, what: &str, next_step: &str| {
        let ledger = lasting_idle(&latest, entry)?;
        let (idle, live) = (bytes(ledger.at_least(entry)), bytes(ledger.at_least(Entry::LiveAllocations)));
        let text = format!(
            "Not a leak: at the end, {what} on {} kept {idle} reserved but idle, beside {live} live.",
            name(memory)
        );
        Some(Finding::new(kind, text).next(next_step))
    };
    let pool = idle(
        Entry::PoolIdle,
        FindingKind::IdlePool,
        "the pool",
        "Synchronise, then call cuMemPoolTrimTo, to give it back.",
    );
    let pool = pool.map(|finding| match largest_gone(held) {
        Some(share) => finding.at(&share.site).with([format!(
            "{} grew it, with {} at the peak.",
            share.site.label(),
            bytes(share.holding.bytes)
        )]),
        None => finding,
    });
    let graphs = idle(
        Entry::GraphMemory,
        FindingKind::IdleGraphMemory,
        "graph memory",
        "Call cuDeviceGraphMemTrim to give it back.",
    );
    let graphs = graphs.map(|finding| finding.with(creators(report, ObjectKind::GraphExecutable)));
    [untraced_growth(report, memory, &known, recording), pool, graphs, context_remains(memory, &latest)]
        .into_iter()
        .flatten()
        .collect()
}

fn line(entry: Entry) -> impl Fn(&Reading) -> f64 {
    move |reading| Ledger::new(reading).signed(entry) as f64
}

fn untraced_growth(
    report: &Report,
    memory: &MemoryReport,
    readings: &[Reading],
    recording: &Recording,
) -> Option<Finding> {
    let process = |reading: &Reading| reading.process.unwrap_or_default().0 as f64;
    let climb = |figure: &dyn Fn(&Reading) -> f64| {
        trend::climb(readings, |reading| reading.time, figure, MIN_DEVICE_CLIMB, recording.busy_until())
    };
    let is_traced_flat = |climb: &Climb<'_, Reading>| {
        let live = line(Entry::LiveAllocations);
        // By eighths, because what rose and was freed again was not flat.
        let mut levels =
            climb.samples.chunks(climb.samples.len().div_ceil(8)).map(|part| trend::median(part, &live));
        let first = levels.next().unwrap_or_default();
        levels.fold(first, f64::max) - first < FLAT_SHARE * climb.rise(process)
    };
    let found = climb(&line(Entry::Unexplained)).map(|climb| (climb, Entry::Unexplained)).or_else(|| {
        let climb = climb(&process).filter(is_traced_flat)?;
        let entries =
            [Entry::Unexplained, Entry::Contexts, Entry::GraphMemory, Entry::PoolIdle, Entry::Rounding];
        let largest =
            entries.into_iter().max_by(|a, b| climb.rise(line(*a)).total_cmp(&climb.rise(line(*b))))?;
        // Medians of a figure that swings widely can climb by chance, with no line to show for it.
        let (early, late) = trend::outer_quarters(climb.samples)?;
        let stays_up = late.iter().all(|reading| process(reading) > trend::median(early, process));
        (stays_up && climb.rise(line(largest)) >= FLAT_SHARE * climb.rise(process))
            .then_some((climb, largest))
    });
    let Some((climb, entry)) = found else { return late_jump(memory, readings) };

    let (first, last) = (climb.samples.first()?, climb.samples.last()?);
    let traced =
        if is_traced_flat(&climb) { "while the traced bytes were flat" } else { "beyond the traced bytes" };
    let (from, to) =
        (memory.clock.moment(first.time.as_seconds()), memory.clock.moment(last.time.as_seconds()));
    let text = format!(
        "NVML climbed on {} at {} from {from} to {to}, {traced}.",
        name(memory),
        rate(climb.bytes_per_second)
    );
    let mut details = vec![format!(
        "The ledger line \"{}\" reached {}.",
        entry.label(),
        bytes(Ledger::new(last).at_least(entry))
    )];
    let mut site = None;
    for objects in &report.objects {
        let [before, after] = [first, last].map(|reading| reading.live_objects[objects.kind as usize]);
        if after > before.saturating_add(1) {
            let creator = objects.peak_sites.first().map(|creator| &creator.site);
            let by = creator.map_or(String::new(), |site| format!(", most of them from {}", site.label()));
            details.push(format!(
                "Live {}s climbed with it, from {} to {}{by}.",
                objects.noun(),
                count(before),
                count(after)
            ));
            site = site.or(creator);
        }
    }
    if Ledger::new(last).process_basis == Basis::Inferred {
        details.push(
            "NVML has no figure for this process alone, so it may be another process that grows.".to_owned(),
        );
    }
    let next_step = match site {
        Some(_) => "Destroy those objects when they are done with.",
        None if entry == Entry::Unexplained => {
            "No count of objects climbs with it. Suspect a library that allocates inside the driver, and turn features off one by one."
        }
        None => "Compare the ledger at two moments, with --at.",
    };
    Some(Finding {
        site: site.cloned(),
        ..Finding::new(FindingKind::UnexplainedGrowth, text).with(details).next(next_step)
    })
}

/// A rise that is not steady is no leak yet, but it forbids saying that there is none.
fn late_jump(memory: &MemoryReport, readings: &[Reading]) -> Option<Finding> {
    let (middle, end) = trend::outer_quarters(&readings[readings.len() / 3..])?;
    let rise = trend::median(end, line(Entry::Unexplained)) - trend::median(middle, line(Entry::Unexplained));
    let text = format!(
        "Too early to say: unexplained memory on {} rose by {} late in the run, but not steadily.",
        name(memory),
        bytes(Bytes(rise as u64))
    );
    (rise >= MIN_DEVICE_CLIMB).then(|| {
        Finding::new(FindingKind::Inconclusive, text)
            .next("Record for about three times as long. Kernels that load on first use do this once.")
    })
}

/// The last ledger, if a line in it is large and was so before shutdown too.
fn lasting_idle(readings: &[&Reading], entry: Entry) -> Option<Ledger> {
    let is_large = |reading: &Reading| {
        let idle = Ledger::new(reading).at_least(entry);
        idle >= MIN_IDLE
            && idle.0 >= vramtrace_tally::reserved(&reading.backing, &reading.sample).0 / IDLE_DIVISOR
    };
    let last = readings.last()?;
    let earlier = readings.iter().rfind(|reading| last.time - reading.time >= MIN_IDLE_TIME)?;
    (is_large(last) && is_large(earlier)).then(|| Ledger::new(earlier))
}

/// The holder at the peak that gave most back. Weights that went only at shutdown come last.
fn largest_gone(held: &Held) -> Option<&SiteShare> {
    let has_settled = |share: &SiteShare| held.verdicts.of(&share.site) > Some(Verdict::Inconclusive);
    let still_live = |share: &SiteShare| {
        held.live_sites
            .iter()
            .find(|live| live.site.key() == share.site.key())
            .map_or(Bytes(0), |live| live.holding.bytes)
    };
    let given_back = held.peak_sites.iter().map(|share| (share, share.holding.bytes - still_live(share)));
    given_back
        .filter(|(_, bytes)| bytes.0 > 0)
        .max_by_key(|(share, bytes)| (!has_settled(share) && *bytes >= MIN_IDLE, *bytes))
        .map(|(share, _)| share)
}

fn creators(report: &Report, kind: ObjectKind) -> Vec<String> {
    let objects = report.objects.iter().filter(|objects| objects.kind == kind);
    objects
        .flat_map(|objects| {
            objects.peak_sites.first().map(|top| {
                format!(
                    "Up to {} {}s were live, most from {}.",
                    count(objects.peak),
                    objects.noun(),
                    top.site.label()
                )
            })
        })
        .collect()
}

/// After an unload, what nvidia-smi still shows is often the context alone.
fn context_remains(memory: &MemoryReport, readings: &[&Reading]) -> Option<Finding> {
    let is_bare =
        |reading: &Reading| vramtrace_tally::reserved(&reading.backing, &reading.sample) == Bytes(0);
    let last = readings.last().filter(|last| is_bare(last) && memory.allocations > 0)?;
    readings
        .iter()
        .rfind(|reading| last.time - reading.time >= MIN_IDLE_TIME)
        .filter(|earlier| is_bare(earlier))?;
    let text = format!(
        "With every allocation freed, its context and libraries still took {} on {}.",
        bytes(last.contexts?),
        name(memory)
    );
    Some(
        Finding::new(FindingKind::ContextRemains, text)
            .next("Only releasing or resetting the context gives it back."),
    )
}

pub fn of_host(recording: &Recording, report: &Report, so_far: &[Finding]) -> Option<Finding> {
    let anonymous = |reading: &HostReading| (reading.sample.anonymous - reading.sample.recorders).0 as f64;
    let climb = trend::climb(
        &recording.summary.host.kept,
        |reading| reading.time,
        anonymous,
        MIN_HOST_CLIMB,
        recording.busy_until(),
    )?;
    if climb.samples.last()?.time - climb.samples[0].time < MIN_HOST_CLIMB_TIME {
        return None;
    }
    // Pinned memory is resident too.
    let mut pinned = report.pinned_host.iter().flat_map(|pinned| &pinned.held);
    if pinned.any(|held| held.verdicts.growing().next().is_some())
        || so_far.iter().any(|finding| finding.kind == FindingKind::UnexplainedGrowth)
        || climb.rise(|reading| reading.device_bytes.0 as f64) >= FLAT_SHARE * climb.rise(anonymous)
    {
        return None;
    }
    let last = climb.samples.last()?.sample;
    let text = format!(
        "Host memory grows and VRAM is flat: the process reached {} resident, at {}.",
        bytes(last.resident),
        rate(climb.bytes_per_second)
    );
    let limit = last.cgroup_limit.zip(last.cgroup_used).map(|(limit, used)| {
        format!(
            "Its cgroup uses {} of {}, and at that rate is full in {}.",
            bytes(used),
            bytes(limit),
            seconds((limit - used).0 as f64 / climb.bytes_per_second)
        )
    });
    Some(
        Finding::new(FindingKind::HostGrowth, text)
            .with(limit)
            .next("The GPU is not the cause. Use a heap profiler, such as heaptrack."),
    )
}
