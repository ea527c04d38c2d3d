//! Host memory that grows while VRAM does not.

use vramtrace_format::{HostReading, Nanos};

use crate::finding::{CgroupUse, Fact};
use crate::trend::{self, FLAT_SHARE};
use crate::{Finding, FindingKind, Recording, Report};

/// More than the recorder's own buffers can account for.
const MIN_CLIMB_BYTES: f64 = (24 << 20) as f64;
/// Every process grows while it starts.
const MIN_CLIMB_TIME: Nanos = Nanos(3_000_000_000);

pub fn growth(recording: &Recording, report: &Report, so_far: &[Finding]) -> Option<Fact> {
    let anonymous = |reading: &HostReading| (reading.sample.anonymous - reading.sample.recorders).0 as f64;
    let readings = &recording.summary.host.kept;
    let climb =
        trend::climb(readings, |reading| reading.time, anonymous, MIN_CLIMB_BYTES, recording.busy_until())?;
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
