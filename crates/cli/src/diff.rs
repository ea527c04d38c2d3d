//! `vramtrace diff`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use vramtrace_analysis::words::{bytes, count, counted, seconds, signed_bytes};
use vramtrace_analysis::{Comparison, MemoryReport, Report, Side};
use vramtrace_format::{DeviceIndex, Place, Source};

use crate::load::{self, SiteOptions};
use crate::page::Page;
use crate::parse::{self, Moment};
use crate::report::{caveats, state_at};
use crate::terminal;

const SCHEMA: u32 = 1;
const EXIT_NOT_ENOUGH_EVIDENCE: u8 = 3;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace diff before.vram after.vram          # their peaks, and their ends
  vramtrace diff run.vram --from 10s --to 60s    # two moments of one run")]
pub struct Arguments {
    /// The snapshot to compare from
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The snapshot to compare to [default: A]
    #[arg(value_name = "B")]
    after: Option<PathBuf>,
    /// The moment in A: start, peak, end, or a time such as 1.5s
    #[arg(long, value_name = "MOMENT", value_parser = parse::moment, required_unless_present = "after")]
    from: Option<Moment>,
    /// The moment in B [default: the same as in A, or the end if there is one file]
    #[arg(long, value_name = "MOMENT", value_parser = parse::moment)]
    to: Option<Moment>,
    /// Print JSON, with every site
    #[arg(long)]
    json: bool,
    /// Sites to show in each list
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    #[command(flatten)]
    sites: SiteOptions,
}

#[derive(Serialize)]
struct Document {
    schema: u32,
    source: Source,
    complete: bool,
    comparisons: Vec<Compared>,
}

#[derive(Serialize)]
struct Compared {
    /// `None` for pinned host memory.
    index: Option<DeviceIndex>,
    from: String,
    to: String,
    #[serde(flatten)]
    comparison: Comparison,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let moments = match (arguments.from, arguments.to, &arguments.after) {
        (None, None, _) => vec![[Moment::Peak; 2], [Moment::End; 2]],
        (Some(from), None, None) => vec![[from, Moment::End]],
        (Some(from), Some(to), _) => vec![[from, to]],
        (Some(both), None, Some(_)) | (None, Some(both), _) => vec![[both; 2]],
    };
    let files = [&*arguments.before, arguments.after.as_ref().unwrap_or(&arguments.before)];
    let report = |side: usize| {
        let times: Vec<_> = moments.iter().filter_map(|pair| pair[side].time()).collect();
        let loaded = load::load(files[side], &arguments.sites.symbols, &times)?;
        let report = Report::new(&loaded.recording, &arguments.sites.rules());
        caveats::symbol_notes(&loaded, &report).iter().for_each(terminal::say);
        anyhow::Ok(report)
    };
    let reports = [report(0)?, report(1)?];
    if let Some(side) = reports.iter().position(|report| memories(report).any(|memory| memory.held.is_none()))
    {
        terminal::say(format_args!(
            "{}: calls may be missing from this recording, so its holders are unknown",
            files[side].display()
        ));
        return Ok(ExitCode::from(EXIT_NOT_ENOUGH_EVIDENCE));
    }

    let places: BTreeSet<_> = reports.iter().flat_map(memories).map(|memory| memory.place).collect();
    ensure!(!places.is_empty(), "no CUDA allocation was recorded, so there is nothing to compare");
    let document = Document {
        schema: SCHEMA,
        source: reports[0].source.max(reports[1].source),
        complete: reports.iter().all(|report| report.complete),
        comparisons: places
            .into_iter()
            .flat_map(|place| moments.iter().map(move |pair| (place, *pair)))
            .map(|(place, pair)| compare(&reports, place, pair))
            .collect(),
    };
    let output = if arguments.json {
        terminal::inert_json(&document)?
    } else {
        render(&document, files, &reports, arguments.top)
    };
    terminal::print(&output).context("cannot write the comparison")?;
    Ok(ExitCode::SUCCESS)
}

fn memories(report: &Report) -> impl Iterator<Item = &MemoryReport> {
    report.devices.iter().chain(&report.pinned_host).filter(|memory| memory.allocations > 0)
}

fn compare(reports: &[Report; 2], place: Place, moments: [Moment; 2]) -> Compared {
    let [before, after] = [0, 1].map(|side| {
        let memory = memories(&reports[side]).find(|memory| memory.place == place)?;
        Some((memory, state_at(memory.held.as_ref()?, moments[side], reports[side].duration_seconds)?))
    });
    let [before, after] = [&before, &after].map(|found| {
        found.as_ref().map_or(Side::default(), |(memory, state)| Side {
            holders: &state.sites,
            all_sites: &memory.allocating_sites,
        })
    });
    let [from, to] = moments.map(|moment| match moment {
        Moment::Peak => "peak".to_owned(),
        Moment::End => "end".to_owned(),
        Moment::Time(time) => seconds(time.as_seconds()),
    });
    let index = if let Place::Device(index) = place { Some(index) } else { None };
    Compared { index, from, to, comparison: Comparison::new(before, after) }
}

fn render(document: &Document, files: [&Path; 2], reports: &[Report; 2], top: usize) -> String {
    let mut page = Page::default();
    page.line(format_args!("{} → {}", files[0].display(), files[1].display()));
    if document.source == Source::Simulator {
        page.paragraph(caveats::SIMULATED);
    }
    for (file, report) in files.iter().zip(reports).take(if files[0] == files[1] { 1 } else { 2 }) {
        report.flaws.iter().for_each(|flaw| {
            page.paragraph(format_args!("INCOMPLETE: {}: {}", file.display(), caveats::flaw(flaw, report)))
        });
    }
    for Compared { index, from, to, comparison } in &document.comparisons {
        let place = index.map_or("Pinned host memory".to_owned(), |index| format!("GPU {}", index.0));
        let (before, after) = (bytes(comparison.before_bytes), bytes(comparison.after_bytes));
        page.gap();
        page.line(format_args!(
            "{place}, {from} → {to}: {before} → {after} ({})",
            signed_bytes(comparison.change_bytes)
        ));
        for change in comparison.sites.iter().take(top) {
            let moved = change.moved_from_line.map_or(String::new(), |line| format!(" (was line {line})"));
            let [before, after] = [change.before, change.after]
                .map(|held| format!("{} in {}", bytes(held.bytes), count(held.count)));
            page.line(format_args!(
                "{:>14}  {}{moved}  ({before} → {after})",
                signed_bytes(change.change_bytes),
                change.site.label()
            ));
            change.site.source_text.iter().for_each(|text| page.line(format_args!("{:16}│ {text}", "")));
        }
        match comparison.sites.len().checked_sub(top).filter(|more| *more > 0) {
            Some(more) => {
                page.line(format_args!("{:16}{}: --top shows them", "", counted(more as u64, "more site")))
            }
            None if comparison.sites.is_empty() => page.line("  No site differs."),
            None => {}
        }
    }
    page.into_text()
}
