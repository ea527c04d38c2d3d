//! What a reader has to know before trusting the figures.

use std::path::Path;

use vramtrace_analysis::diff::NotComparable;
use vramtrace_analysis::{Flaw, Report};
use vramtrace_format::{Clock, Source};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, counted};

pub const SIMULATED: &str = "SIMULATED: these figures come from vramtrace's simulator, not from a GPU. Kernels did not \
    run, so control flow that depends on data may differ, and libraries' own workspaces are not modelled.";

pub const SIMULATED_GPUS: &str = "SIMULATED: these readings come from vramtrace's simulator, not from a GPU.";

/// `None` unless it is.
pub fn simulated(report: &Report) -> Option<&'static str> {
    (report.source == Source::Simulator).then_some(if report.is_log() { SIMULATED_GPUS } else { SIMULATED })
}

/// That it is simulated, and each way in which it is incomplete.
pub fn warnings(report: &Report) -> impl Iterator<Item = String> {
    let flaws = labelled_flaws(report).map(|(label, text)| format!("{label}: {text}"));
    simulated(report).map(str::to_owned).into_iter().chain(flaws)
}

/// Each flaw's sentence, after the word that goes in front of it.
pub fn labelled_flaws(report: &Report) -> impl Iterator<Item = (&'static str, String)> {
    let label = |flaw: &Flaw| if *flaw == Flaw::Joined { "MID-RUN" } else { "INCOMPLETE" };
    report.flaws.iter().map(label).zip(flaws(report))
}

/// What the reader of another tool's file assumed or left out.
pub fn notes(report: &Report) -> &[String] {
    report.provenance.as_ref().map_or(&[], |provenance| &provenance.notes)
}

/// `None` unless the program ran a Python whose frames the recorder could not read.
pub fn unknown_python(report: &Report) -> Option<String> {
    let version = report.unknown_python.as_ref()?;
    Some(format!("The stacks have no Python frames, because this vramtrace does not know Python {version}."))
}

pub fn not_comparable(why: NotComparable, files: [&Path; 2]) -> String {
    match why {
        NotComparable::UnknownHolders { side } => {
            format!(
                "{}: calls may be missing from this recording, so its holders are unknown",
                files[side].display()
            )
        }
        NotComparable::UnknownMoments => "no GPU's memory is known at both of those moments".to_owned(),
        NotComparable::NothingRecorded => {
            "no CUDA allocation was recorded, so there is nothing to compare".to_owned()
        }
        NotComparable::LogAndRecording => {
            "one file is a log of whole GPUs and the other is not, so they cannot be compared".to_owned()
        }
    }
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

/// Each is to follow a colon.
pub fn flaws(report: &Report) -> impl Iterator<Item = String> {
    report.flaws.iter().map(|each| flaw(each, report.clock, report.duration_seconds))
}

pub fn flaw(flaw: &Flaw, clock: Clock, covered_seconds: f64) -> String {
    let covered = clock.moment(covered_seconds);
    match flaw {
        Flaw::CutShort => format!(
            "the recording has no end: the program was killed or is still running, or the file was cut. \
             The figures cover the run up to {covered}."
        ),
        Flaw::Damaged { bytes } => format!("the file is corrupt, and {} had to be skipped.", counted(bytes.0, "byte")),
        Flaw::EventsBridged { count } => format!(
            "the file lacks {}. The figures are still exact, because the recorder saved its totals afterwards.",
            counted(*count, "event")
        ),
        Flaw::EventsAfterGapIgnored => format!("events are missing after {covered}, so the figures stop there."),
        Flaw::SecondRecordingIgnored => "a second recording follows in this file, and was not read.".to_owned(),
        Flaw::StartedLate => "CUDA was in use before the recording began, so calls may be missing and the peak is \
            unknown. Call vramtrace::start first in main, or use vramtrace record."
            .to_owned(),
        Flaw::Joined => "the process was running before the recording began. The peak and the live bytes are those of the \
            blocks allocated since, and what it had before is one line of the ledger."
            .to_owned(),
        Flaw::Unhooked { function } => format!(
            "the program used a variant of {function} that this vramtrace cannot record, so the peak is unknown."
        ),
        Flaw::Unserved { function } => format!(
            "the simulator could not serve {function}, so the program may have done less than it does on a GPU."
        ),
        Flaw::UnmatchedFrees { count } => format!(
            "{} had no recorded allocation. The figures leave that memory out.",
            counted(*count, "free")
        ),
        Flaw::UnmatchedAllocations { count } => format!(
            "{} went away without a recorded free, so the peak and the live bytes may be too high.",
            counted(*count, "block")
        ),
        Flaw::StartsMidRun { count, bytes: size } => format!(
            "the trace starts mid-run, with {} live in {}. The figures include those blocks, but memory may have \
             peaked higher before the trace began.",
            bytes(*size),
            counted(*count, "block")
        ),
        Flaw::NoTrace => "the snapshot has no trace, only the blocks that were live when it was taken. Their total is shown \
            as the peak, and leaks are unknown. Call torch.cuda.memory._record_memory_history() when the program starts."
            .to_owned(),
        Flaw::TraceDisagrees { count } => format!(
            "the trace and the snapshot's final state disagree on {}, as happens when recording stops before the \
             dump. The report allocates or frees those blocks at the very end, so the peak may be wrong.",
            counted(*count, "block")
        ),
        Flaw::UnreadLines { count, first } => format!(
            "{} could not be read, from line {first} on. The figures leave those lines out.",
            counted(*count, "line")
        ),
        Flaw::ExportedIncomplete => "this file was exported from an incomplete recording, or from part of one.".to_owned(),
        Flaw::BlocksLeftOut { count } => format!(
            "the recorder reached its memory budget and did not follow {}, so the peak, the live bytes and the \
             number of frees are unknown. Raise --max-memory or VRAMTRACE_MAX_MEMORY.",
            counted(*count, "block")
        ),
        Flaw::StacksLeftOut => "the recorder reached its memory budget, so calls from stacks that first appeared \
            after that have no site. The totals are exact. Raise --max-memory or VRAMTRACE_MAX_MEMORY."
            .to_owned(),
        Flaw::HistoryCoarsened => "the recorder reached its memory budget and kept a coarser history, so verdicts \
            have less evidence. The totals are exact. Raise --max-memory or VRAMTRACE_MAX_MEMORY."
            .to_owned(),
    }
}

/// `None` if the file has every event.
pub fn rolled_off(report: &Report) -> Option<String> {
    let from = report.clock.moment(report.detail_from_seconds?);
    Some(format!(
        "Events before {from} are not in this file, but its totals, peak and verdicts include them."
    ))
}
