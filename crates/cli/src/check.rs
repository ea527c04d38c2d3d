//! `vramtrace check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use vramtrace_analysis::OwnershipRules;
use vramtrace_analysis::check::{Allowance, Gate, Limits, PeakLimit, Status, StepLimit, Suppressions};
use vramtrace_format::Tag;
use vramtrace_render::sentences::caveats;
use vramtrace_render::{Checked, CheckedFile, document, json, text};

use crate::load::{self, Loaded, Passes, ReadOptions};
use crate::{EXIT_CHECK_FAILED, EXIT_NOT_ENOUGH_EVIDENCE, parse, progress, terminal};

#[derive(clap::Args)]
#[command(
    after_help = "With no limit, it checks for leaks. It exits with 0 if every check passes, 1 if one fails, and 3 \
if none fails but the recording is empty, incomplete or too short to judge.

Examples:
  vramtrace check run.vram --max-peak 20GiB --no-leaks
  vramtrace check run.vram --max-peak part=kv:2GiB
  vramtrace check run.vram --baseline main.vram --max-growth 64MiB
  vramtrace check run.vram --max-step-peak request:2GiB
  vramtrace check run.vram --baseline main.vram --max-step-growth 5%
  vramtrace check run.vram --no-leaks --suppressions known.txt   # lines such as: leak:src/cache.rs"
)]
pub struct Arguments {
    /// The recordings or logs to check, such as the ranks of one job, or - for standard input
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
    /// The most that one step's own blocks may take, for the steps of one name or of all. It can be given several times
    #[arg(long, value_name = "[NAME:]SIZE", value_parser = step_limit)]
    max_step_peak: Vec<StepLimit>,
    /// How much the peak of each kind of step may grow since the baseline: a size or a percentage
    #[arg(long, value_name = "AMOUNT", value_parser = allowance, requires = "baseline")]
    max_step_growth: Option<Allowance>,
    /// Known findings, one on each line: leak:PATTERN, growth:PATTERN or unexplained:*
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
    /// Print JSON, with every line
    #[arg(long)]
    json: bool,
    /// Print Markdown, as for a pull request
    #[arg(long, value_name = "FORMAT", value_parser = ["markdown"], conflicts_with = "json")]
    to: Option<String>,
    /// Leave the text of source lines out of the Markdown
    #[arg(long, requires = "to")]
    no_source: bool,
    /// Lines to show for each failure
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    #[command(flatten)]
    reading: ReadOptions,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let read = |path: &PathBuf| {
        let parsed = (|| anyhow::Ok(vramtrace_estimate::text::read(path)?.parse::<Suppressions>()?))();
        parsed.with_context(|| path.display().to_string())
    };
    let suppressions = arguments.suppressions.as_ref().map(read).transpose()?.unwrap_or_default();
    let Arguments { files, reading, max_peak, .. } = arguments;
    load::refuse_stdin_twice(files.iter().chain(&arguments.baseline))?;
    let baseline = arguments.baseline.as_ref().map(|file| reading.load_file(file)).transpose()?;
    let rules = reading.rules();
    let baseline = baseline.as_ref().map(|baseline| gate(baseline, &rules, &suppressions));
    let limits = Limits {
        peaks: max_peak,
        no_leaks: arguments.no_leaks
            || (max_peak.is_empty() && arguments.max_step_peak.is_empty() && baseline.is_none()),
        step_peaks: &arguments.max_step_peak,
        step_growth: arguments.max_step_growth,
        growth: baseline.as_ref().map(|baseline| (baseline, arguments.max_growth)),
    };
    let passes = if max_peak.iter().any(|limit| limit.tag.is_some()) { Passes::Several } else { Passes::One };
    let mut checked_files = Vec::new();
    for file in files {
        let input = reading.input(file, passes)?;
        let loaded @ Loaded { report, .. } = &reading.load(&input, &[])?;
        loaded.symbol_notes.iter().chain(caveats::notes(report)).for_each(terminal::say);
        // If the file cannot be read again, the outcome says that the lines are unknown.
        let outcomes = gate(loaded, &rules, &suppressions)
            .check(&limits, |watch| _ = input.feed(progress::of_reading(file), |item| watch.feed(item)));
        let (source, complete, clock) = (report.source, report.complete, report.clock);
        checked_files.push(CheckedFile { file, source, complete, clock, outcomes });
    }
    let checked = Checked {
        status: Status::overall(checked_files.iter().flat_map(|file| &file.outcomes)),
        files: checked_files,
        unused_suppressions: suppressions.unused().collect(),
    };
    let output = if arguments.json {
        json::pretty(&json::check(&checked))?
    } else if arguments.to.is_some() {
        document::markdown_of_check(&checked, arguments.top, !arguments.no_source)
    } else {
        text::check(&checked, arguments.top)
    };
    terminal::print(&output).context("cannot write the result")?;
    Ok(match checked.status {
        Status::Passed | Status::Suppressed => ExitCode::SUCCESS,
        Status::Undecided => EXIT_NOT_ENOUGH_EVIDENCE.into(),
        Status::Failed => EXIT_CHECK_FAILED.into(),
    })
}

fn gate<'a>(loaded: &'a Loaded, rules: &'a OwnershipRules, suppressions: &'a Suppressions) -> Gate<'a> {
    Gate { recording: &loaded.recording, report: &loaded.report, rules, suppressions }
}

fn peak_limit(text: &str) -> Result<PeakLimit, String> {
    let expected = || "expected a size, or a tag and a size, as in part=kv:2GiB".to_owned();
    let Some((tag, size)) = text.rsplit_once([':', '=']) else {
        return Ok(PeakLimit { tag: None, bytes: parse::size(text)? });
    };
    let (key, value) = tag.split_once('=').ok_or_else(expected)?;
    Ok(PeakLimit { tag: Some(Tag::new(key, value)), bytes: parse::size(size)? })
}

fn step_limit(text: &str) -> Result<StepLimit, String> {
    let (step, size) =
        text.rsplit_once([':', '=']).map_or((None, text), |(step, size)| (Some(step.to_owned()), size));
    Ok(StepLimit { step, bytes: parse::size(size)? })
}

fn allowance(text: &str) -> Result<Allowance, String> {
    let Some(number) = text.trim().strip_suffix('%') else { return parse::size(text).map(Allowance::Bytes) };
    let percent = number.trim().parse().ok().filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
    percent.map(Allowance::Percent).ok_or_else(|| "expected a size, or a percentage such as 2.5%".to_owned())
}
