//! Reads a snapshot, and finishes naming its addresses from whatever binaries are at hand.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use vramtrace_analysis::{Catalog, Recording, Replay};
use vramtrace_format::Reader;
use vramtrace_symbols::{Resolver, Unavailable};

pub struct Loaded {
    pub recording: Recording,
    /// The binaries whose names are neither in the snapshot nor to be had, and why.
    pub unnamed_binaries: BTreeMap<String, Unavailable>,
    /// Symbol files were given, and none of them added anything.
    pub symbols_were_useless: bool,
}

pub fn load(path: &Path, symbol_paths: &[PathBuf]) -> Result<Loaded> {
    check_symbol_paths(symbol_paths)?;
    let mut recording = read(path).with_context(|| path.display().to_string())?;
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

fn read(path: &Path) -> Result<Recording> {
    let mut replay = Replay::default();
    for item in Reader::new(File::open(path)?)? {
        replay.feed(item?);
    }
    replay.finish().context("the snapshot is cut off or corrupt right after its header: nothing can be saved")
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
