//! The report for people.

use vramtrace_analysis::job::SharedGpu;
use vramtrace_analysis::{
    FailedCalls, HeapName, HeapReport, Held, Moment, Owner, Site, SiteShare, StackLine, UnknownSizes, When,
};
use vramtrace_format::{Bytes, Holding};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted, percent};

use super::{Options, accounts, annotations, chart, estimate, job, log, savings};
use crate::sentences::phrases::arrows;
use crate::sentences::{self, caveats, moments, phrases};
use crate::{Label, Page, Reported};

const PATHS_PER_SITE: usize = 3;
const DETAIL_INDENT: &str = "               ";

/// Several files begin with what they show together.
pub fn report(files: &[Reported<'_>], job_gpus: &[SharedGpu], options: Options<'_>) -> String {
    let each = files.iter().map(|reported| of_file(reported, options));
    job::render(files, job_gpus).into_iter().chain(each).collect::<Vec<_>>().join("\n\n")
}

fn of_file(reported: &Reported<'_>, options: Options<'_>) -> String {
    let (mut writer, report) = (Writer { page: Page::default(), options, reported }, &reported.report);
    writer.heading();
    writer.findings();
    report.tensors().chain(&report.devices).for_each(|memory| writer.heap(memory));
    reported
        .estimates
        .iter()
        .for_each(|against| estimate::comparison(&mut writer.page, against, options.top));
    let others = report.programs_sub_allocators().chain(&report.pinned_host).chain(&report.imported);
    others.for_each(|memory| writer.heap(memory));
    report.logs.iter().for_each(|gpu| log::section(&mut writer.page, gpu, report, options));
    annotations::marks(&mut writer.page, &report.marks, report.clock, options.top);
    accounts::objects(&mut writer.page, report);
    if report.devices.is_empty() && report.pinned_host.is_none() && !report.is_log() {
        writer.page.gap();
        writer.page.line("No CUDA allocation was recorded.");
    }
    writer.page.into_text()
}

fn title(memory: &HeapReport) -> String {
    let heading = phrases::heading(&memory.heap.name);
    match (&memory.heap.name, &memory.card) {
        (_, Some(card)) => phrases::card(card),
        (HeapName::PinnedHost, _) => format!("{heading} (not VRAM)"),
        (HeapName::Imported, _) => format!("{heading} (other processes own it)"),
        (HeapName::Tensors(..), _) => format!("{heading}: inside the GPU's slabs, and not counted again"),
        (HeapName::SubAllocator(_), _) => {
            let slabs = memory
                .capacity_bytes
                .map_or("slabs of unknown size".to_owned(), |size| format!("{} of slabs", bytes(size)));
            let gpu = memory.heap.device.map_or(String::new(), |gpu| format!(" on GPU {}", gpu.0));
            format!("{heading}: inside {slabs}{gpu}, and not counted again")
        }
        (HeapName::Gpu(_) | HeapName::UnknownDevice, None) => heading,
    }
}

struct Writer<'a> {
    page: Page,
    options: Options<'a>,
    reported: &'a Reported<'a>,
}

