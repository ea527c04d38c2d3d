//! Reads a snapshot or another tool's file, and finishes naming its addresses from whatever binaries are at hand.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use vramtrace_analysis::{Occurrence, OwnershipRules, Recording, Replay, Report, When, job};
use vramtrace_format::{Item, Marks, Nanos};
use vramtrace_interop::{Column, Items, LogOptions, ReadError};
use vramtrace_symbols::Completer;
use vramtrace_text::ClockWords;
use vramtrace_text::words;

use crate::parse;
use crate::progress::Progress;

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
    /// A binary, a debug file or a folder of them, for names that the snapshot lacks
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

/// The report has a moment for each of `moments`.
pub fn load(path: &Path, options: &ReadOptions, moments: &[When]) -> Result<Loaded> {
    let recording = read(path, options, moments)?;
    require(moments, &recording).with_context(|| path.display().to_string())?;
    Ok(analyse(recording, options))
}

/// Puts those that overlap in time on one clock, and says which they are. A time in `moment` is on
/// that clock, and has to be in at least one of them.
pub fn load_job(
    paths: &[PathBuf],
    options: &ReadOptions,
    moment: Option<&When>,
) -> Result<Vec<(Loaded, Option<Nanos>)>> {
    let wanted = Vec::from_iter(moment.cloned());
    let mut recordings: Vec<_> =
        paths.iter().map(|path| read(path, options, &wanted)).collect::<Result<_>>()?;
    let offsets = job::offsets(&recordings.iter().map(Recording::extent).collect::<Vec<_>>());
    for ((recording, offset), path) in recordings.iter_mut().zip(&offsets).zip(paths) {
        if let (Some(asked @ When::Time(time)), Some(offset @ Nanos(1..))) = (moment, *offset) {
            *recording =
                read(path, options, (*time >= offset).then_some(When::Time(*time - offset)).as_slice())?;
            recording.moments.iter_mut().for_each(|(when, _)| when.clone_from(asked));
        }
        recording.clock = job::clock(recording.clock, *offset);
    }
    let is_in_job = recordings
        .iter()
        .zip(&offsets)
        .any(|(recording, offset)| offset.is_some() && !recording.moments.is_empty());
    for ((recording, _), path) in
        recordings.iter().zip(&offsets).zip(paths).filter(|((_, offset), _)| offset.is_none() || !is_in_job)
    {
        require(&wanted, recording).with_context(|| path.display().to_string())?;
    }
    Ok(recordings.into_iter().map(|recording| analyse(recording, options)).zip(offsets).collect())
}

fn analyse(mut recording: Recording, options: &ReadOptions) -> Loaded {
    let mut completer = Completer::new(options.symbols.clone());
    completer.complete(&mut recording.catalog);
    let report = Report::new(&recording, &options.rules());
    Loaded {
        symbol_notes: if report.lacks_lines { completer.advice() } else { Vec::new() },
        report,
        recording,
    }
}

pub fn check_symbol_paths(paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        ensure!(path.exists(), "--symbols {}: no such file or folder", path.display());
    }
    Ok(())
}

pub fn open(path: &Path, options: &ReadOptions) -> Result<Items<'static>, ReadError> {
    vramtrace_interop::read(Progress::new(File::open(path)?, path), &options.of_logs())
}

/// Decodes on a thread of its own, while `take` works on the chunk before.
pub fn feed(path: &Path, options: &ReadOptions, mut take: impl FnMut(Item)) -> Result<()> {
    let (sender, decoded) = std::sync::mpsc::sync_channel(1);
    let decode = move || open(path, options)?.try_for_each(|item| item.map(|item| _ = sender.send(item)));
    std::thread::scope(|scope| {
        let decoder =
            std::thread::Builder::new().spawn_scoped(scope, decode).context("cannot start a thread")?;
        decoded.into_iter().for_each(&mut take);
        Ok(decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
    })
}

fn read(path: &Path, options: &ReadOptions, moments: &[When]) -> Result<Recording> {
    check_symbol_paths(&options.symbols)?;
    let mut replay = Replay::with_moments(moments.iter().cloned());
    feed(path, options, |item| replay.feed(item))
        .and_then(|()| Ok(replay.recording()?))
        .with_context(|| path.display().to_string())
}

fn require(moments: &[When], recording: &Recording) -> Result<()> {
    match moments.iter().find(|when| recording.moments.iter().all(|(found, _)| found != *when)) {
        Some(missing) => bail!(why_missing(missing, recording)),
        None => Ok(()),
    }
}

fn why_missing(when: &When, recording: &Recording) -> String {
    let time = |time: Nanos| recording.clock.moment(time.as_seconds());
    let marks = &recording.summary.marks;
    match when {
        When::Time(asked) if *asked > recording.duration => {
            format!("that moment is after the recording ends, at {}", time(recording.duration))
        }
        When::Time(asked) => match recording.detail_from.filter(|from| asked < from) {
            Some(from) => format!(
                "the events before {} have rolled off: name a later time, the peak or a mark",
                time(from)
            ),
            None => format!("the events around {} are lost", time(*asked)),
        },
        When::Mark(name, occurrence) => match (marks.iter().find(|marks| marks.name == *name), occurrence) {
            (Some(Marks { count, .. }), Occurrence::Nth(number)) if number > count => {
                format!(
                    "there {} only {} called {name:?}",
                    if *count == 1 { "is" } else { "are" },
                    words::counted(*count, "mark")
                )
            }
            (Some(_), _) => {
                format!("that mark's events are gone: only the first and the last {name:?} outlive theirs")
            }
            (None, _) => {
                let names = marks
                    .iter()
                    .map(|marks| format!("{:?}", marks.name))
                    .reduce(|all, name| format!("{all}, {name}"));
                let known = names.map_or("it has none".to_owned(), |names| format!("it has {names}"));
                format!(
                    "{name:?} is not start, peak, end, a time such as 1.5s, or a mark in this recording ({known})"
                )
            }
        },
    }
}
