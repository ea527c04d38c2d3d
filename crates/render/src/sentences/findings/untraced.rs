//! Growth that shows in readings, and in no allocation.

use vramtrace_analysis::finding::{CgroupUse, ObjectClimb, UnexplainedGrowth};
use vramtrace_analysis::log::{Growth, ProcessLog, Track};
use vramtrace_analysis::{Entry, HeapName};
use vramtrace_format::{Bytes, Clock, DeviceIndex};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, rate, seconds};

use super::Wording;
use crate::Label;
use crate::sentences::logs;
use crate::sentences::phrases::whereabouts;

pub fn unexplained(growth: &UnexplainedGrowth, heap: &HeapName, clock: Clock) -> Wording {
    let text = format!(
        "By NVML, {} {} climbed at {} from {} to {}, {}.",
        if growth.may_count_neighbours { "the memory in use" } else { "the process's memory" },
        whereabouts(heap),
        clock.rate(growth.bytes_per_second),
        clock.moment(growth.from_seconds),
        clock.moment(growth.to_seconds),
        match (growth.are_allocations_flat, growth.may_count_neighbours) {
            (true, false) => "while its live allocations stayed flat",
            (false, false) => "on top of its live allocations",
            (_, true) => "beyond what this process's allocations explain",
        },
    );
    let objects = growth.objects.iter().map(|ObjectClimb { kind, before, after, top_creator }| {
        let by = top_creator
            .as_ref()
            .map_or(String::new(), |site| format!(", most of them from {}", site.label()));
        format!(
            "Over the same time, live {}s rose from {} to {}{by}.",
            kind.label(),
            count(*before),
            count(*after)
        )
    });
    let neighbours =
        "NVML gave no figure for this process alone, so another process may be the one that grows.";
    let next_step = match growth.objects.iter().any(|climb| climb.top_creator.is_some()) {
        true => "Destroy those objects once they are no longer needed.",
        false if growth.may_count_neighbours => "Record again while nothing else uses this GPU.",
        false if growth.entry == Entry::Unexplained => {
            "No kind of driver object grows in number. Suspect a library that allocates inside the driver, and turn \
             features off one by one."
        }
        false => "Compare the ledger at two moments, with --at.",
    };
    Wording::new(text)
        .with([format!("The ledger line \"{}\" reached {}.", growth.entry.label(), bytes(growth.reached))])
        .with(objects)
        .with(growth.may_count_neighbours.then(|| neighbours.to_owned()))
        .next(next_step)
}

pub fn late_rise(rise: Bytes, heap: &HeapName) -> Wording {
    let text = format!(
        "Too early to say: unexplained memory {} rose by {} late in the run, but not steadily.",
        whereabouts(heap),
        bytes(rise)
    );
    Wording::new(text)
        .next("Record for about three times as long. A library that starts late causes one such rise.")
}

pub fn in_log(
    gpu: DeviceIndex,
    track: Track,
    growth: &Growth,
    top_riser: Option<&(ProcessLog, Bytes)>,
    clock: Clock,
) -> Wording {
    let since = clock.moment(growth.from_seconds);
    Wording::new(format!(
        "Since {since}, the {} on GPU {} {}",
        track.label(),
        gpu.0,
        logs::climb(growth, clock)
    ))
    .with(
        top_riser
            .map(|(process, rise)| format!("The largest rise is in {}: {}.", process.label(), bytes(*rise))),
    )
    .next("Run that program under vramtrace record, to find the line.")
}

pub fn host(resident: Bytes, bytes_per_second: f64, cgroup: Option<CgroupUse>) -> Wording {
    let text = format!(
        "Host memory grows and VRAM is flat: the process reached {} resident, growing at {}.",
        bytes(resident),
        rate(bytes_per_second)
    );
    let limit = cgroup.map(|CgroupUse { used, limit, seconds_until_full }| {
        format!(
            "Its cgroup uses {} of {}, and at that rate is full in {}.",
            bytes(used),
            bytes(limit),
            seconds(seconds_until_full)
        )
    });
    Wording::new(text).with(limit).next("The GPU is not the cause. Use a heap profiler, such as heaptrack.")
}
