//! Reads a snapshot, and finishes naming its addresses from whatever binaries are at hand.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use vramtrace_analysis::{Occurrence, OwnershipRules, Recording, Replay, Report, When};
use vramtrace_format::words;
use vramtrace_format::{Item, Marks, Reader};
use vramtrace_symbols::Completer;

/// The flags that decide how stacks become sites.
#[derive(Default, clap::Args)]
pub struct SiteOptions {
    /// Count frames as yours if their source path, function or binary contains TEXT
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    own: Vec<String>,
    /// Do not count frames as yours if their source path, function or binary contains TEXT
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    fold: Vec<String>,
    /// A binary, a debug file or a folder of them, for names that the snapshot lacks
    #[arg(long, visible_alias = "binary", value_name = "PATH")]
    pub symbols: Vec<PathBuf>,
}

impl SiteOptions {
    pub fn rules(&self) -> OwnershipRules {
        OwnershipRules { own: self.own.clone(), fold: self.fold.clone() }
    }
}

pub struct Loaded {
    pub recording: Recording,
    pub report: Report,
    /// What stands between the figures and line numbers.
    pub symbol_notes: Vec<String>,
}

/// The report has a moment for each of `moments`.
pub fn load(path: &Path, options: &SiteOptions, moments: &[When]) -> Result<Loaded> {
    check_symbol_paths(&options.symbols)?;
    let mut recording = read(path, moments).with_context(|| path.display().to_string())?;
    let mut completer = Completer::new(options.symbols.clone());
    completer.complete(&mut recording.catalog);
    let report = Report::new(&recording, &options.rules());
    Ok(Loaded {
        symbol_notes: if report.lacks_lines { completer.advice() } else { Vec::new() },
        report,
        recording,
    })
}

pub fn check_symbol_paths(paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        ensure!(path.exists(), "--symbols {}: no such file or folder", path.display());
    }
    Ok(())
}

pub fn feed(path: &Path, mut take: impl FnMut(Item)) -> Result<()> {
    Ok(Reader::new(File::open(path)?)?.try_for_each(|item| item.map(&mut take))?)
}

fn read(path: &Path, moments: &[When]) -> Result<Recording> {
    let mut replay = Replay::with_moments(moments.iter().cloned());
    feed(path, |item| replay.feed(item))?;
    let recording = replay.recording()?;
    match moments.iter().find(|when| recording.moments.iter().all(|(found, _)| found != *when)) {
        Some(missing) => bail!(why_missing(missing, &recording)),
        None => Ok(recording),
    }
}

fn why_missing(when: &When, recording: &Recording) -> String {
    let time = |time: vramtrace_format::Nanos| words::seconds(time.as_seconds());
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
