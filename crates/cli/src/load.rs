//! Reads a snapshot, and finishes naming its addresses from whatever binaries are at hand.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use vramtrace_analysis::{Catalog, Occurrence, OwnershipRules, Recording, Replay, When};
use vramtrace_format::words;
use vramtrace_format::{Marks, Reader};
use vramtrace_symbols::{Resolver, Unavailable};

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
    /// The binaries whose names are neither in the snapshot nor to be had, and why.
    pub unnamed_binaries: BTreeMap<String, Unavailable>,
    /// Symbol files were given, and none of them added anything.
    pub symbols_were_useless: bool,
}

/// The recording has a moment for each of `moments`.
pub fn load(path: &Path, symbol_paths: &[PathBuf], moments: &[When]) -> Result<Loaded> {
    check_symbol_paths(symbol_paths)?;
    let mut recording = read(path, moments).with_context(|| path.display().to_string())?;
    let catalog = &mut recording.catalog;
    let gaps = |catalog: &Catalog| (catalog.unnamed_frames().len(), catalog.frames_without_lines().len());
    let gaps_before = gaps(catalog);
    let unnamed_binaries = complete_names(catalog, symbol_paths);
    let symbols_were_useless = !symbol_paths.is_empty() && gaps(catalog) == gaps_before;
    Ok(Loaded { recording, unnamed_binaries, symbols_were_useless })
}

pub fn check_symbol_paths(paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        ensure!(path.exists(), "--symbols {}: no such file or folder", path.display());
    }
    Ok(())
}

fn read(path: &Path, moments: &[When]) -> Result<Recording> {
    let mut replay = Replay::with_moments(moments.iter().cloned());
    for item in Reader::new(File::open(path)?)? {
        replay.feed(item?);
    }
    let recording = replay
        .finish()
        .context("the snapshot is cut off or corrupt right after its header: nothing can be saved")?;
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

fn complete_names(catalog: &mut Catalog, symbol_paths: &[PathBuf]) -> BTreeMap<String, Unavailable> {
    let unnamed = catalog.unnamed_frames();
    // A debug file may know more than the stripped binary that the stored names came from.
    let wanted = if symbol_paths.is_empty() { unnamed.clone() } else { catalog.frames_without_lines() };
    let mut resolver = Resolver::new(symbol_paths.to_vec());
    let (mut names, mut unavailable) = (Vec::new(), BTreeMap::new());
    for frame in wanted {
        let Some(module) = catalog.module(frame.module) else { continue };
        match resolver.resolve(module, frame.offset) {
            Ok(named) => names.push(named),
            Err(reason) if unnamed.contains(&frame) => {
                _ = unavailable.insert(module.path.clone(), reason.clone())
            }
            Err(_) => {}
        }
    }
    catalog.add_names(names);
    unavailable
}