impl Writer<'_> {
    fn heading(&mut self) {
        let Reported { file, report, symbol_notes, .. } = self.reported;
        self.page.line(format_args!("{}: {}", file.display(), phrases::title(report)));
        self.page.caveats(report);
        caveats::rolled_off(report)
            .iter()
            .chain(&caveats::unknown_python(report))
            .for_each(|note| self.page.paragraph(note));
        if let Some(FailedCalls { error, site, steps, .. }) = &report.init_failure {
            self.page.paragraph(format_args!("cuInit failed with {error} at {}.", arrows(site, steps)));
        }
        symbol_notes.iter().for_each(|note| self.page.paragraph(note));
    }

    fn findings(&mut self) {
        let (findings, clock) = (&self.reported.report.findings, self.reported.report.clock);
        for (number, finding) in findings.iter().enumerate().take(self.options.top.max(1)) {
            let wording = sentences::finding(finding, clock);
            self.page.gap();
            self.page.hanging(&format!("{:>2}. ", number + 1), wording.text);
            if let Some(text) = finding.site().and_then(|site| site.source_text.as_ref()) {
                self.page.line(format_args!("    │ {text}"));
            }
            let next_step = wording.next_step.map(|step| format!("Next: {step}"));
            wording
                .details
                .into_iter()
                .chain(next_step)
                .for_each(|sentence| self.page.hanging("    ", sentence));
        }
        self.page.gap();
        self.page.more("    ", findings.len(), self.options.top.max(1), "more finding");
    }

    fn heap(&mut self, memory: &HeapReport) {
        self.page.gap();
        self.page.line(title(memory));
        if memory.heap.owner == Owner::Program && memory.unmatched_calls > 0 {
            self.page.hanging("  ", format_args!(
                "In {}, the program freed a block that was not live, or allocated one that already was, so these figures may be wrong.",
                counted(memory.unmatched_calls, "call")
            ));
        }
        if memory.has_had_blocks() {
            self.table(memory);
        }
        if let Some(since) = memory.since_joining.filter(|_| memory.frees_of_earlier_blocks > 0) {
            let size = since.freed_earlier.map_or(String::new(), |freed| format!(", of {}", bytes(freed)));
            let rise = since.peak_rise.map_or(String::new(), |rise| {
                format!(" With those counted in, the peak was {} above the start.", bytes(rise))
            });
            let blocks = counted(memory.frees_of_earlier_blocks, "earlier block");
            self.page.hanging("  ", format_args!("The program also freed {blocks}{size}.{rise}"));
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
        let probes = memory.probes.iter().map(|probe| probe.count).fold(0, u64::saturating_add);
        self.failures(
            "Probes for a kind of handle that the program then did without",
            probes,
            &memory.probes,
        );
        self.failures("Failed frees", memory.failed_frees, &memory.free_failures);
        for shortage in &memory.out_of_memory {
            let outcome =
                if shortage.recovered { "the program recovered" } else { "the program did not recover" };
            let when = format!(", at {} ({outcome})", memory.clock.moment(shortage.seconds));
            self.sites("Live when memory ran out", shortage.live_bytes, &when, &shortage.holders, None);
            if memory.heap.owner == Owner::Driver {
                accounts::ledger(
                    &mut self.page,
                    "Ledger when memory ran out",
                    shortage.ledger.as_ref(),
                    memory.clock,
                );
            }
        }
        if let Some(unknown) = &memory.unknown_sizes {
            return self.blocks_of_unknown_size(memory, unknown);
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

    fn table(&mut self, memory: &HeapReport) {
        let held = memory.held.as_ref();
        let if_sized = |size| memory.unknown_sizes.is_none().then_some(size);
        let sizes = [
            held.map(|held| held.live.bytes),
            held.map(|held| held.peak.bytes),
            if_sized(memory.allocated_bytes),
            if_sized(memory.freed_bytes).filter(|_| memory.has_all_frees),
        ];
        let blocks = [
            memory.live_blocks(),
            held.map(|held| held.peak.count),
            Some(memory.allocations),
            memory.has_all_frees.then_some(memory.frees),
        ];
        let rows = [
            ("", ["Current", "At the peak", "Total allocated", "Total freed"].map(str::to_owned)),
            ("Memory", sizes.map(phrases::bytes_or_unknown)),
            ("Blocks", blocks.map(|blocks| blocks.map_or("unknown".to_owned(), count))),
        ];
        self.page.gap();
        for (label, [current, peak, allocated, freed]) in rows {
            self.page.line(format_args!("  {label:<8}{current:>14}{peak:>14}{allocated:>18}{freed:>14}"));
        }
        if let Some(bounds) = held.and_then(|held| held.peak_bounds) {
            self.page.hanging("  ", phrases::overlap(bounds));
        }
        if memory.earlier_blocks > 0 {
            self.page.line("  The two totals leave out the blocks from before the trace.");
        }
    }

    fn blocks_of_unknown_size(&mut self, memory: &HeapReport, unknown: &UnknownSizes) {
        let blocks = counted(unknown.blocks, "block");
        self.page.hanging(
            "  ",
            format_args!("The driver did not tell the size of {blocks}, so the totals in bytes are unknown."),
        );
        let (title, shares) = match memory.live_sites() {
            Some(live) => ("Live at the end", live),
            None => ("Allocated while recording, freed or not", &*memory.allocating_sites),
        };
        self.page.gap();
        self.page.line(format_args!("{title}:{}", if shares.is_empty() { " nothing" } else { "" }));
        for share in shares.iter().take(self.options.top) {
            let (size, blocks) =
                (phrases::bytes_or_unknown(memory.bytes_of(share)), counted(share.holding.count, "block"));
            self.page.line(format_args!("{size:>13}  {}  ({blocks})", share.site.description()));
            self.source_text(&share.site);
            self.stack(&share.stack);
        }
        self.page.more(DETAIL_INDENT, shares.len(), self.options.top, "more site");
    }

    fn holders(&mut self, memory: &HeapReport, held: &Held) {
        let (report, verdicts) = (&self.reported.report, Some(held));
        if held.open_slabs.at_peak.0 > 0 {
            self.page.gap();
            self.page.hanging("  ", format_args!(
                "{} of the peak is slabs. Each is listed under the line that made its cache grow. For who uses that memory, see the tensors above.",
                bytes(held.open_slabs.at_peak)
            ));
        }
        if let Some(managed) = &held.managed {
            self.page.gap();
            self.page.hanging("  ", format_args!(
                "These figures include managed memory, which need not be on the card: {} at the peak, and {} at the end. The other blocks peaked at {}.",
                bytes(managed.at_peak_bytes),
                bytes(managed.live_bytes),
                bytes(managed.peak_of_the_rest)
            ));
        }
        self.sites(
            "Peak",
            held.peak.bytes,
            &format!(" at {}", memory.clock.moment(held.peak_seconds)),
            &held.peak_sites,
            verdicts,
        );
        // The tensors' own savings say it all.
        let is_worth_a_word =
            report.leading(memory).place() == memory.place() && memory.heap.gpu_or_tensors().is_some();
        if let Some(found) = held.savings.as_ref().filter(|found| is_worth_a_word || found.first().is_some())
        {
            savings::section(&mut self.page, held.peak.bytes, found, self.options.top);
        }
        if let Some(at @ Moment::At(asked)) = self.options.at
            && let Some(state) = held.at(at)
        {
            let when = memory.clock.moment(state.seconds);
            let title = match asked {
                When::Time { .. } => format!("Live at {when}"),
                When::Mark(..) => format!("Live at {} ({when})", moments::name(at, memory.clock)),
            };
            self.sites(&title, state.live_bytes, "", state.sites, verdicts);
            annotations::tag_shares(&mut self.page, state.tags, self.options.top);
            if memory.heap.has_ledger() {
                accounts::ledger(
                    &mut self.page,
                    &format!("Ledger nearest to {when}"),
                    state.ledger,
                    memory.clock,
                );
            }
        }
        self.sites("Live at the end", held.live.bytes, "", &held.live_sites, verdicts);
        annotations::tags(&mut self.page, &held.tags, self.options.top);
        annotations::steps(&mut self.page, &held.steps, report.clock, self.options.top);
        accounts::ledgers(&mut self.page, report, memory, held);
    }

    fn sites(
        &mut self,
        title: &str,
        total: Bytes,
        when: &str,
        shares: &[SiteShare],
        verdicts: Option<&Held>,
    ) {
        self.page.gap();
        if shares.is_empty() {
            return self.page.line(format_args!("{title}: nothing"));
        }
        self.page.line(format_args!("{title}: {}{when}", phrases::exactly(total)));
        let row = |holding: Holding, what: String| {
            let percent = percent(holding.bytes, total);
            format!("{:>13}  {what}  ({percent}, {})", bytes(holding.bytes), counted(holding.count, "block"))
        };
        let (shown, rest) = shares.split_at(self.options.top.min(shares.len()));
        for share in shown {
            let verdict = verdicts.and_then(|held| match held.open_slabs.sites.contains(&share.site.key()) {
                true => Some("slabs".into()),
                false => held.verdicts.of(&share.site).map(|verdict| verdict.label()),
            });
            let verdict = verdict.map_or(String::new(), |verdict| format!("  {verdict}"));
            let managed = verdicts
                .and_then(|held| held.managed.as_ref())
                .filter(|managed| managed.sites.contains(&share.site.key()));
            let kind = managed.map_or("", |_| "  managed");
            self.page.line(row(share.holding, share.site.description()) + kind + &verdict);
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
