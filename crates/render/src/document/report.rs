//! A recording's findings, and each heap's figures.

use vramtrace_analysis::explore::Exploration;
use vramtrace_analysis::{HeapReport, Held, Leak, Ledger, LedgerLine, Savings, SiteShare};
use vramtrace_format::Bytes;
use vramtrace_text::ClockWords;
use vramtrace_text::words::bytes;

use super::blocks::{Block, Cell, table};
use super::comparison;
use crate::sentences::{self, caveats, phrases, savings};
use crate::{Label, Shared};

const MAX_FINDINGS: usize = 50;

pub fn blocks<'a>(shared: &'a Shared<'_>, rows: usize) -> Vec<Block<'a>> {
    let report = &*shared.exploration.report;
    let mut blocks =
        vec![Block::Title(format!("vramtrace: {}", vramtrace_analysis::file_name(&phrases::title(report))))];
    blocks.extend(caveats::warnings(report).map(Block::Warning));
    blocks.extend(caveats::notes(report).iter().chain(shared.symbol_notes).cloned().map(Block::Text));

    blocks.push(Block::Section("Findings".to_owned()));
    let is_other_gpu = |gpu| shared.device.is_some_and(|wanted| wanted != gpu);
    let mut findings: Vec<_> = report.findings.iter().collect();
    findings.retain(|finding| {
        !finding.heap.as_ref().and_then(|heap| heap.gpu_or_tensors()).is_some_and(is_other_gpu)
    });
    blocks.extend(findings.iter().take(MAX_FINDINGS).map(|finding| Block::Finding {
        kind: finding.kind().label().into_owned(),
        is_urgent: finding.is_urgent(),
        wording: sentences::finding(finding, report.clock),
        site: finding.site(),
    }));
    match findings.len() {
        0 => blocks.push(Block::Text("There are none.".to_owned())),
        count if count > MAX_FINDINGS => {
            blocks.push(Block::Text(format!("{} more are left out.", count - MAX_FINDINGS)))
        }
        _ => {}
    }
    blocks.extend(shared.comparison.into_iter().flat_map(|diffed| comparison::blocks(diffed, rows)));

    let is_wanted =
        |memory: &&HeapReport| shared.device.is_none() || memory.heap.gpu_or_tensors() == shared.device;
    for memory in report
        .heaps()
        .filter(is_wanted)
        .filter(|memory| memory.has_had_blocks() || memory.failed_allocations > 0)
    {
        let card = memory
            .card
            .as_ref()
            .and_then(|card| card.name.as_ref())
            .map_or(String::new(), |name| format!(": {name}"));
        blocks.extend([
            Block::Section(format!("{}{card}", phrases::heading(&memory.heap.name))),
            figures(memory),
        ]);
        blocks.extend(memory.held.iter().flat_map(|held| heap(shared.exploration, memory, held, rows)));
    }
    blocks
}

fn figures(memory: &HeapReport) -> Block<'_> {
    let held = memory.held.as_ref();
    let figures = [
        ("peak_bytes", "Peak", Cell::Size(held.map(|held| held.peak.bytes))),
        ("live_bytes", "Live at the end", Cell::Size(held.map(|held| held.live.bytes))),
        ("allocations", "Allocations", Cell::Count(memory.allocations)),
        ("failed_allocations", "Failed", Cell::Count(memory.failed_allocations)),
    ];
    let capacity = memory.capacity_bytes.map(|size| {
        (
            "capacity_bytes",
            if memory.gpu().is_some() { "Card" } else { "Slabs, at most" },
            Cell::Size(Some(size)),
        )
    });
    Block::Figures(figures.into_iter().chain(capacity).collect())
}

