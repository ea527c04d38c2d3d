//! Two recordings, or two moments of one.

use vramtrace_analysis::Report;
use vramtrace_analysis::diff::{Compared, SiteChange, StepChange};
use vramtrace_format::Source;
use vramtrace_text::words::{bytes, count, counted, signed_bytes};

use crate::sentences::{caveats, moments, phrases};
use crate::{Diffed, Page};

const VALUES_PER_KEY: usize = 3;

pub fn diff(diffed: &Diffed<'_>, top: usize) -> String {
    let (mut page, Diffed { files, reports, comparisons, steps }) = (Page::default(), diffed);
    page.line(format_args!("{} → {}", files[0].display(), files[1].display()));
    if diffed.source() == Source::Simulator {
        page.paragraph(caveats::SIMULATED);
    }
    for (file, report) in files.iter().zip(reports).take(if files[0] == files[1] { 1 } else { 2 }) {
        for (label, text) in caveats::labelled_flaws(report) {
            page.paragraph(format_args!("{label}: {}: {text}", file.display()));
        }
        caveats::notes(report)
            .iter()
            .for_each(|note| page.paragraph(format_args!("{}: {note}", file.display())));
    }
    for Compared { heap, moments, comparison } in *comparisons {
        let [from, to] = [0, 1].map(|side| moments::name(&moments[side], reports[side].clock));
        page.gap();
        page.line(format_args!(
            "{}, {from} → {to}: {} → {} ({})",
            phrases::heading(heap),
            bytes(comparison.before_bytes),
            bytes(comparison.after_bytes),
            signed_bytes(comparison.change_bytes)
        ));
        let has_slabs = |report: &&Report| {
            report.heap_named(heap).is_some_and(|gpu| report.tensors_in(gpu).next().is_some())
        };
        if reports.iter().any(has_slabs) && !comparison.sites.is_empty() {
            page.hanging("  ", "Slabs are listed under the line that made their cache grow. For who uses them, see the tensors above.");
        }
        comparison.sites.iter().take(top).for_each(|change| site(&mut page, change));
        page.more(&" ".repeat(16), comparison.sites.len(), top, "more site");
        if comparison.sites.is_empty() && !reports[0].is_log() {
            page.line("  No site differs.");
        }
        // The largest few of each key, since one such as a request's ID has dozens.
        let by_key = comparison.tags.iter().enumerate().filter(|(index, change)| {
            comparison.tags[..*index].iter().filter(|other| other.tag.key == change.tag.key).count()
                < VALUES_PER_KEY
        });
        for (_, change) in by_key.take(top) {
            page.line(format_args!("{:>14}  tagged {}", signed_bytes(change.change_bytes), change.tag));
        }
    }
    steps.iter().for_each(|change| step(&mut page, change));
    page.into_text()
}

fn site(page: &mut Page, change: &SiteChange) {
    let moved = change.moved_from_line.map_or(String::new(), |line| format!(" (was line {line})"));
    let [before, after] = [change.before, change.after]
        .map(|held| format!("{} in {}", bytes(held.bytes), counted(held.count, "block")));
    page.line(format_args!(
        "{:>14}  {}{moved}  ({before} → {after})",
        signed_bytes(change.change_bytes),
        change.site.label()
    ));
    change.site.source_text.iter().for_each(|text| page.line(format_args!("{:16}│ {text}", "")));
}

fn step(page: &mut Page, change: &StepChange) {
    let subject = format!("{}, highest peak of the step {}", phrases::heading(&change.heap), change.name);
    page.gap();
    match change.sides {
        [Some(before), Some(after)] => {
            let by = change.change_bytes().map_or(String::new(), signed_bytes);
            page.line(format_args!("{subject}: {} → {} ({by})", bytes(before.highest), bytes(after.highest)));
            let [from, to] =
                [before, after].map(|side| format!("{} over {}", bytes(side.mean), count(side.count)));
            page.line(format_args!("  Mean peak: {from} → {to} steps"));
        }
        [Some(only), None] => page.line(format_args!("{subject}: {} → no such step", bytes(only.highest))),
        [None, Some(only)] => page.line(format_args!("{subject}: no such step → {}", bytes(only.highest))),
        [None, None] => {}
    }
}
