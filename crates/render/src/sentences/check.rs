//! Why a check came out as it did.

use vramtrace_analysis::check::{Allowance, Gap, LogCheck, PeakChange, PeakTrend, Reason, TagCaveat};
use vramtrace_analysis::diff::StepChange;
use vramtrace_analysis::{Doubt, HeapName, Leak, Verdict};
use vramtrace_format::{Bytes, Clock};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, counted, signed_bytes};

use super::phrases::{exactly, whereabouts};
use super::{caveats, finding, logs};
use crate::Label;

pub fn reason(reason: &Reason, clock: Clock) -> String {
    match reason {
        Reason::Gap(missing) => gap(missing),
        Reason::GapInBaseline(missing) => format!("In the baseline: {}", gap(missing)),
        Reason::Peak { heap, limit, overlap: Some(bounds), .. } => format!(
            "Calls of several threads overlapped at the peak {}, so it was between {} and {}. The limit of {} lies in that range.",
            whereabouts(heap),
            exactly(bounds.lower),
            exactly(bounds.upper),
            exactly(*limit),
        ),
        Reason::Peak { heap, needed, limit, was_refused, may_be_more, overlap: None, is_joined } => format!(
            "{} {} {} {}, {}.{}",
            if *is_joined { "Without its earlier blocks, the program" } else { "The program" },
            if *was_refused { "needed at least" } else { "peaked at" },
            exactly(*needed),
            whereabouts(heap),
            beside(*needed, *limit),
            if *may_be_more {
                " But some requests were refused, and those might have taken it over the limit."
            } else {
                ""
            },
        ),
        Reason::TagPeak { heap, tag, peak, limit, caveat } => {
            let caveat = match caveat {
                Some(TagCaveat::EventsGone) => {
                    " The events of that moment are gone, so the lines behind it are unknown."
                }
                Some(TagCaveat::TagsDropped) => {
                    " Some blocks lost their tags, so the true peak may be higher."
                }
                None => "",
            };
            format!(
                "{tag} peaked at {} {}, {}.{caveat}",
                exactly(*peak),
                whereabouts(heap),
                beside(*peak, *limit)
            )
        }
        Reason::NoSuchTag(tag) => format!("No block on a GPU is known to have the tag {tag}."),
        Reason::StepPeak { heap, step, tags, peak, limit, has_open } => format!(
            "The step {step} peaked at {} {}, {}.{}{}",
            exactly(*peak),
            whereabouts(heap),
            beside(*peak, *limit),
            tags.iter()
                .map(ToString::to_string)
                .reduce(|all, tag| format!("{all}, {tag}"))
                .map_or(String::new(), |tags| format!(" That one was tagged {tags}.")),
            if *has_open { " Some steps had not ended, and their peaks are unknown." } else { "" },
        ),
        Reason::StepChange { change, allowance, is_over } => step_change(change, *allowance, *is_over),
        Reason::NoSuchStep(Some(name)) => format!("No step called {name} allocated on a GPU and ended."),
        Reason::NoSuchStep(None) => {
            "No step allocated on a GPU and ended. A program begins one with vramtrace::step.".to_owned()
        }
        Reason::SiteGrowth { heap, leak } => site_growth(heap, leak, clock),
        Reason::Finding(found) => finding(found, clock).text,
        Reason::NoLeaks { has_suppressed: false } => "Nothing leaks.".to_owned(),
        Reason::NoLeaks { has_suppressed: true } => "Nothing else leaks.".to_owned(),
        Reason::OnlyOneIsSimulated => {
            "One recording is simulated and the other is not, so their peaks cannot be compared.".to_owned()
        }
        Reason::OnlyOneIsALog => {
            "One file is a log of whole GPUs and the other is not, so their peaks cannot be compared."
                .to_owned()
        }
        Reason::PeakChange(change) => peak_change(change),
        Reason::Log { track, gpu, result, missing_samples } => {
            let missing = missing_samples.map_or(String::new(), |missing| {
                format!(" But {} had no figure.", counted(missing, "sample"))
            });
            format!("The {} on GPU {} {}{missing}", track.label(), gpu.0, in_log(result, clock))
        }
    }
}

/// `line 3, leak:cache.rs`.
pub fn suppression((line, text): (usize, &str)) -> String {
    format!("line {line}, {text}")
}

