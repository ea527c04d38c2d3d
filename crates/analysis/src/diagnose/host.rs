//! Host memory that grows while VRAM does not.

use vramtrace_format::{HostReading, Nanos, Window};

use crate::finding::{CgroupUse, Fact};
use crate::trend::{self, FLAT_SHARE};
use crate::{Finding, FindingKind, Recording, Report};

/// More than the recorder's own buffers can account for.
const MIN_CLIMB_BYTES: f64 = (24 << 20) as f64;
/// Every process grows while it starts.
const MIN_CLIMB_TIME: Nanos = Nanos(3_000_000_000);
/// The first twentieth of the allocations may come while the program starts.
const START_UP_DIVISOR: u64 = 20;

pub fn growth(recording: &Recording, report: &Report, so_far: &[Finding]) -> Option<Fact> {
    let anonymous = |reading: &HostReading| (reading.sample.anonymous - reading.sample.recorders).0 as f64;
    let readings = &recording.summary.host.kept;
    let at_work = at_work_since(recording);
    let mut readings = readings[readings.partition_point(|reading| reading.time < at_work)..].to_vec();
    // What grows while the GPU waits, as Python does over a late import, is one step and no climb.
    readings.dedup_by(|later, earlier| later.work_ticks == earlier.work_ticks && later.work_ticks > 0);
    let climb =
        trend::climb(&readings, |reading| reading.time, anonymous, MIN_CLIMB_BYTES, recording.busy_until())?;
    let (first, last) = (climb.samples.first()?, climb.samples.last()?);
    // Pinned memory is resident too.
    let mut pinned = report.pinned_host.iter().flat_map(|pinned| &pinned.held);
    if last.time - first.time < MIN_CLIMB_TIME
        || pinned.any(|held| held.verdicts.growing().next().is_some())
        || so_far.iter().any(|finding| finding.kind() == FindingKind::UnexplainedGrowth)
        || climb.rise(|reading| reading.device_bytes.0 as f64) >= FLAT_SHARE * climb.rise(anonymous)
    {
        return None;
    }
    let cgroup = last.sample.cgroup_limit.zip(last.sample.cgroup_used).map(|(limit, used)| CgroupUse {
        used,
        limit,
        seconds_until_full: (limit - used).0 as f64 / climb.bytes_per_second,
    });
    Some(Fact::HostGrowth {
        resident: last.sample.resident,
        bytes_per_second: climb.bytes_per_second,
        cgroup,
    })
}

/// When the busiest heap's allocations got going. Python may spend seconds on its imports before that.
fn at_work_since(recording: &Recording) -> Nanos {
    let count = |windows: &[Window]| windows.iter().map(|window| window.allocated.count).sum::<u64>();
    let heaps = recording.summary.places.iter().map(|place| &place.windows.list[..]);
    let windows = heaps.max_by_key(|windows| count(windows)).unwrap_or_default();
    let start_up = count(windows) / START_UP_DIVISOR;
    (0..windows.len())
        .find(|last| count(&windows[..=*last]) > start_up)
        .map_or(Nanos(0), |last| windows[last].start)
}
