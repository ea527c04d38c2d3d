//! Finishes naming a recording's addresses from whatever binaries are at hand.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use vramtrace_format::Frame;
use vramtrace_sites::Catalog;

use crate::{Resolver, Unavailable};

pub struct Completer {
    resolver: Resolver,
    has_symbol_files: bool,
    tried: BTreeSet<Frame>,
    /// The binaries whose names are neither in the snapshot nor to be had, and why.
    unavailable: BTreeMap<String, Unavailable>,
    has_added_names: bool,
}

impl Completer {
    /// `search_paths` are as for [`Resolver::new`].
    pub fn new(search_paths: Vec<PathBuf>) -> Self {
        Self {
            has_symbol_files: !search_paths.is_empty(),
            resolver: Resolver::new(search_paths),
            tried: BTreeSet::new(),
            unavailable: BTreeMap::new(),
            has_added_names: false,
        }
    }

    /// Can be called again as the catalog grows.
    pub fn complete(&mut self, catalog: &mut Catalog) {
        let (unnamed, without_lines) = (catalog.unnamed_frames(), catalog.frames_without_lines());
        // A debug file may know more than the stripped binary that the stored names came from.
        let wanted = if self.has_symbol_files { &without_lines } else { &unnamed };
        let mut names = Vec::new();
        for frame in wanted.iter().filter(|frame| self.tried.insert(**frame)) {
            let Some(module) = catalog.module(frame.module) else { continue };
            match self.resolver.resolve(module, frame.offset) {
                Ok(named) => names.push(named),
                Err(reason) if unnamed.contains(frame) => {
                    _ = self.unavailable.insert(module.path.clone(), reason.clone())
                }
                Err(_) => {}
            }
        }
        catalog.add_names(names);
        self.has_added_names |= (catalog.unnamed_frames().len(), catalog.frames_without_lines().len())
            != (unnamed.len(), without_lines.len());
    }

    /// For a recording that lacks line numbers: why, and what to do.
    pub fn advice(&self) -> Vec<String> {
        let mut notes: Vec<_> =
            self.unavailable.iter().map(|(path, reason)| format!("No names for {path}: {reason}.")).collect();
        let advice = if self.has_symbol_files && !self.has_added_names {
            "No line numbers: what --symbols names is not the build that ran, or has no line tables."
        } else if notes.is_empty() {
            "No line numbers. Build with `debug = \"line-tables-only\"` under [profile.release] in Cargo.toml (-g for \
             C and C++), or name the debug file with --symbols."
        } else {
            "Name the binary that ran, or its debug file, with --symbols."
        };
        notes.push(advice.to_owned());
        notes
    }
}
