//! The flags that every command takes for reading a file, and the way from such a file to its report.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::NonEmptyStringValueParser;
use vramtrace_analysis::{MissingMoment, OwnershipRules, Recording, Replay, Report, When};
use vramtrace_format::Nanos;
use vramtrace_render::sentences::moments;
use vramtrace_store::read::{Column, Input, LogOptions};
use vramtrace_symbols::Completer;

use crate::{parse, progress};

const LOGS: &str = "For logs of nvidia-smi";

/// The flags that decide how a file is read, and how its stacks become sites.
#[derive(Default, clap::Args)]
pub struct ReadOptions {
    /// Count frames as yours if their source path, function or binary contains TEXT
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    own: Vec<String>,
    /// Do not count frames as yours if their source path, function or binary contains TEXT
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    fold: Vec<String>,
    /// A binary, a debug file or a folder of them, for names that the recording lacks
    #[arg(long, visible_alias = "binary", value_name = "PATH")]
    pub symbols: Vec<PathBuf>,
    /// The columns, as they were given to nvidia-smi, with - for one to leave out
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true, help_heading = LOGS)]
    columns: Vec<String>,
    /// The time between samples, if the log has no times, or coarse ones
    #[arg(long, value_name = "TIME", value_parser = parse::interval, help_heading = LOGS)]
    interval: Option<Nanos>,
    /// How many GPUs take turns, if no column names them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256), help_heading = LOGS)]
    gpus: Option<u32>,
    /// The zone of its local times, such as +02:00 or UTC, to align it with other files
    #[arg(long, value_name = "OFFSET", value_parser = parse::time_zone, allow_hyphen_values = true, help_heading = LOGS)]
    time_zone: Option<i32>,
}

impl ReadOptions {
    pub fn rules(&self) -> OwnershipRules {
        OwnershipRules { own: self.own.clone(), fold: self.fold.clone() }
    }

    pub fn of_logs(&self) -> LogOptions {
        let columns = self.columns.iter().map(|name| Column::named(name)).collect();
        LogOptions { columns, interval: self.interval, gpus: self.gpus, utc_offset_minutes: self.time_zone }
    }
}

pub struct Loaded {
    pub recording: Recording,
    pub report: Report,
    /// What stands between the figures and line numbers.
    pub symbol_notes: Vec<String>,
}

/// How often a command goes through each file.
#[derive(Clone, Copy, PartialEq)]
pub enum Passes {
    One,
    Several,
}

impl ReadOptions {
    pub fn input(&self, path: &Path, passes: Passes) -> Result<Input> {
        check_symbol_paths(&self.symbols)?;
        let mut input = Input::new(path, self.of_logs());
        if passes == Passes::Several {
            input.keep().with_context(|| path.display().to_string())?;
        }
        Ok(input)
    }

    /// The report has a moment for each of `moments`.
    pub fn load(&self, input: &Input, moments: &[When]) -> Result<Loaded> {
        let recording = replay(input, moments.iter().cloned())?;
        moments
            .iter()
            .try_for_each(|when| recording.require(when))
            .map_err(|missing| lacks(input, &missing))?;
        Ok(self.analyse(recording))
    }

    /// For a command that reads `path` once, and asks for no moment.
    pub fn load_file(&self, path: &Path) -> Result<Loaded> {
        self.load(&self.input(path, Passes::One)?, &[])
    }

    pub fn analyse(&self, mut recording: Recording) -> Loaded {
        let mut completer = Completer::new(self.symbols.clone());
        completer.complete(&mut recording.catalog);
        let report = Report::new(&recording, &self.rules());
        let symbol_notes = if report.lacks_lines { completer.advice() } else { Vec::new() };
        Loaded { recording, report, symbol_notes }
    }
}

pub fn check_symbol_paths(paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        ensure!(path.exists(), "--symbols {}: no such file or folder", path.display());
    }
    Ok(())
}

pub fn replay(input: &Input, moments: impl IntoIterator<Item = When>) -> Result<Recording> {
    let (mut replay, name) = (Replay::with_moments(moments), || input.path().display().to_string());
    input.play(progress::of_reading(input.path()), &mut replay).with_context(name)?;
    replay.recording().with_context(name)
}

pub fn lacks(input: &Input, missing: &MissingMoment) -> anyhow::Error {
    anyhow!("{}: {}", input.path().display(), moments::missing(missing))
}

pub fn refuse_stdin_twice<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let count = paths.into_iter().filter(|path| *path == Path::new(Input::STDIN)).count();
    ensure!(count <= 1, "- stands for standard input, which can be only one of the files");
    Ok(())
}
