//! `vramtrace report`.

mod accounts;
mod chart;
mod job;
mod json;
mod labels;
pub mod log;
mod text;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use vramtrace_analysis::against::Against;
use vramtrace_analysis::job::shared_gpus;
use vramtrace_analysis::walk::{Span, Walk};
use vramtrace_analysis::{Held, MomentReport, Report};
use vramtrace_estimate::Expectation;
use vramtrace_format::Nanos;

use crate::load::{self, ReadOptions};
use crate::parse::{self, Moment};
use crate::{estimate, terminal};

const DEFAULT_TOP: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace report run.vram
  vramtrace report run.vram --at 90s                    # holders and ledger at that time
  vramtrace report run.vram --own candle-transformers   # sites inside the model's code
  vramtrace report run.vram --fold gpu_helpers.rs       # sites above your own wrapper
  vramtrace report run.vram --symbols ./server.debug
  vramtrace report rank*.pickle                         # PyTorch's, as one job
  vramtrace report gpu.csv --columns timestamp,memory.used")]
pub struct Arguments {
    /// Snapshots, PyTorch snapshots or logs of nvidia-smi. Several that overlap in time are one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON, with every site
    #[arg(long)]
    json: bool,
    /// Sites to show in each list
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP)]
    top: usize,
    /// Show the largest stack of each site
    #[arg(long, conflicts_with = "json")]
    stacks: bool,
    /// Also show the holders and the ledger at a moment: peak, end, a mark, or a time such as 1.5s
    #[arg(long, value_name = "MOMENT", value_parser = parse::moment)]
    at: Option<Moment>,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Arguments {
    /// The plain report of one file.
    #[cfg(target_os = "linux")]
    pub fn of(file: PathBuf) -> Self {
        Self {
            files: vec![file],
            json: false,
            top: DEFAULT_TOP,
            stacks: false,
            at: None,
            reading: ReadOptions::default(),
        }
    }
}

/// One file's figures, and what stands between them and line numbers.
struct Reported<'a> {
    file: &'a Path,
    report: Report,
    /// `None` unless it is part of a job.
    offset: Option<Nanos>,
    symbol_notes: Vec<String>,
    /// The program's own, beside each GPU's peak.
    estimates: Vec<Against>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let moment = arguments.at.as_ref().and_then(Moment::when);
    let all = load::load_job(&arguments.files, &arguments.reading, moment.as_ref())?;
    let ranks: Vec<_> = all
        .iter()
        .enumerate()
        .filter(|(_, (_, offset))| offset.is_some())
        .map(|(rank, (loaded, _))| (rank, &loaded.report))
        .collect();
    let walk = |rank: usize| {
        load::open(&arguments.files[rank], &arguments.reading)
            .map(|items| Walk::new(&all[rank].0.recording, items, Span::WHOLE))
    };
    let job_gpus = shared_gpus(&ranks, walk).context("cannot read the job's files a second time")?;
    let mut reports = Vec::new();
    for (file, (loaded, offset)) in arguments.files.iter().zip(all) {
        let own = Expectation::of_program(&loaded.recording.summary.estimates);
        let estimates = own.map_or(Vec::new(), |own| estimate::compare(&loaded, &arguments.reading, &own));
        reports.push(Reported {
            file,
            report: loaded.report,
            offset,
            symbol_notes: loaded.symbol_notes,
            estimates,
        });
    }
    let output = if arguments.json {
        reports.iter().flat_map(|reported| &reported.symbol_notes).for_each(terminal::say);
        json::render(&reports, &job_gpus, arguments.at.as_ref())?
    } else {
        let options =
            text::Options { top: arguments.top, stacks: arguments.stacks, at: arguments.at.as_ref() };
        job::render(&reports, &job_gpus)
            .into_iter()
            .chain(reports.iter().map(|reported| text::render(reported, options)))
            .collect::<Vec<_>>()
            .join("\n\n")
    };
    terminal::print(&output).context("cannot write the report")?;
    Ok(ExitCode::SUCCESS)
}

/// The holders and the ledger at a moment. A time or mark must be one that the file was loaded with.
pub fn state_at(held: &Held, moment: &Moment, duration_seconds: f64) -> Option<MomentReport> {
    let (seconds, holding, sites, tags, ledger) = match moment {
        Moment::Peak => (held.peak_seconds, held.peak, &held.peak_sites, &held.peak_tags, &held.peak_ledger),
        Moment::End => (duration_seconds, held.live, &held.live_sites, &held.live_tags, &held.end_ledger),
        Moment::At(when) => {
            return held.moments.iter().find(|(found, _)| found == when).map(|(_, state)| state.clone());
        }
    };
    Some(MomentReport {
        seconds,
        live_bytes: holding.bytes,
        sites: sites.clone(),
        tags: tags.clone(),
        ledger: ledger.clone(),
    })
}
