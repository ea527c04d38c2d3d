//! The tables of what a program said of its own memory: tags, steps and marks.

use std::collections::BTreeMap;

use vramtrace_analysis::{StepReport, TagReport, TagShare};
use vramtrace_format::{Bytes, Clock, MarkCount, MarkCounts, Tag};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted, signed_bytes};

use crate::Page;

/// A key with values beyond the recorder's limit is an ID, whose first few values say little.
const VALUES_OF_AN_ID: usize = 3;
/// Of more names than this, the first and the latest are listed.
const MARKS_LISTED: usize = 64;

pub fn tags(page: &mut Page, tags: &[TagReport], top: usize) {
    if tags.is_empty() {
        return;
    }
    let mut by_key = BTreeMap::<&str, Vec<&TagReport>>::new();
    tags.iter().for_each(|report| by_key.entry(&report.tag.key).or_default().push(report));
    page.gap();
    page.line(format_args!(
        "{:>13}{:>14}{:>13}{:>13}  By tag",
        "At the peak", "Its own peak", "At the end", "Leaked"
    ));
    for (key, values) in &by_key {
        let is_id = values.iter().any(|report| [Tag::OTHER, Tag::DROPPED].contains(&&*report.tag.value))
            && top < values.len();
        let shown = if is_id { top.min(VALUES_OF_AN_ID) } else { top };
        for report in values.iter().take(shown) {
            let cell = |size: Bytes| if size.0 == 0 { "-".to_owned() } else { bytes(size) };
            let [at_peak, peak, live, leaked] =
                [report.at_peak_bytes, report.peak_bytes, report.live_bytes, report.leaked_bytes].map(cell);
            page.line(format_args!("{at_peak:>13}{peak:>14}{live:>13}{leaked:>13}  {}", report.tag));
        }
        if values.len() > shown {
            page.line(format_args!(
                "{:55}{} of {key}",
                "",
                counted((values.len() - shown) as u64, "more value")
            ));
        }
    }
    for TagReport { tag, .. } in tags.iter().filter(|report| report.tag.value == Tag::DROPPED) {
        let rows = if tag.key == Tag::DROPPED {
            "all other rows".to_owned()
        } else {
            format!("the other rows of {}", tag.key)
        };
        page.hanging("  ", format_args!("The program used too many combinations of tags. The blocks under {tag} lost their own tags, so {rows} may be too low."));
    }
}

pub fn tag_shares(page: &mut Page, shares: &[TagShare], top: usize) {
    for TagShare { tag, holding } in shares.iter().take(top) {
        page.line(format_args!(
            "{:>13}  tagged {tag}  ({})",
            bytes(holding.bytes),
            counted(holding.count, "block")
        ));
    }
}

pub fn steps(page: &mut Page, steps: &[StepReport], clock: Clock, top: usize) {
    if steps.is_empty() {
        return;
    }
    page.gap();
    page.line(format_args!(
        "{:>13}{:>14}{:>14}{:>17}  By step",
        "Steps", "Mean peak", "Highest peak", "Growth per step"
    ));
    for step in steps {
        let growth = step.growth_bytes_per_step.map_or("unknown".to_owned(), signed_bytes);
        let open =
            if step.open > 0 { format!(" (and {} not ended)", count(step.open)) } else { String::new() };
        let (mean, peak) = (bytes(step.mean_peak_bytes), bytes(step.peak_bytes));
        page.line(format_args!(
            "{:>13}{mean:>14}{peak:>14}{growth:>17}  {}{open}",
            count(step.count),
            step.name
        ));
    }
    for step in steps {
        let tags = step.peak_tags.iter().map(Tag::to_string).reduce(|all, tag| format!("{all}, {tag}"));
        let tags = tags.map_or(String::new(), |tags| format!(", tagged {tags}"));
        page.hanging(
            "  ",
            format_args!(
                "The {} with the highest peak began at {}{tags}.",
                step.name,
                clock.moment(step.peak_began_seconds)
            ),
        );
    }
    for StepReport { name, outlived, .. } in steps {
        page.gap();
        if outlived.is_empty() {
            page.line(format_args!("Blocks that outlived their {name}: none"));
            continue;
        }
        page.line(format_args!(
            "Blocks that outlived their {name}, and were still live after the last {name}:"
        ));
        for blocks in outlived.iter().take(top) {
            let (held, of) = (count(blocks.held_count), counted(blocks.total.count, "block"));
            page.line(format_args!(
                "{:>13}  {}  ({held} of {of})",
                bytes(blocks.held_bytes),
                blocks.site.label()
            ));
            blocks.site.source_text.iter().for_each(|text| page.line(format_args!("{:15}│ {text}", "")));
        }
        if outlived.len() > top {
            page.line(format_args!(
                "{:15}{}: --top shows them",
                "",
                counted((outlived.len() - top) as u64, "more site")
            ));
        }
    }
}

pub fn marks(page: &mut Page, marks: &MarkCounts, clock: Clock, top: usize) {
    if marks.is_empty() {
        return;
    }
    page.gap();
    page.line("Marks, for --at and diff");
    let (all, shown) = (marks.names.len(), top.max(MARKS_LISTED).min(marks.names.len()));
    let (first, latest) = (&marks.names[..shown / 2], &marks.names[all - shown.div_ceil(2)..]);
    first.iter().for_each(|marked| mark(page, marked, clock));
    page.more(&" ".repeat(15), all, shown, "more name");
    latest.iter().for_each(|marked| mark(page, marked, clock));
    if marks.has_dropped_names {
        page.hanging("  ", "The program used too many names to count them all. Only the first and the latest names are listed.");
    }
}

fn mark(page: &mut Page, marked: &MarkCount, clock: Clock) {
    let last = clock.moment(marked.last.as_seconds());
    let repeats = match marked.count {
        Some(1) => String::new(),
        Some(times) => format!("  ({} times, the last at {last})", count(times)),
        None => format!("  (count unknown, the last at {last})"),
    };
    let first = marked.first.map_or("unknown".to_owned(), |first| clock.moment(first.as_seconds()));
    page.line(format_args!("{first:>13}  {}{repeats}", marked.name));
}
