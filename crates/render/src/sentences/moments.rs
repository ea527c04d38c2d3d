//! Moments that were asked for, and why one cannot be shown.

use vramtrace_analysis::{MissingMoment, Moment, Occurrence, When, WhyMissing};
use vramtrace_format::{Clock, Nanos};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{counted, seconds};

const NAMED_MARKS: usize = 32;

/// `peak`, `loaded#2`, `1.50 s` or `sample 5`.
pub fn name(moment: &Moment, clock: Clock) -> String {
    match moment {
        Moment::Peak => "peak".to_owned(),
        Moment::End => "end".to_owned(),
        // It was typed on the job's clock, so it takes no offset.
        Moment::At(When::Time { at, .. }) if clock.is_time() => seconds(at.as_seconds()),
        Moment::At(When::Time { at: Nanos(0), .. }) => "start".to_owned(),
        Moment::At(When::Time { at, .. }) => clock.moment(at.as_seconds()),
        Moment::At(When::Mark(name, Occurrence::Nth(1))) => name.clone(),
        Moment::At(When::Mark(name, Occurrence::Nth(number))) => format!("{name}#{number}"),
        Moment::At(When::Mark(name, Occurrence::Last)) => format!("{name}#last"),
    }
}

pub fn missing(MissingMoment { clock, why }: &MissingMoment) -> String {
    let time = |time: &Nanos| clock.moment(time.as_seconds());
    match why {
        WhyMissing::NoTimes => {
            let noun = clock.noun().unwrap_or_default();
            let interval =
                if *clock == Clock::Samples { ", or the time between samples with --interval" } else { "" };
            format!(
                "this file has no timestamps: give the number of a{} {noun} without a unit{interval}",
                if *clock == Clock::Events { "n" } else { "" }
            )
        }
        WhyMissing::AfterEnd { end } => format!("that moment is after the recording ends, at {}", time(end)),
        WhyMissing::RolledOff { until } => {
            format!(
                "the events before {} have rolled off: name a later time, the peak or a mark",
                time(until)
            )
        }
        WhyMissing::EventsLost { around } => format!("the events around {} are lost", time(around)),
        WhyMissing::TooFewMarks { name, count } => {
            format!(
                "there {} only {} called {name:?}",
                if *count == 1 { "is" } else { "are" },
                counted(*count, "mark")
            )
        }
        WhyMissing::MarkNotKept { name } => format!(
            "the events at that {name:?} mark are gone. Without its events, a file has only the first and the last \
             mark of up to 32 names"
        ),
        WhyMissing::NoSuchMark { name, known } => {
            let mut names: Vec<_> = known.iter().take(NAMED_MARKS).map(|name| format!("{name:?}")).collect();
            names.extend((known.len() > NAMED_MARKS).then(|| "and more".to_owned()));
            let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            format!(
                "{name:?} is not start, peak, end, a time such as 1.5s, or a mark in this recording (it has {known})"
            )
        }
    }
}
