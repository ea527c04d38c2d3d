//! `vramtrace report`.

mod caveats;
mod chart;
mod json;
mod page;
mod text;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use vramtrace_analysis::{OwnershipRules, Report};

use crate::{load, terminal};

const DEFAULT_TOP: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace report run.vram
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
    /// Count frames as yours if their source path, function or binary contains TEXT
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    own: Vec<String>,
    /// Do not count frames as yours if their source path, function or binary contains TEXT
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    fold: Vec<String>,
    /// A binary, a debug file or a folder of them, for names that the snapshot lacks
    #[arg(long, visible_alias = "binary", value_name = "PATH")]
    symbols: Vec<PathBuf>,
}

impl Arguments {
    /// The plain report of one file.
    #[cfg(target_os = "linux")]
    pub fn of(file: PathBuf) -> Self {
        let (own, fold, symbols) = Default::default();
        Self { files: vec![file], json: false, top: DEFAULT_TOP, stacks: false, own, fold, symbols }
    }
}

/// One file's figures, and what stands between them and line numbers.
struct Reported<'a> {
    file: &'a Path,
    report: Report,
    symbol_notes: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let rules = OwnershipRules { own: arguments.own.clone(), fold: arguments.fold.clone() };
    let mut reports = Vec::new();
    for file in &arguments.files {
        let loaded = load::load(file, &arguments.symbols)?;
        let report = Report::new(&loaded.recording, &rules);
        reports.push(Reported { file, symbol_notes: caveats::symbol_notes(&loaded, &report), report });
    }
    let output = if arguments.json {
        reports.iter().flat_map(|reported| &reported.symbol_notes).for_each(terminal::say);
        json::render(&reports)?
    } else {
        let options = text::Options { top: arguments.top, stacks: arguments.stacks };
        reports.iter().map(|reported| text::render(reported, options)).collect::<Vec<_>>().join("\n\n")
    };
    terminal::print(&output).context("cannot write the report")?;
    Ok(ExitCode::SUCCESS)
}
