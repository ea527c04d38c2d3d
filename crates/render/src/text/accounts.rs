//! The tables of what is not an allocation: ledgers, driver objects and host memory.

use vramtrace_analysis::{Basis, HeapReport, Held, Ledger, Owner, Report};
use vramtrace_format::{Cache, Clock, Framework};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted, signed_bytes};

use crate::sentences::ledger::{OUTSIDE_FRAMEWORK, managed, process_share};
use crate::sentences::phrases::{bytes_or_unknown, cache_lines, slab_lines};
use crate::{Label, Page};

const CREATORS_SHOWN: usize = 3;

pub fn ledgers(page: &mut Page, report: &Report, memory: &HeapReport, held: &Held) {
    if let Some((at_peak, at_end)) = memory.cache_at_peak.zip(memory.cache) {
        return slabs(page, [at_peak, at_end], held);
    } else if let Owner::Framework(framework) = memory.heap.owner {
        return cache(page, framework, memory, held);
    } else if !memory.heap.has_ledger() {
        return;
    }
    let columns = [("near the peak", &held.peak_ledger), ("at the end", &held.end_ledger)];
    let columns: Vec<_> =
        columns.into_iter().filter_map(|(title, ledger)| Some((title, ledger.as_ref()?))).collect();
    table(page, "Ledger", &columns, report.clock);
    let missed = held.peak_ledger.as_ref().map(|ledger| held.peak_above(ledger));
    if let Some(missed) = missed.filter(|missed| missed.0 > 0) {
        page.hanging(
            "  ",
            format_args!(
                "NVML was not read at the exact moment of the peak. Live allocations were then {} higher than in the first column.",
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

/// Splits what the GPU's own ledger counts among its live allocations.
fn slabs(page: &mut Page, moments: [Cache; 2], held: &Held) {
    page.gap();
    let mut row = |label: &str, [at_peak, at_end]: [String; 2]| {
        page.line(format_args!("{label:<36}{at_peak:>13}{at_end:>15}"))
    };
    row("Ledger of the slabs", ["at the peak", "at the end"].map(str::to_owned));
    let [at_peak, at_end] = moments.each_ref().map(slab_lines);
    for ((label, at_peak), (_, at_end)) in at_peak.into_iter().zip(at_end) {
        row(&format!("  {label}"), [at_peak, at_end].map(bytes));
    }
    row("  = taken from the driver", moments.map(|cache| bytes(cache.reserved_bytes)));
    row("  slabs", moments.map(|cache| count(cache.segments)));
    let most = held.peak_reserved.filter(|most| moments.iter().all(|cache| *most > cache.reserved_bytes));
    most.into_iter().for_each(|most| {
        page.hanging("  ", format_args!("At another time, the slabs took {}.", bytes(most)))
    });
}

/// What stands in for the ledger in a framework's heap.
fn cache(page: &mut Page, framework: Framework, memory: &HeapReport, held: &Held) {
    let Some(cache) = memory.cache else { return };
    page.gap();
    page.line(format_args!(
        "Reserved by {} at the end, in {}",
        framework.name(),
        counted(cache.segments, "segment")
    ));
    let totals = [
        ("= reserved", Some(cache.reserved_bytes)),
        ("largest idle block", cache.largest_idle_block_bytes),
        ("most reserved at any time", held.peak_reserved),
    ];
    for (label, size) in
        cache_lines(&cache).map(|(label, size)| (label, Some(size))).into_iter().chain(totals)
    {
        page.line(format_args!("  {label:<32}{:>13}", bytes_or_unknown(size)));
    }
    page.hanging("  ", OUTSIDE_FRAMEWORK);
}

fn table(page: &mut Page, title: &str, columns: &[(&str, &Ledger)], clock: Clock) {
    page.gap();
    let Some((_, last)) = columns.last() else {
        return page.line(format_args!("{title}: unknown, as there is no NVML reading"));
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
    let mut lines: Vec<_> = columns.iter().rev().flat_map(|(_, ledger)| &ledger.lines).collect();
    lines.sort_by_key(|line| line.name as u8);
    lines.dedup_by_key(|line| line.name);
    for line in lines {
        let cell = |_: &str, ledger: &Ledger| {
            let size = ledger.line(line.name).map_or(Some(0), |line| line.bytes)?;
            Some(signed_bytes(size).trim_start_matches('+').to_owned())
        };
        row(&format!("  {}", line.name.label()), &cell, line.basis);
    }
    row(
        "  = the card, by NVML",
        &|_, ledger| ledger.nvml_bytes.map(bytes),
        last.nvml_bytes.map_or(Basis::Unknown, |_| Basis::Measured),
    );
    row("  of which this process", &|_, ledger| ledger.process_bytes.map(bytes), last.process_basis);
    for remark in [process_share, managed] {
        columns
            .iter()
            .rev()
            .find_map(|(_, ledger)| remark(ledger))
            .inspect(|remark| page.hanging("  ", remark));
    }
}

pub fn objects(page: &mut Page, report: &Report) {
    page.gap();
    if !report.objects.is_empty() {
        page.line(format_args!(
            "{:<20}{:>9}{:>9}{:>9}  top creators at the peak",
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
            format!("{}s", objects.kind.label()),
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
