//! `vramtrace view`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use vramtrace_viewer::{Options, Tab, Theme, ViewError};

use crate::estimate;
use crate::load::{self, ReadOptions};
use crate::workload::WorkloadOptions;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace view run.vram
  vramtrace view rank*.pickle
  vramtrace view new.vram --baseline old.vram
  vramtrace view run.vram --estimate config.json --tokens 512
  vramtrace view run.vram --screenshot run.png   # needs no display")]
#[command(mut_group("workload", |group| group.requires("estimate")))]
pub struct Arguments {
    /// A recording, which may still be growing, a PyTorch snapshot or a log. Several are one job
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// An earlier recording to compare with
    #[arg(long, value_name = "FILE", requires = "files")]
    baseline: Option<PathBuf>,
    /// Compare the peak with this estimate: a model or your own, as for `vramtrace estimate`
    #[arg(long, value_name = "MODEL")]
    estimate: Option<PathBuf>,
    /// Save the opening view as a PNG, and exit
    #[arg(long, value_name = "OUT.png", requires = "files")]
    screenshot: Option<PathBuf>,
    /// The size of that picture
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = picture_size, default_value = "1280x720", requires = "screenshot")]
    size: [usize; 2],
    /// [default: as last time, or the system's]
    #[arg(long, value_enum)]
    theme: Option<ThemeName>,
    /// The lower panel to open on
    #[arg(long, value_enum)]
    panel: Option<Panel>,
    #[command(flatten)]
    reading: ReadOptions,
    #[command(flatten)]
    workload: WorkloadOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ThemeName {
    Light,
    Dark,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Panel {
    FlameGraph,
    CallTree,
    Leaks,
    Ledger,
    Allocations,
    Compare,
    Estimate,
    Savings,
    Addresses,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    load::check_symbol_paths(&arguments.reading.symbols)?;
    let estimated = arguments
        .estimate
        .map(|model| estimate::of_argument(&model, &arguments.workload, None))
        .transpose()?;
    let options = Options {
        estimate: estimated.map(|estimated| estimated.expectation),
        files: arguments.files,
        skips_preview: false,
        logs: arguments.reading.of_logs(),
        baseline: arguments.baseline,
        rules: arguments.reading.rules(),
        symbol_paths: arguments.reading.symbols,
        theme: arguments.theme.map(|theme| match theme {
            ThemeName::Light => Theme::Light,
            ThemeName::Dark => Theme::Dark,
        }),
        tab: arguments.panel.map(|panel| match panel {
            Panel::FlameGraph => Tab::FlameGraph,
            Panel::CallTree => Tab::CallTree,
            Panel::Leaks => Tab::Leaks,
            Panel::Ledger => Tab::Ledger,
            Panel::Allocations => Tab::Allocations,
            Panel::Compare => Tab::Compare,
            Panel::Estimate => Tab::Estimate,
            Panel::Savings => Tab::Savings,
            Panel::Addresses => Tab::AddressMap,
        }),
    };
    let outcome = match &arguments.screenshot {
        Some(path) if holds_other_than_a_picture(path) => {
            bail!("--screenshot would overwrite {}, which is not a PNG", path.display())
        }
        Some(path) => vramtrace_viewer::screenshot(options, arguments.size, path),
        None => vramtrace_viewer::open_window(options),
    };
    match outcome {
        Err(error @ (ViewError::NoDisplay | ViewError::Window(_))) => {
            bail!(
                "{error}. `vramtrace report FILE` prints the same figures, and `view FILE --screenshot OUT.png` needs no display"
            )
        }
        outcome => Ok(outcome.map(|()| ExitCode::SUCCESS)?),
    }
}

fn holds_other_than_a_picture(path: &Path) -> bool {
    let mut beginning = Vec::new();
    let mut read = || File::open(path)?.take(4).read_to_end(&mut beginning);
    path.is_file() && !matches!(read(), Ok(0)) && beginning != b"\x89PNG"
}

fn picture_size(text: &str) -> Result<[usize; 2], String> {
    let (width, height) = text.split_once(['x', 'X', '×']).unwrap_or_default();
    match (width.trim().parse(), height.trim().parse()) {
        (Ok(width @ 1000..=7680), Ok(height @ 600..=4320)) => Ok([width, height]),
        _ => Err("expected a size from 1000x600 to 7680x4320".to_owned()),
    }
}
