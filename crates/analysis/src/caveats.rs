//! What a reader has to know before trusting the figures, in sentences.

use vramtrace_format::Source;
use vramtrace_text::ClockWords;
use vramtrace_text::words;

use crate::{Flaw, Report};

pub const SIMULATED: &str = "SIMULATED: these figures come from vramtrace's simulator, not from a GPU. Kernels did not \
    run, so control flow that depends on data may differ, and libraries' own workspaces are not modelled.";

pub const SIMULATED_GPUS: &str = "SIMULATED: these readings come from vramtrace's simulator, not from a GPU.";

pub fn simulated(report: &Report) -> &'static str {
    if report.logs.is_empty() { SIMULATED } else { SIMULATED_GPUS }
}

/// To follow a file's name in a list of several.
pub fn in_brief(report: &Report) -> &'static str {
    match (report.source == Source::Simulator, report.complete) {
        (true, true) => " (SIMULATED)",
        (true, false) => " (SIMULATED, incomplete)",
        (false, false) => " (incomplete)",
        (false, true) => "",
    }
}

pub fn flaw(flaw: &Flaw, report: &Report) -> String {
    let covered = report.clock.moment(report.duration_seconds);
    match flaw {
        Flaw::CutShort => format!(
            "the recording has no end: the program was killed or is still running, or the file was cut. \
             The figures are those at {covered}."
        ),
        Flaw::Damaged { bytes } => {
            format!("{} of the file are corrupt and were passed over.", words::counted(bytes.0, "byte"))
        }
        Flaw::EventsBridged { count } => format!(
            "the detail of {} is lost. The figures come from the recorder's own checkpoint and are exact.",
            words::counted(*count, "event")
        ),
        Flaw::EventsAfterGapIgnored => {
            format!("events are missing after {covered}, so the figures stop there.")
        }
        Flaw::SecondRecordingIgnored => {
            "a second recording follows in this file, and was not read.".to_owned()
        }
        Flaw::StartedLate => {
            "CUDA was in use before the recording began, so calls may be missing and the peak is \
            unknown. Call vramtrace::start first in main, or use vramtrace record."
                .to_owned()
        }
        Flaw::Unhooked { function } => format!(
            "the program used a variant of {function} that this vramtrace cannot record, so the peak is unknown."
        ),
        Flaw::Unserved { function } => format!(
            "the simulator could not serve {function}, so the program may have done less than it does on a GPU."
        ),
        Flaw::UnmatchedFrees { count } => format!(
            "{} had no recorded allocation. The figures leave that memory out.",
            words::counted(*count, "free")
        ),
        Flaw::UnmatchedAllocations { count } => format!(
            "{} went away without a recorded free, so the peak and the live bytes may be too high.",
            words::counted(*count, "block")
        ),
        Flaw::StartsMidRun { count, bytes } => format!(
            "the trace starts mid-run, with {} live in {}. The figures include those, and any higher peak before it is unknown.",
            words::bytes(*bytes),
            words::counted(*count, "block")
        ),
        Flaw::NoTrace => "the snapshot has no trace, only what was live when it was taken. That stands in for the peak, and \
            leaks are unknown. Call torch.cuda.memory._record_memory_history() at the start."
            .to_owned(),
        Flaw::TraceDisagrees { count } => format!(
            "the trace does not lead to the final state, as when recording stops before the dump. They differ in {}, which \
             come or go at the end here, so the peak may be wrong.",
            words::counted(*count, "block")
        ),
        Flaw::UnreadLines { count, first } => {
            format!("{} could not be read, from line {first} on. The figures leave that out.", words::counted(*count, "line"))
        }
        Flaw::ExportedIncomplete => "the recording that this was exported from was not whole.".to_owned(),
    }
}

/// `None` if the file has every event.
pub fn rolled_off(report: &Report) -> Option<String> {
    let from = report.clock.moment(report.detail_from_seconds?);
    Some(format!("The single events before {from} are not in this file. The figures cover them too."))
}
