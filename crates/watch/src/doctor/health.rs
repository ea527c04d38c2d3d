//! One GPU's own condition, over some readings in order.

use vramtrace_device::{Throttle, Trouble};
use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, counted};

use super::diagnosis::{Diagnosis, Kind};
use super::holders::Holder;
use crate::alerts::IDLE_PERCENT;
use crate::{Gpu, procfs};

/// From this share, memory on an idle GPU is reported.
const HIGH_SHARE: f64 = 0.5;
const PROCESSES_SHOWN: usize = 3;

pub fn examine(history: &[&Gpu]) -> Vec<Diagnosis> {
    let Some(last) = history.last() else { return Vec::new() };
    [unreadable(last), ecc(last), throttling(history, last), idle(history, last)]
        .into_iter()
        .flatten()
        .collect()
}

fn unreadable(gpu: &Gpu) -> Option<Diagnosis> {
    let trouble = gpu.status.trouble.as_ref()?;
    let text = format!("GPU {} cannot be read: {trouble}.", gpu.status.index);
    Some(match trouble {
        Trouble::NoPermission => Diagnosis::note(Kind::NeedsPermission, text).advise("The GPU may belong to another job. Run this as root to read it."),
        Trouble::NeedsReset => Diagnosis::problem(Kind::GpuUnreadable, text).advise("Stop the GPU's processes, then run `nvidia-smi --gpu-reset` or reboot."),
        Trouble::Lost | Trouble::Other(_) => Diagnosis::problem(Kind::GpuUnreadable, text)
            .advise("Look for the driver's errors with `dmesg | grep Xid`, then reboot. If the fault comes back, check the card's power, seating and cooling."),
    })
}

fn ecc(gpu: &Gpu) -> Option<Diagnosis> {
    let (index, ecc) = (gpu.status.index, gpu.status.ecc);
    let text = |count, kind: &str| {
        format!(
            "GPU {index} has had {} since the driver was loaded.",
            counted(count, &format!("{kind} ECC error"))
        )
    };
    match (ecc.uncorrected.unwrap_or(0), ecc.corrected.unwrap_or(0)) {
        (0, 0) => None,
        (0, count) => Some(Diagnosis::note(Kind::EccErrors, text(count, "corrected")).advise("No data was lost. Have the card looked at if the count keeps rising.")),
        (count, _) => Some(
            Diagnosis::problem(Kind::EccErrors, text(count, "uncorrected"))
                .advise("Results computed on this GPU may be wrong. Stop its processes and reset it, so that the driver retires the bad memory."),
        ),
    }
}

fn throttling(history: &[&Gpu], last: &Gpu) -> Option<Diagnosis> {
    let has = |gpu: &Gpu, reasons| gpu.status.throttle.is_some_and(|throttle| throttle.has_any(reasons));
    let text = |gpu: &Gpu, why: &str| {
        let status = &gpu.status;
        let figures = match (status.sm_clock_mhz.zip(status.max_sm_clock_mhz), status.temperature_celsius) {
            (Some((now, most)), Some(degrees)) => {
                format!(" Its clock is at {now} of {most} MHz, and its temperature is {degrees} °C.")
            }
            (Some((now, most)), None) => format!(" Its clock is at {now} of {most} MHz."),
            (None, Some(degrees)) => format!(" Its temperature is {degrees} °C."),
            (None, None) => String::new(),
        };
        format!("GPU {} is throttled by {why}.{figures}", status.index)
    };
    let when = |reasons| history.iter().rfind(|gpu| has(gpu, reasons));
    // A slowdown with no cause beside it also shows while the clocks change.
    let has_lasted = 2 * history.iter().filter(|gpu| has(gpu, Throttle::SLOWDOWN)).count() > history.len();
    if let Some(hot) = when(Throttle::THERMAL) {
        Some(
            Diagnosis::problem(Kind::Throttling, text(hot, "heat"))
                .advise("Check the fans and the airflow, clear out any dust, or lower the GPU's power cap."),
        )
    } else if let Some(braked) = when(if has_lasted { Throttle::HARDWARE } else { Throttle::POWER_BRAKE }) {
        Some(
            Diagnosis::problem(Kind::Throttling, text(braked, "a hardware safety limit"))
                .advise("Check the power supply and its cables."),
        )
    } else {
        let is_capped = history.iter().all(|gpu| has(gpu, Throttle::POWER_CAP));
        is_capped.then(|| {
            Diagnosis::note(Kind::Throttling, text(last, "its power cap"))
                .advise("This is normal under full load. If the card allows a higher cap, raising it makes the GPU faster.")
        })
    }
}

fn idle(history: &[&Gpu], last: &Gpu) -> Option<Diagnosis> {
    let is_idle = |gpu: &&Gpu| {
        gpu.used_share() >= Some(HIGH_SHARE)
            && gpu.status.utilisation_percent.is_some_and(|busy| busy <= IDLE_PERCENT)
    };
    // There the memory may be Windows's, whose processes are on no list.
    let may_be_the_desktops = last.processes().is_empty() && procfs::is_under_wsl();
    let memory = last.status.memory.filter(|_| history.iter().all(is_idle) && !may_be_the_desktops)?;
    let (used, total) = (bytes(Bytes(memory.used_bytes)), bytes(Bytes(memory.total_bytes)));
    let diagnosis = Diagnosis::problem(Kind::IdleMemory, format!("GPU {} has {used} of {total} in use, and is doing no work.", last.status.index))
        .advise("This is fine for a server that is waiting for requests. If it is a stalled job or a forgotten notebook, ask its owner, or end it with SIGTERM: kill PID");
    Some(Diagnosis {
        processes: last.processes().iter().filter_map(Holder::listed).take(PROCESSES_SHOWN).collect(),
        ..diagnosis
    })
}
