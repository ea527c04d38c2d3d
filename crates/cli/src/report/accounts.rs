//! The tables of what is not an allocation: ledgers, driver objects and host memory.

use vramtrace_analysis::{Basis, Entry, Held, Ledger, MemoryReport, Report};
use vramtrace_format::words::{bytes, count, seconds, signed_bytes};

use crate::page::Page;

const CREATORS_SHOWN: usize = 3;

pub fn ledgers(page: &mut Page, report: &Report, memory: &MemoryReport, held: &Held) {
    if memory.index.is_none() {
        return;
    }
    let columns = [("near the peak", &held.peak_ledger), ("at the end", &held.end_ledger)];
    let columns: Vec<_> =
        columns.into_iter().filter_map(|(title, ledger)| Some((title, ledger.as_ref()?))).collect();
    table(page, "Ledger", &columns);
    let missed = held
        .peak_ledger
        .as_ref()
        .map(|ledger| held.peak.bytes - ledger.at_least(Entry::LiveAllocations) - ledger.managed_bytes);
    if let Some(missed) = missed.filter(|missed| missed.0 > 0) {
        page.hanging(
            "  ",
            format_args!(
                "No reading caught the peak itself, which was {} above the fullest one.",
                bytes(missed)
            ),
        );
    }
    if let Some(error) = report.nvml_error.as_ref().filter(|_| memory.peak_device_used_bytes.is_none()) {
        page.hanging("  ", format_args!("No NVML readings: {error}."));
    }
}

pub fn ledger(page: &mut Page, title: &str, ledger: Option<&Ledger>) {
    table(page, title, ledger.map(|ledger| ("", ledger)).as_slice());
}

fn table(page: &mut Page, title: &str, columns: &[(&str, &Ledger)]) {
    page.gap();
    let Some((_, last)) = columns.last() else {
        return page.line(format_args!("{title}: unknown, as there is no reading"));
    };
    let mut row = |label: &str, cell: &dyn Fn(&str, &Ledger) -> Option<String>, basis: Basis| {
        let cells = columns
            .iter()
            .map(|(heading, ledger)| cell(heading, ledger).unwrap_or_else(|| "unknown".to_owned()));
        let basis = basis.label();
        page.line(format_args!(
            "{label:<28}{}  {basis}",
            cells.map(|cell| format!("{cell:>15}")).collect::<String>()
        ));
    };
    row(title, &|heading, _| Some(heading.to_owned()), Basis::Unknown);
    row("  reading taken at", &|_, ledger| Some(seconds(ledger.seconds)), Basis::Unknown);
    for (index, line) in last.lines.iter().enumerate() {
        let cell = |_: &str, ledger: &Ledger| {
            Some(signed_bytes(ledger.lines[index].bytes?).trim_start_matches('+').to_owned())
        };
        row(&format!("  {}", line.name.label()), &cell, line.basis);
    }
    row(
        "  = the card, by NVML",
        &|_, ledger| ledger.nvml_bytes.map(bytes),
        last.nvml_bytes.map_or(Basis::Unknown, |_| Basis::Measured),
    );
    row("  of which this process", &|_, ledger| ledger.process_bytes.map(bytes), last.process_basis);
    if last.process_basis == Basis::Inferred {
        page.hanging("  ", "NVML has no figure for this process, so all that the card gained since it began is counted as its own.");
    }
    if columns.iter().any(|(_, ledger)| ledger.managed_bytes.0 > 0) {
        page.hanging("  ", "Managed memory is not among the live allocations. NVML counts the part on the card for no process.");
    }
}

pub fn objects(page: &mut Page, report: &Report) {
    page.gap();
    if !report.objects.is_empty() {
        page.line(format_args!(
            "{:<20}{:>9}{:>9}{:>9}  most at the peak from",
            "Driver objects", "created", "peak", "live"
        ));
    }
    for objects in &report.objects {
        let creators = objects.peak_sites.iter().take(CREATORS_SHOWN);
        let creators: Vec<_> = creators
            .map(|creator| format!("{} ({})", creator.site.short_label(), count(creator.count)))
            .collect();
        let [created, peak, live] = [objects.created, objects.peak, objects.live].map(count);
        page.line(format_args!(
            "  {:<18}{created:>9}{peak:>9}{live:>9}  {}",
            format!("{}s", objects.noun()),
            creators.join(", ")
        ));
    }
    if let Some(host) = report.host {
        let limit = host.cgroup_limit_bytes.map_or(String::new(), |limit| format!(" of {}", bytes(limit)));
        let cgroup = host
            .cgroup_used_bytes
            .map_or(String::new(), |used| format!(", and its cgroup uses {}{limit}", bytes(used)));
        page.gap();
        page.line(format_args!("Host memory at the end: {} resident{cgroup}", bytes(host.resident_bytes)));
    }
}
