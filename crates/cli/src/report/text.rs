//! The report for people.

use vramtrace_analysis::{
    FailedCalls, Held, MemoryReport, Site, SiteShare, StackLine, Verdicts, When, caveats,
};
use vramtrace_format::{Bytes, Device, Holding, Place};
use vramtrace_render::Page;
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted, percent};

use super::{Reported, accounts, chart, labels, log, state_at};
use crate::parse::Moment;

const PATHS_PER_SITE: usize = 3;
const DETAIL_INDENT: &str = "               ";

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub top: usize,
    pub stacks: bool,
    pub at: Option<&'a Moment>,
}

pub fn render(reported: &Reported<'_>, options: Options<'_>) -> String {
    let mut writer = Writer { page: Page::default(), options, reported };
    writer.heading();
    let report = &reported.report;
    writer.findings();
    for device in &report.devices {
        writer.memory(&device_title(device), device);
    }
    reported
        .estimates
        .iter()
        .for_each(|against| crate::estimate::comparison(&mut writer.page, against, options.top));
    for inner in &report.sub_allocators {
        writer.memory(&sub_allocator_title(inner), inner);
    }
    if let Some(host) = &report.pinned_host {
        writer.memory("Pinned host memory (not VRAM)", host);
    }
    if let Some(imported) = &report.imported {
        writer.memory("Imported memory (other processes own it)", imported);
    }
    report.logs.iter().for_each(|gpu| log::section(&mut writer.page, gpu, report, options));
    labels::marks(&mut writer.page, &report.marks, report.clock);
    accounts::objects(&mut writer.page, report);
    if report.devices.is_empty() && report.pinned_host.is_none() && report.logs.is_empty() {
        writer.page.gap();
        writer.page.line("No CUDA allocation was recorded.");
    }
    writer.page.into_text()
}

fn device_title(device: &MemoryReport) -> String {
    let Some(index) = device.index else { return "Device unknown".to_owned() };
    log::title(&Device {
        index,
        uuid: device.uuid.clone(),
        name: device.name.clone(),
        capacity: device.capacity_bytes,
    })
}

fn sub_allocator_title(inner: &MemoryReport) -> String {
    let slabs = inner
        .capacity_bytes
        .map_or("slabs of unknown size".to_owned(), |size| format!("{} of slabs", bytes(size)));
    format!(
        "Sub-allocator {}: inside {slabs}, and not counted again",
        inner.name.as_deref().unwrap_or("of unknown name")
    )
}

struct Writer<'a> {
    page: Page,
    options: Options<'a>,
    reported: &'a Reported<'a>,
}

