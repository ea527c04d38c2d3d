//! The outcome of each check.

use vramtrace_analysis::check::{Culprit, Status};
use vramtrace_format::Source;
use vramtrace_text::words::bytes;

use crate::sentences::caveats;
use crate::sentences::check::{reason, suppression};
use crate::{Checked, Label, Page};

const LINE_INDENT: &str = "            ";

pub fn check(checked: &Checked<'_>, top: usize) -> String {
    let mut page = Page::default();
    for file in &checked.files {
        page.line(file.file.display());
        if file.source == Source::Simulator {
            page.paragraph(caveats::SIMULATED);
        }
        page.gap();
        for outcome in &file.outcomes {
            page.hanging(&format!("{:<12}", outcome.status.label()), reason(&outcome.reason, file.clock));
            let lines = outcome.lines.iter().take(top).filter(|_| outcome.status != Status::Suppressed);
            lines.for_each(|line| culprit(&mut page, line));
            page.more(LINE_INDENT, outcome.lines.len(), top, "more line");
        }
        page.gap();
    }
    for unused in &checked.unused_suppressions {
        page.line(format_args!("A suppression matched nothing: {}", suppression(*unused)));
    }
    page.line(format_args!("Result: {}", checked.status.label()));
    page.into_text()
}

fn culprit(page: &mut Page, Culprit { site, bytes: size }: &Culprit) {
    page.line(format_args!("{LINE_INDENT}{:>11}  {}", size.map_or(String::new(), bytes), site.description()));
    site.source_text.iter().for_each(|text| page.line(format_args!("{LINE_INDENT}{:13}│ {text}", "")));
}
