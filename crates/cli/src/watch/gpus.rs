//! `vramtrace gpus`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use vramtrace_watch::fields::Field;
use vramtrace_watch::listing::{self, Layout};

use super::GpuOptions;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace gpus
  vramtrace gpus --all --devices 0
  vramtrace gpus --csv --fields index,used,temperature
  vramtrace gpus --csv --processes")]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// The fields to print, separated by commas. --all shows their names
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    fields: Vec<Field>,
    /// Print every field, one on each line
    #[arg(short, long, conflicts_with = "fields")]
    all: bool,
    /// In CSV, print a row for each process instead of each GPU
    #[arg(long, requires = "csv", conflicts_with = "fields")]
    processes: bool,
    #[command(flatten)]
    pub gpus: GpuOptions,
}

impl Arguments {
    fn layout(&self) -> Layout {
        let fields = if self.fields.is_empty() { Field::all().collect() } else { self.fields.clone() };
        match self {
            Self { json: true, .. } => Layout::Json(fields),
            Self { processes: true, .. } => Layout::ProcessCsv,
            Self { csv: true, .. } => Layout::Csv(fields),
            Self { all: true, .. } => Layout::EveryField,
            _ if self.fields.is_empty() => Layout::Overview,
            _ => Layout::Table(fields),
        }
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let output = listing::read(&mut arguments.gpus.open()?, &arguments.layout())?;
    terminal::print(&output).context("cannot write the list")?;
    Ok(ExitCode::SUCCESS)
}