impl Writer<'_> {
    fn heading(&mut self) {
        let Reported { file, report, symbol_notes, .. } = self.reported;
        self.page.line(format_args!("{}: {}", file.display(), report.title()));
        self.page.caveats(report);
        caveats::rolled_off(report).iter().for_each(|note| self.page.paragraph(note));
        if let Some(FailedCalls { error, site, steps, .. }) = &report.init_failure {
            self.page.paragraph(format_args!("cuInit failed with {error} at {}.", arrows(site, steps)));
        }
        symbol_notes.iter().for_each(|note| self.page.paragraph(note));
    }

    fn findings(&mut self) {
        let findings = &self.reported.report.findings;
        for (number, finding) in findings.iter().enumerate().take(self.options.top.max(1)) {
            self.page.gap();
            self.page.hanging(&format!("{:>2}. ", number + 1), &finding.text);
            if let Some(text) = finding.site.as_ref().and_then(|site| site.source_text.as_ref()) {
                self.page.line(format_args!("    │ {text}"));
            }
            let next_step = finding.next_step.iter().map(|step| format!("Next: {step}"));
            finding
                .details
                .iter()
                .cloned()
                .chain(next_step)
                .for_each(|sentence| self.page.hanging("    ", sentence));
        }
        self.page.gap();
        self.page.more("    ", findings.len(), self.options.top.max(1), "more finding");
    }

    fn memory(&mut self, title: &str, memory: &MemoryReport) {
        self.page.gap();
        self.page.line(title);
        let is_sub_allocator = matches!(memory.place, Place::SubAllocator(_));
        if is_sub_allocator && memory.unmatched_calls > 0 {
            self.page.hanging("  ", format_args!(
                "{} freed a block that was not live, or allocated one that was, so these figures may be wrong.",
                counted(memory.unmatched_calls, "report")
            ));
        }
        if memory.has_had_blocks() {
            self.table(memory);
        }
        if let Some(held) = memory.held.as_ref().filter(|_| memory.allocations + memory.frees > 0) {
            self.page.gap();
            chart::draw(
                &mut self.page,
                held.timeline.highs(chart::COLUMNS),
                held.peak.bytes,
                &self.reported.report,
            );
        }
        self.failures("Failed allocations", memory.failed_allocations, &memory.allocation_failures);
        self.failures("Failed frees", memory.failed_frees, &memory.free_failures);
        for shortage in &memory.out_of_memory {
            let outcome = if shortage.recovered { "recovered from" } else { "not recovered from" };
            let when = format!(", at {} ({outcome})", memory.clock.moment(shortage.seconds));
            self.sites("Live when memory ran out", shortage.live_bytes, &when, &shortage.holders, None);
            if !is_sub_allocator && self.reported.report.imported_from.is_none() {
                accounts::ledger(
                    &mut self.page,
                    "Ledger when memory ran out",
                    shortage.ledger.as_ref(),
                    memory.clock,
                );
            }
        }
        match &memory.held {
            Some(held) if !memory.has_had_blocks() => {
                accounts::ledgers(&mut self.page, &self.reported.report, memory, held)
            }
            None if memory.allocations == 0 => {}
            Some(held) => self.holders(memory, held),
            None => self.sites(
                "Allocated while recording, freed or not",
                memory.allocated_bytes,
                "",
                &memory.allocating_sites,
                None,
            ),
        }
    }

    fn table(&mut self, memory: &MemoryReport) {
        let held = memory.held.as_ref();
        let columns = [
            held.map(|held| held.live),
            held.map(|held| held.peak),
            Some(Holding { bytes: memory.allocated_bytes, count: memory.allocations }),
            Some(Holding { bytes: memory.freed_bytes, count: memory.frees }),
        ];
        let cells =
            |show: fn(Holding) -> String| columns.map(|column| column.map_or("unknown".to_owned(), show));
        let rows = [
            ("", ["Current", "Peak", "Total allocated", "Total freed"].map(str::to_owned)),
            ("Memory", cells(|holding| bytes(holding.bytes))),
            ("Blocks", cells(|holding| count(holding.count))),
        ];
        self.page.gap();
        for (label, [current, peak, allocated, freed]) in rows {
            self.page.line(format_args!("  {label:<8}{current:>14}{peak:>14}{allocated:>18}{freed:>14}"));
        }
        if memory.earlier_blocks > 0 {
            self.page.line("  The totals count only what is in the trace.");
        }
    }

    fn holders(&mut self, memory: &MemoryReport, held: &Held) {
        let (report, verdicts) = (&self.reported.report, Some(&held.verdicts));
        self.sites(
            "Peak",
            held.peak.bytes,
            &format!(" at {}", memory.clock.moment(held.peak_seconds)),
            &held.peak_sites,
            verdicts,
        );
        if let Some(at @ Moment::At(asked)) = self.options.at
            && let Some(state) = state_at(held, at, report.duration_seconds)
        {
            let when = memory.clock.moment(state.seconds);
            let title = match asked {
                When::Time(_) => format!("Live at {when}"),
                When::Mark(..) => format!("Live at {at} ({when})"),
            };
            self.sites(&title, state.live_bytes, "", &state.sites, verdicts);
            labels::tag_shares(&mut self.page, &state.tags, self.options.top);
            if memory.index.is_some() && report.imported_from.is_none() {
                accounts::ledger(
                    &mut self.page,
                    &format!("Ledger nearest to {when}"),
                    state.ledger.as_ref(),
                    memory.clock,
                );
            }
        }
        self.sites("Live at the end", held.live.bytes, "", &held.live_sites, verdicts);
        labels::tags(&mut self.page, &held.tags, self.options.top);
        labels::steps(&mut self.page, &held.steps, report.clock, self.options.top);
        accounts::ledgers(&mut self.page, report, memory, held);
    }

    fn sites(
        &mut self,
        title: &str,
        total: Bytes,
        when: &str,
        shares: &[SiteShare],
        verdicts: Option<&Verdicts>,
    ) {
        self.page.gap();
        if shares.is_empty() {
            return self.page.line(format_args!("{title}: nothing"));
        }
        self.page.line(format_args!("{title}: {} ({}){when}", bytes(total), counted(total.0, "byte")));
        let row = |holding: Holding, what: String| {
            let percent = percent(holding.bytes, total);
            format!("{:>13}  {what}  ({percent}, {})", bytes(holding.bytes), counted(holding.count, "block"))
        };
        let (shown, rest) = shares.split_at(self.options.top.min(shares.len()));
        for share in shown {
            let verdict = verdicts.and_then(|verdicts| verdicts.of(&share.site));
            let verdict = verdict.map_or(String::new(), |verdict| format!("  {}", verdict.word()));
            self.page.line(row(share.holding, share.site.description()) + &verdict);
            self.source_text(&share.site);
            self.paths(share);
            self.stack(&share.stack);
        }
        if !rest.is_empty() {
            let mut others = Holding::default();
            rest.iter().for_each(|share| others += share.holding);
            self.page
                .line(row(others, format!("{}: --top shows them", counted(rest.len() as u64, "more site"))));
        }
    }

    fn paths(&mut self, share: &SiteShare) {
        if let [only] = &*share.via {
            return self.path(&share.site, &only.steps);
        }
        // One more path takes no more room than saying that there is one.
        let limit = if share.via.len() == PATHS_PER_SITE + 1 || self.options.stacks {
            share.via.len()
        } else {
            PATHS_PER_SITE
        };
        let (shown, rest) = share.via.split_at(limit.min(share.via.len()));
        let mut row = |size: Bytes, what: String| {
            self.page.line(format_args!("{DETAIL_INDENT}{:>11}  {what}", bytes(size)))
        };
        shown.iter().for_each(|via| row(via.holding.bytes, arrows(&share.site, &via.steps)));
        if !rest.is_empty() {
            row(rest.iter().map(|via| via.holding.bytes).sum(), counted(rest.len() as u64, "more path"));
        }
    }

    fn failures(&mut self, title: &str, total: u64, groups: &[FailedCalls]) {
        if groups.is_empty() {
            return;
        }
        self.page.gap();
        self.page.line(format_args!("{title}: {}", count(total)));
        for failed in groups.iter().take(self.options.top) {
            let size = failed.first_bytes.map_or("size unknown".to_owned(), bytes);
            self.page.line(format_args!("{size:>13}  {}", failed.site.description()));
            self.source_text(&failed.site);
            self.path(&failed.site, &failed.steps);
            let repeats = if failed.count > 1 {
                format!(", the first of {}", count(failed.count))
            } else {
                String::new()
            };
            let (call, error, when) =
                (failed.call, failed.error, self.reported.report.clock.moment(failed.first_seconds));
            self.page.line(format_args!("{DETAIL_INDENT}{call}: {error} at {when}{repeats}"));
            self.stack(&failed.stack);
        }
        self.page.more(DETAIL_INDENT, groups.len(), self.options.top, "more site");
    }

    fn source_text(&mut self, site: &Site) {
        if let Some(text) = &site.source_text {
            self.page.line(format_args!("{DETAIL_INDENT}│ {text}"));
        }
    }

    fn path(&mut self, site: &Site, steps: &[String]) {
        if !steps.is_empty() {
            self.page.line(format_args!("{DETAIL_INDENT}{}", arrows(site, steps)));
        }
    }

    fn stack(&mut self, lines: &[StackLine]) {
        for line in lines.iter().filter(|_| self.options.stacks) {
            let text = match line {
                StackLine::Frame(site) => {
                    format!("{} {}", if site.is_own { '*' } else { ' ' }, site.description())
                }
                StackLine::Folded(frames) => format!("  … {}", counted(*frames as u64, "folded frame")),
                StackLine::Truncated => "  … deeper than the recorder's limit".to_owned(),
            };
            self.page.line(format_args!("{DETAIL_INDENT}  {text}"));
        }
    }
}

/// `main.rs:27 → llama.rs:279 → matmul`.
fn arrows(site: &Site, steps: &[String]) -> String {
    [&[site.short_label()], steps].concat().join(" → ")
}
