//! The tables of what is not an allocation: ledgers, driver objects and host memory.

use vramtrace_analysis::{Basis, Entry, Held, Ledger, MemoryReport, Report};
use vramtrace_format::Clock;
use vramtrace_render::Page;
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted, signed_bytes};

const CREATORS_SHOWN: usize = 3;

pub fn ledgers(page: &mut Page, report: &Report, memory: &MemoryReport, held: &Held) {
    if report.imported_from.is_some() {
        return cache(page, memory, held);
    } else if memory.index.is_none() {
        return;
    }
    let columns = [("near the peak", &held.peak_ledger), ("at the end", &held.end_ledger)];
    let columns: Vec<_> =
        columns.into_iter().filter_map(|(title, ledger)| Some((title, ledger.as_ref()?))).collect();
    table(page, "Ledger", &columns, report.clock);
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

pub fn ledger(page: &mut Page, title: &str, ledger: Option<&Ledger>, clock: Clock) {
    table(page, title, ledger.map(|ledger| ("", ledger)).as_slice(), clock);
}

/// What stands in for the ledger in a PyTorch snapshot.
fn cache(page: &mut Page, memory: &MemoryReport, held: &Held) {
    let Some(cache) = memory.cache else { return };
    page.gap();
    page.line(format_args!("Reserved by PyTorch at the end, in {}", counted(cache.segments, "segment")));
    let totals = [
        ("= reserved", Some(cache.reserved_bytes)),
        ("largest idle block", Some(cache.largest_idle_block_bytes)),
        ("most reserved at any time", held.peak_reserved),
    ];
    for (label, size) in cache.lines().map(|(label, size)| (label, Some(size))).into_iter().chain(totals) {
        page.line(format_args!("  {label:<32}{:>13}", size.map_or("unknown".to_owned(), bytes)));
    }
    page.hanging(
        "  ",
        "nvidia-smi also shows the context and other libraries' memory, which the snapshot lacks.",
    );
}

fn table(page: &mut Page, title: &str, columns: &[(&str, &Ledger)], clock: Clock) {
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
    row("  reading taken at", &|_, ledger| Some(clock.moment(ledger.seconds)), Basis::Unknown);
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
