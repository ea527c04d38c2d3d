//! `vramtrace diff`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use vramtrace_analysis::{Comparison, MemoryReport, Report, Side, caveats};
use vramtrace_format::{DeviceIndex, Place, Source};
use vramtrace_render::Page;
use vramtrace_text::words::{bytes, count, signed_bytes};

use crate::load::{self, ReadOptions};
use crate::parse::{self, Moment};
use crate::report::{log, state_at};
use crate::{EXIT_NOT_ENOUGH_EVIDENCE, terminal};

const VALUES_PER_KEY: usize = 3;
const SCHEMA: u32 = 1;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace diff before.vram after.vram          # their peaks, and their ends
  vramtrace diff run.vram --from 10s --to 60s    # two moments of one run
  vramtrace diff run.vram --from 'loaded#1' --to 'loaded#last'   # two marks")]
pub struct Arguments {
    /// The snapshot to compare from
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The snapshot to compare to [default: A]
    #[arg(value_name = "B")]
    after: Option<PathBuf>,
    /// The moment in A: start, peak, end, a mark, or a time such as 1.5s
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
    reading: ReadOptions,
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
    /// Both are `None` for pinned host memory.
    index: Option<DeviceIndex>,
    sub_allocator: Option<String>,
    from: String,
    to: String,
    #[serde(flatten)]
    comparison: Comparison,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let both = |moment: &Moment| [moment.clone(), moment.clone()];
    let moments = match (&arguments.from, &arguments.to, &arguments.after) {
        (None, None, _) => vec![both(&Moment::Peak), both(&Moment::End)],
        (Some(from), None, None) => vec![[from.clone(), Moment::End]],
        (Some(from), Some(to), _) => vec![[from.clone(), to.clone()]],
        (Some(moment), None, Some(_)) | (None, Some(moment), _) => vec![both(moment)],
    };
    let files = [&*arguments.before, arguments.after.as_ref().unwrap_or(&arguments.before)];
    let report = |sides: &[usize]| {
        let wanted: Vec<_> =
            moments.iter().flat_map(|pair| sides.iter().filter_map(|side| pair[*side].when())).collect();
        let loaded = load::load(files[sides[0]], &arguments.reading, &wanted)?;
        loaded.symbol_notes.iter().for_each(terminal::say);
        anyhow::Ok(loaded.report)
    };
    // A file that is still being written is read once, so that both sides see the same.
    let reports = match files[0] == files[1] {
        true => report(&[0, 1]).map(|report| [report.clone(), report])?,
        false => [report(&[0])?, report(&[1])?],
    };
    if let Some(side) = reports.iter().position(|report| memories(report).any(|memory| memory.held.is_none()))
    {
        terminal::say(format_args!(
            "{}: calls may be missing from this recording, so its holders are unknown",
            files[side].display()
        ));
        return Ok(ExitCode::from(EXIT_NOT_ENOUGH_EVIDENCE));
    }

    let comparisons = match reports.each_ref().map(|report| report.logs.is_empty()) {
        [true, true] => {
            let places: BTreeSet<_> = reports.iter().flat_map(memories).map(Subject::of).collect();
            ensure!(!places.is_empty(), "no CUDA allocation was recorded, so there is nothing to compare");
            let pairs = places.iter().flat_map(|place| moments.iter().map(move |pair| (place, pair)));
            pairs.filter_map(|(place, pair)| compare(&reports, place, pair)).collect()
        }
        [false, false] => compare_logs(&reports, &moments),
        _ => bail!("one is a log of whole GPUs and the other is not, so they do not compare"),
    };
    if comparisons.is_empty() {
        terminal::say("the memory of no GPU is known at both of those moments");
        return Ok(ExitCode::from(EXIT_NOT_ENOUGH_EVIDENCE));
    }
    let document = Document {
        schema: SCHEMA,
        source: reports[0].source.max(reports[1].source),
        complete: reports.iter().all(|report| report.complete),
        comparisons,
    };
    let output = if arguments.json {
        terminal::inert_json(&document)?
    } else {
        render(&document, files, &reports, arguments.top)
    };
    terminal::print(&output).context("cannot write the comparison")?;
    Ok(ExitCode::SUCCESS)
}

/// What is compared. Two runs may number their sub-allocators differently.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Place(Place),
    SubAllocator(String),
}

impl Subject {
    fn of(memory: &MemoryReport) -> Self {
        match memory.place {
            Place::SubAllocator(_) => Self::SubAllocator(memory.name.clone().unwrap_or_default()),
            place => Self::Place(place),
        }
    }
}

fn memories(report: &Report) -> impl Iterator<Item = &MemoryReport> {
    report.memories().filter(|memory| memory.has_had_blocks())
}

/// `None` if what it held at one of the moments is unknown.
fn compare(reports: &[Report; 2], subject: &Subject, moments: &[Moment; 2]) -> Option<Compared> {
    let [before, after] = [0, 1].map(|side| {
        let memory = memories(&reports[side]).find(|memory| Subject::of(memory) == *subject)?;
        Some(
            state_at(memory.held.as_ref()?, &moments[side], reports[side].duration_seconds)
                .map(|state| (memory, state)),
        )
    });
    let [before, after] = [before, after].map(|found| found.map_or(Some(None), |known| known.map(Some)));
    let [before, after] = [before?, after?];
    let [before, after] = [&before, &after].map(|found| {
        found.as_ref().map_or(Side::default(), |(memory, state)| Side {
            holders: &state.sites,
            tags: &state.tags,
            all_sites: &memory.allocating_sites,
        })
    });
    let [from, to] = moments.each_ref().map(Moment::to_string);
    let (index, sub_allocator) = match subject {
        Subject::Place(Place::Device(index)) => (Some(*index), None),
        Subject::Place(_) => (None, None),
        Subject::SubAllocator(name) => (None, Some(name.clone())),
    };
    Some(Compared { index, sub_allocator, from, to, comparison: Comparison::new(before, after) })
}

fn compare_logs([before, after]: &[Report; 2], moments: &[[Moment; 2]]) -> Vec<Compared> {
    let pairs = after.logs.iter().flat_map(|gpu| moments.iter().map(move |pair| (gpu, pair)));
    pairs
        .filter_map(|(gpu, [from, to])| {
            let comparison = Comparison::of_totals(
                log::level_at(before.log_like(gpu, after)?, from)?,
                log::level_at(gpu, to)?,
            );
            Some(Compared {
                index: Some(gpu.device.index),
                sub_allocator: None,
                from: from.to_string(),
                to: to.to_string(),
                comparison,
            })
        })
        .collect()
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
        report.notes.iter().for_each(|note| page.paragraph(format_args!("{}: {note}", file.display())));
    }
    for Compared { index, sub_allocator, from, to, comparison } in &document.comparisons {
        let place = match (index, sub_allocator) {
            (Some(index), _) => format!("GPU {}", index.0),
            (_, Some(name)) => format!("Sub-allocator {name}"),
            _ => "Pinned host memory".to_owned(),
        };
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
        page.more(&" ".repeat(16), comparison.sites.len(), top, "more site");
        if comparison.sites.is_empty() && reports[0].logs.is_empty() {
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
    page.into_text()
}
