//! `vramtrace report`.

mod accounts;
mod chart;
mod json;
mod labels;
pub mod log;
mod text;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use vramtrace_analysis::against::Against;
use vramtrace_analysis::{Held, MomentReport, Report};
use vramtrace_estimate::Expectation;

use crate::load::{self, SiteOptions};
use crate::parse::{self, Moment};
use crate::{estimate, terminal};

const DEFAULT_TOP: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace report run.vram
  vramtrace report run.vram --at 90s                    # holders and ledger at that time
  vramtrace report run.vram --own candle-transformers   # sites inside the model's code
  vramtrace report run.vram --fold gpu_helpers.rs       # sites above your own wrapper
  vramtrace report run.vram --symbols ./server.debug")]
pub struct Arguments {
    /// Snapshots to read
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
    sites: SiteOptions,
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
            sites: SiteOptions::default(),
        }
    }
}

/// One file's figures, and what stands between them and line numbers.
struct Reported<'a> {
    file: &'a Path,
    report: Report,
    symbol_notes: Vec<String>,
    /// The program's own, beside each GPU's peak.
    estimates: Vec<Against>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut reports = Vec::new();
    for file in &arguments.files {
        let moment = arguments.at.as_ref().and_then(Moment::when);
        let loaded = load::load(file, &arguments.sites, moment.as_slice())?;
        let own = Expectation::of_program(&loaded.recording.summary.estimates);
        let estimates = own.map_or(Vec::new(), |own| estimate::compare(&loaded, &arguments.sites, &own));
        reports.push(Reported { file, report: loaded.report, symbol_notes: loaded.symbol_notes, estimates });
    }
    let output = if arguments.json {
        reports.iter().flat_map(|reported| &reported.symbol_notes).for_each(terminal::say);
        json::render(&reports, arguments.at.as_ref())?
    } else {
        let options =
            text::Options { top: arguments.top, stacks: arguments.stacks, at: arguments.at.as_ref() };
        reports.iter().map(|reported| text::render(reported, options)).collect::<Vec<_>>().join("\n\n")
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
