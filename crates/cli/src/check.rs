//! `vramtrace check`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;
use vramtrace_analysis::check::{Allowance, Gate, Outcome, PeakLimit, Status, Suppressions};
use vramtrace_analysis::{OwnershipRules, caveats};
use vramtrace_format::{Source, Tag};
use vramtrace_render::Page;
use vramtrace_text::words::bytes;

use crate::load::{self, Loaded, ReadOptions};
use crate::{EXIT_CHECK_FAILED, EXIT_NOT_ENOUGH_EVIDENCE, parse, terminal};

const SCHEMA: u32 = 1;
const LINE_INDENT: &str = "            ";

#[derive(clap::Args)]
#[command(
    after_help = "With no limit, it checks for leaks. It exits with 0 if every check passes, 1 if one fails, and 3 \
if none fails but the recording is empty, incomplete or too short to judge.

Examples:
  vramtrace check run.vram --max-peak 20GiB --no-leaks
  vramtrace check run.vram --max-peak part=kv:2GiB
  vramtrace check run.vram --baseline main.vram --max-growth 64MiB
  vramtrace check run.vram --no-leaks --suppressions known.txt   # lines such as: leak:src/cache.rs"
)]
pub struct Arguments {
    /// The snapshots or logs to check, such as the ranks of one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The most that may be requested on each GPU, or with one tag. It can be given several times
    #[arg(long, value_name = "[KEY=VALUE:]SIZE", value_parser = peak_limit)]
    max_peak: Vec<PeakLimit>,
    /// Fail if anything leaks
    #[arg(long)]
    no_leaks: bool,
    /// Fail if the peak has grown since this recording
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How much it may grow: a size or a percentage
    #[arg(long, value_name = "AMOUNT", value_parser = allowance, default_value = "1%", requires = "baseline")]
    max_growth: Allowance,
    /// Known findings, one on each line: leak:PATTERN, growth:PATTERN or unexplained:*
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
    /// Print JSON, with every line
    #[arg(long)]
    json: bool,
    /// Lines to show for each failure
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    #[command(flatten)]
    reading: ReadOptions,
}

#[derive(Serialize)]
struct Document {
    schema: u32,
    status: Status,
    recordings: Vec<Checked>,
    unused_suppressions: Vec<String>,
}

#[derive(Serialize)]
struct Checked {
    file: String,
    source: Source,
    complete: bool,
    checks: Vec<Outcome>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let read = |path: &PathBuf| {
        let parsed = (|| anyhow::Ok(vramtrace_estimate::text::read(path)?.parse::<Suppressions>()?))();
        parsed.with_context(|| path.display().to_string())
    };
    let suppressions = arguments.suppressions.as_ref().map(read).transpose()?.unwrap_or_default();
    let baseline =
        arguments.baseline.as_ref().map(|file| load::load(file, &arguments.reading, &[])).transpose()?;
    let rules = arguments.reading.rules();
    let baseline = baseline.as_ref().map(|baseline| gate(baseline, &rules, &suppressions));
    let mut recordings = Vec::new();
    for file in &arguments.files {
        let loaded = load::load(file, &arguments.reading, &[])?;
        loaded.symbol_notes.iter().chain(&loaded.report.notes).for_each(terminal::say);
        recordings.push(Checked {
            file: file.display().to_string(),
            source: loaded.report.source,
            complete: loaded.report.complete,
            checks: outcomes(arguments, file, &gate(&loaded, &rules, &suppressions), baseline.as_ref()),
        });
    }
    let statuses = recordings.iter().flat_map(|checked| &checked.checks).map(|outcome| outcome.status);
    let document = Document {
        schema: SCHEMA,
        status: statuses.max().unwrap_or(Status::Undecided),
        unused_suppressions: suppressions
            .unused()
            .map(|(line, text)| format!("line {line}, {text}"))
            .collect(),
        recordings,
    };
    let output =
        if arguments.json { terminal::inert_json(&document)? } else { render(&document, arguments.top) };
    terminal::print(&output).context("cannot write the result")?;
    Ok(match document.status {
        Status::Passed | Status::Suppressed => ExitCode::SUCCESS,
        Status::Undecided => EXIT_NOT_ENOUGH_EVIDENCE.into(),
        Status::Failed => EXIT_CHECK_FAILED.into(),
    })
}

fn gate<'a>(loaded: &'a Loaded, rules: &'a OwnershipRules, suppressions: &'a Suppressions) -> Gate<'a> {
    Gate { recording: &loaded.recording, report: &loaded.report, rules, suppressions }
}

/// The worst first.
fn outcomes(
    arguments: &Arguments,
    file: &Path,
    gate: &Gate<'_>,
    baseline: Option<&Gate<'_>>,
) -> Vec<Outcome> {
    let mut outcomes = gate.evidence();
    for limit in &arguments.max_peak {
        // If the file cannot be read again, the outcome says that the lines are unknown.
        outcomes.extend(
            gate.peak(limit, |watch| _ = load::feed(file, &arguments.reading, |item| watch.feed(item))),
        );
    }
    if arguments.no_leaks || (arguments.max_peak.is_empty() && baseline.is_none()) {
        outcomes.extend(gate.leaks());
    }
    outcomes.extend(baseline.iter().flat_map(|baseline| gate.growth(baseline, arguments.max_growth)));
    outcomes.sort_by_key(|outcome| std::cmp::Reverse(outcome.status));
    outcomes
}

fn render(document: &Document, top: usize) -> String {
    let mut page = Page::default();
    for checked in &document.recordings {
        page.line(&checked.file);
        if checked.source == Source::Simulator {
            page.paragraph(caveats::SIMULATED);
        }
        page.gap();
        for outcome in &checked.checks {
            page.hanging(&format!("{:<12}", word(outcome.status)), &outcome.text);
            for line in outcome.lines.iter().take(top).filter(|_| outcome.status != Status::Suppressed) {
                page.line(format_args!(
                    "{LINE_INDENT}{:>11}  {}",
                    line.bytes.map_or(String::new(), bytes),
                    line.site.description()
                ));
                line.site
                    .source_text
                    .iter()
                    .for_each(|text| page.line(format_args!("{LINE_INDENT}{:13}│ {text}", "")));
            }
            page.more(LINE_INDENT, outcome.lines.len(), top, "more line");
        }
        page.gap();
    }
    document
        .unused_suppressions
        .iter()
        .for_each(|rule| page.line(format_args!("A suppression matched nothing: {rule}")));
    page.line(format_args!("Result: {}", word(document.status)));
    page.into_text()
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Suppressed => "suppressed",
        Status::Passed => "passed",
        Status::Undecided => "UNDECIDED",
        Status::Failed => "FAILED",
    }
}

fn peak_limit(text: &str) -> Result<PeakLimit, String> {
    let expected = || "expected a size, or a tag and a size, as in part=kv:2GiB".to_owned();
    let Some((tag, size)) = text.rsplit_once([':', '=']) else {
        return Ok(PeakLimit { tag: None, bytes: parse::size(text)? });
    };
    let (key, value) = tag.split_once('=').ok_or_else(expected)?;
    Ok(PeakLimit { tag: Some(Tag::new(key, value)), bytes: parse::size(size)? })
}

fn allowance(text: &str) -> Result<Allowance, String> {
    let Some(number) = text.trim().strip_suffix('%') else { return parse::size(text).map(Allowance::Bytes) };
    let percent = number.trim().parse().ok().filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
    percent.map(Allowance::Percent).ok_or_else(|| "expected a size, or a percentage such as 2.5%".to_owned())
}