fn heap<'a>(
    exploration: &Exploration,
    memory: &'a HeapReport,
    held: &'a Held,
    rows: usize,
) -> Vec<Block<'a>> {
    let leak = |leak: &'a Leak| {
        let floor = exploration.sites.id(&leak.site).map(|site| exploration.floor(memory.place(), site));
        vec![
            Cell::Site(&leak.site, &leak.stack),
            Cell::Text(leak.verdict.label().into_owned()),
            Cell::Size(Some(leak.bytes)),
            Cell::Text(leak.bytes_per_second.map_or("unknown".to_owned(), |speed| memory.clock.rate(speed))),
            Cell::Curve(floor.unwrap_or_default()),
        ]
    };
    let holders = |title: String, shares: &'a [SiteShare], whole: Bytes| {
        let row = |share: &'a SiteShare| {
            let (size, count) = (share.holding.bytes, share.holding.count);
            vec![
                Cell::Site(&share.site, &share.stack),
                Cell::Size(Some(size)),
                Cell::Share(size, whole),
                Cell::Count(count),
            ]
        };
        table(Some(title), &["Line", "Size", "Share", "Blocks"], shares.iter().map(row), rows)
    };
    let tags = held
        .peak_tags
        .iter()
        .map(|share| vec![Cell::Text(share.tag.to_string()), Cell::Size(Some(share.holding.bytes))]);
    let steps = held.steps.iter().map(|step| {
        let [mean, highest] = [step.mean_peak_bytes, step.peak_bytes].map(|size| Cell::Size(Some(size)));
        vec![Cell::Text(step.name.clone()), Cell::Count(step.count), mean, highest]
    });
    let parts = [
        held.peak_bounds
            .map(|bounds| Block::Text(phrases::overlap(bounds)))
            .into_iter()
            .chain([Block::Pictures(memory.place())])
            .collect(),
        table(
            Some("Lines that grow, or may".to_owned()),
            &["Line", "Verdict", "Gained", "Rate", "Floor over the run"],
            held.verdicts.leaks.iter().map(leak),
            rows,
        ),
        held.savings.as_ref().map(|all| changes(held.peak.bytes, all, rows)).unwrap_or_default(),
        holders(
            format!("At the peak, at {}", memory.clock.moment(held.peak_seconds)),
            &held.peak_sites,
            held.peak.bytes,
        ),
        holders("Live at the end".to_owned(), &held.live_sites, held.live.bytes),
        table(Some("Tags at the peak".to_owned()), &["Tag", "Size"], tags, rows),
        table(Some("Steps".to_owned()), &["Step", "Count", "Mean peak", "Highest peak"], steps, rows),
        ledger(memory, held),
    ];
    parts.into_iter().flatten().collect()
}

fn changes(peak: Bytes, all: &Savings, rows: usize) -> Vec<Block<'_>> {
    let summary = match all.first() {
        Some(_) => format!("{} {}", savings::least_peak(peak, all), savings::PROVISO),
        None => savings::none(all),
    };
    let each: Vec<_> = all.list.iter().chain(&all.later).collect();
    let each = each.into_iter().map(|saving| {
        vec![
            Cell::Site(&saving.site, &[]),
            Cell::Size(Some(saving.bytes)),
            Cell::Text(savings::advice(saving)),
        ]
    });
    let opening = [Block::Heading("Savings".to_owned()), Block::Text(summary)];
    opening
        .into_iter()
        .chain(table(None, &["Line", "By itself", "Change"], each, rows))
        .chain(savings::all_withheld(all).map(Block::Text))
        .collect()
}

fn ledger<'a>(memory: &HeapReport, held: &Held) -> Vec<Block<'a>> {
    if let Some(cache) = &memory.cache_at_peak.or(memory.cache) {
        let when = if memory.cache_at_peak.is_some() { "at the peak" } else { "at the end" };
        let rows = phrases::cache_lines(cache)
            .into_iter()
            .map(|(name, size)| vec![Cell::Text(name.to_owned()), Cell::Size(Some(size))]);
        return table(Some(format!("Slabs {when}")), &["Part", "Size"], rows, usize::MAX);
    }
    let of_reading = |(when, ledger): (&str, &Ledger)| {
        let line = |line: &LedgerLine| {
            let size = match line.bytes {
                Some(size @ ..0) => Cell::Change(Some(size)),
                size => Cell::Size(size.map(|size| Bytes(size.unsigned_abs()))),
            };
            vec![
                Cell::Text(line.name.label().into_owned()),
                size,
                Cell::Text(line.basis.label().into_owned()),
            ]
        };
        let total = vec![
            Cell::Text("the card, by NVML".to_owned()),
            Cell::Size(ledger.nvml_bytes),
            Cell::Text(String::new()),
        ];
        let rows: Vec<_> = ledger.lines.iter().map(line).chain([total]).collect();
        let heading = format!("Ledger {when}, read at {}", memory.clock.moment(ledger.seconds));
        table(Some(heading), &["Part", "Size", "Basis"], rows.into_iter(), usize::MAX)
    };
    let mut blocks: Vec<_> =
        held.peak_ledger.iter().flat_map(|ledger| of_reading(("near the peak", ledger))).collect();
    let above = held.peak_ledger.as_ref().map(|ledger| held.peak_above(ledger)).filter(|above| above.0 > 0);
    blocks.extend(above.map(|above| {
        Block::Text(format!("At the peak itself, live allocations were {} higher.", bytes(above)))
    }));
    blocks.extend(
        held.end_ledger
            .iter()
            .filter(|end| Some(*end) != held.peak_ledger.as_ref())
            .flat_map(|ledger| of_reading(("at the end", ledger))),
    );
    blocks
}