fn gap(gap: &Gap) -> String {
    match gap {
        Gap::Flaw { flaw, clock, covered_seconds } => {
            format!("Incomplete: {}", caveats::flaw(flaw, *clock, *covered_seconds))
        }
        Gap::NoAllocations => "The recording has no allocation on a GPU.".to_owned(),
        Gap::Exited { code } => {
            format!("The program exited with {code}, so it may not have finished its work.")
        }
        Gap::Killed { signal } => {
            format!("The program was killed by signal {signal}, so it did not finish its work.")
        }
        Gap::NoContext { site, error } => {
            format!(
                "{} could not create a context ({error}), so the program did not do all its work.",
                site.label()
            )
        }
        Gap::OutOfMemory(heap) => {
            format!("The program ran out of memory {}, so it did not finish its work.", whereabouts(heap))
        }
    }
}

fn site_growth(heap: &HeapName, leak: &Leak, clock: Clock) -> String {
    let (who, gain) = (leak.site.label(), format!("{} {}", bytes(leak.bytes), whereabouts(heap)));
    let pace = match (leak.per_step.first(), leak.bytes_per_second) {
        (Some(kept), _) => format!(", at {} per {}", bytes(kept.bytes), kept.step),
        (None, speed) => speed.map_or(String::new(), |speed| format!(", at {}", clock.rate(speed))),
    };
    match leak.verdict {
        Verdict::Growing => format!("{who} leaked {gain}{pace}."),
        _ if leak.doubt == Some(Doubt::ReadAgain) => {
            format!("{who} gained {gain} and reads it again, as a cache does. It had not reached a limit.")
        }
        _ if leak.doubt == Some(Doubt::Stopped) => {
            format!("{who} gained {gain} after warm-up, and has kept it.")
        }
        _ => format!("{who} gained {gain}, and it is too early to say whether that is a leak."),
    }
}

fn peak_change(change: &PeakChange) -> String {
    let excused = match change.excused {
        Bytes(0) => String::new(),
        excused => format!(", with {} at suppressed lines", bytes(excused)),
    };
    let verdict = match change.trend {
        PeakTrend::Over => "more than",
        PeakTrend::PerhapsOver => "but other lines grew too, perhaps by more than",
        PeakTrend::Within => "within",
    };
    format!(
        "The peak {} went from {} to {} ({}{excused}), {verdict} the {} allowed.",
        whereabouts(&change.heap),
        bytes(change.before),
        bytes(change.after),
        signed_bytes(change.change_bytes),
        allowed(change.allowance),
    )
}

fn step_change(change: &StepChange, allowance: Allowance, is_over: bool) -> String {
    let subject = format!("the step {} {}", change.name, whereabouts(&change.heap));
    match (change.sides, change.change_bytes()) {
        ([Some(before), Some(after)], Some(by)) => format!(
            "The peak of {subject} went from {} to {} ({}), {} the {} allowed.",
            bytes(before.highest),
            bytes(after.highest),
            signed_bytes(by),
            if is_over { "more than" } else { "within" },
            allowed(allowance),
        ),
        ([None, _], _) => format!("The baseline does not have {subject}."),
        _ => format!("Only the baseline has {subject}."),
    }
}

/// Finishes a sentence about a GPU's memory.
fn in_log(result: &LogCheck, clock: Clock) -> String {
    match *result {
        LogCheck::NoFigure => "is not in the log.".to_owned(),
        LogCheck::Peak { peak, samples, limit } => {
            format!("peaked at {} in {}, {}.", exactly(peak), counted(samples, "sample"), beside(peak, limit))
        }
        LogCheck::Climbs(growth) => logs::climb(&growth, clock),
        LogCheck::TooFewSamples(samples) => {
            format!("has {}, too few to show a climb.", counted(samples, "sample"))
        }
        LogCheck::Flat => {
            "does not climb. A leak that is still filling a memory pool would not show in a log.".to_owned()
        }
        LogCheck::NotInBaseline => "is not in the baseline.".to_owned(),
        LogCheck::Change { peak, before, allowance, is_over } => format!(
            "peaked at {} against {} before, {} the {} allowed.",
            bytes(peak),
            bytes(before),
            if is_over { "more than" } else { "within" },
            allowed(allowance),
        ),
    }
}

fn beside(figure: Bytes, limit: Bytes) -> String {
    match figure > limit {
        true => format!("{} over the limit of {}", bytes(figure - limit), exactly(limit)),
        false => format!("within the limit of {}", exactly(limit)),
    }
}

fn allowed(allowance: Allowance) -> String {
    match allowance {
        Allowance::Bytes(size) => bytes(size),
        Allowance::Percent(percent) => format!("{percent}%"),
    }
}
