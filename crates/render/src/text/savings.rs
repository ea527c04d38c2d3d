//! The list of changes that would lower a heap's peak.

use vramtrace_analysis::{Saving, Savings};
use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, counted};

use crate::Page;
use crate::sentences::savings;

const INDENT: &str = "               ";
/// Of those that do nothing by themselves, if others do.
const LATER_SHOWN: usize = 3;

pub fn section(page: &mut Page, peak: Bytes, all: &Savings, top: usize) {
    page.gap();
    if all.first().is_none() {
        page.paragraph(format_args!("Savings: none. {}", savings::none(all)));
    } else {
        page.paragraph(format_args!(
            "Savings, each tried by itself on this run. {}",
            savings::least_peak(peak, all)
        ));
    }
    all.list.iter().take(top).for_each(|each| saving(page, each, each.bytes));
    page.more(INDENT, all.list.len(), top, "more saving");
    if !all.later.is_empty() {
        let shown = if all.list.is_empty() { top } else { top.min(LATER_SHOWN) };
        page.line("  These lower the peak only together with others:");
        all.later.iter().take(shown).for_each(|each| saving(page, each, each.blocks.bytes));
        if all.later.len() > shown {
            page.line(format_args!(
                "{INDENT}{}: --json has them",
                counted((all.later.len() - shown) as u64, "more change")
            ));
        }
    }
    savings::all_withheld(all).iter().for_each(|sentence| page.hanging("  ", sentence));
    for withheld in &all.withheld {
        let why = format!("{} ({})", savings::withheld(withheld), counted(withheld.blocks.count, "block"));
        page.hanging(&format!("{:>13}  ", bytes(withheld.blocks.bytes)), why);
    }
}

fn saving(page: &mut Page, saving: &Saving, size: Bytes) {
    page.hanging(&format!("{:>13}  ", bytes(size)), savings::advice(saving));
    savings::source_lines(saving).for_each(|(line, text)| page.line(format_args!("{line:>14} │ {text}")));
}
