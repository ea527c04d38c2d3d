//! Who holds the peak, and what would lower it.

use vramtrace_analysis::finding::{Passing, PassingPath, Peak};
use vramtrace_analysis::{HeapName, Savings, Site};
use vramtrace_format::{Bytes, Clock};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, counted};

use super::Wording;
use crate::Label;
use crate::sentences::phrases::{arrows, blocks, overlap, whereabouts};
use crate::sentences::savings::{self, PROVISO};

const NAMED_PATHS: usize = 4;

pub fn holders(peak: &Peak, heap: &HeapName, clock: Clock) -> Wording {
    let (subject, size, top) = (heap.label(), bytes(peak.bytes), &peak.largest_holder);
    let opening = match peak.seconds {
        Some(seconds) if peak.is_joined => {
            format!("Without the earlier blocks, {subject} peaked at {size}, at {}.", clock.moment(seconds))
        }
        Some(seconds) => format!("{subject} peaked at {size}, at {}.", clock.moment(seconds)),
        None => format!("{subject} held {size} when the snapshot was taken."),
    };
    let holder =
        if top.site == Site::default() { "Blocks with no stack".to_owned() } else { top.site.label() };
    let wording = Wording::new(format!(
        "{opening} {holder} held {} of that, in {}.",
        bytes(top.holding.bytes),
        blocks(top.holding)
    ))
    .with(peak.bounds.map(overlap))
    .with((peak.managed.0 > 0).then(|| {
        format!("{} of the peak was managed memory, which need not be on the card.", bytes(peak.managed))
    }));
    let Some(passing) = &peak.passing else { return wording };
    let largest = passing.paths.iter().take_while(|path| path.holding.bytes.0 >= passing.bytes.0 / 20);
    wording
        .with([above_steady(peak.bytes, passing)])
        .with(largest.take(NAMED_PATHS).map(path))
        .next(next_step(passing, peak.lacks_uses))
}

pub fn savings(peak: Bytes, all: &Savings, heap: &HeapName) -> Wording {
    let first = all.first();
    let text = match all.list.first() {
        Some(first) => savings::advice(first),
        None => format!(
            "No single change lowers the peak {}, because it is reached more than once.",
            whereabouts(heap)
        ),
    };
    let caller = first.and_then(|first| first.called_from.as_ref());
    let count = all.list.len() + all.later.len();
    Wording::new(text)
        .with(caller.map(|caller| format!("That code is called from {}.", caller.label())))
        .with((count > 1).then(|| savings::least_peak(peak, all)))
        .with(savings::all_withheld(all))
        .next(format!(
            "See {} under Savings. {PROVISO}",
            if count > 1 {
                format!("all {}", counted(count as u64, "change"))
            } else {
                "the lines".to_owned()
            }
        ))
}

fn above_steady(peak: Bytes, passing: &Passing) -> String {
    let shape = match passing.equal_blocks {
        _ if passing.is_like_a_reload => {
            " It is as large as the rest, in as many blocks, as when an old model is kept while a new one loads.".to_owned()
        }
        Some(equal) => format!(" {} of {} each were live at once.", counted(equal.count, "block"), bytes(Bytes(equal.bytes.0 / equal.count))),
        None => String::new(),
    };
    match peak - passing.bytes {
        Bytes(0) => format!("All of the peak was in short-lived blocks.{shape}"),
        steady => format!(
            "{} of the peak was in short-lived blocks, above a steady {}.{shape}",
            bytes(passing.bytes),
            bytes(steady)
        ),
    }
}

fn path(PassingPath { site, steps, holding }: &PassingPath) -> String {
    format!("{} in {}: {}", bytes(holding.bytes), counted(holding.count, "block"), arrows(site, steps))
}

fn next_step(passing: &Passing, lacks_uses: bool) -> String {
    if passing.is_like_a_reload {
        return "If this is a reload, free the old model before loading the new one.".to_owned();
    }
    let from = passing.paths.first().map_or(String::new(), |path| match path.steps.is_empty() {
        true => path.site.label(),
        false => arrows(&path.site, &path.steps),
    });
    let with_uses =
        if lacks_uses { " Record with --uses to see which blocks are held for nothing." } else { "" };
    format!("To lower the peak, make the blocks from {from} smaller, or free them sooner.{with_uses}")
}
