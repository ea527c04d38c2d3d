//! Names the addresses of one module.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use addr2line::Loader;
use vramtrace_format::{BinaryIdentity, Location, Module};

use crate::locate::{self, Unavailable};

pub struct Binary {
    loader: Loader,
    build_dirs: BTreeSet<String>,
    built: Option<SystemTime>,
    /// The file that the loader has mapped, as it was then.
    mapped: (PathBuf, Metadata),
}

impl Binary {
    pub fn open(module: &Module, search_paths: &[PathBuf]) -> Result<Self, Unavailable> {
        let files = locate::matching_files(module, search_paths)?;
        let best = files.iter().rev().max_by_key(|file| file.detail()).ok_or(Unavailable::Missing)?;
        let loader = Loader::new_with_sup(&best.path, best.supplement())
            .map_err(|error| Unavailable::Unreadable(error.to_string()))?;
        // The loader opens the path anew, and a linker may have replaced the file in between.
        if !best.is_unchanged() {
            return Err(Unavailable::Rebuilt);
        }
        Ok(Self {
            loader,
            mapped: (best.path.clone(), best.metadata.clone()),
            build_dirs: best.build_dirs().unwrap_or_default(),
            built: files.iter().filter_map(|file| file.metadata.modified().ok()).min(),
        })
    }

    /// Whether the mapped file has been written over, as `cp` does. Reading on would give another
    /// build's names, or a bus error. A file that was merely replaced is still whole.
    pub fn was_overwritten(&self) -> bool {
        let (path, then) = &self.mapped;
        let stamp = BinaryIdentity::from_metadata;
        std::fs::metadata(path).is_ok_and(|now| inode(&now) == inode(then) && stamp(&now) != stamp(then))
    }

    /// The time by which the build was done.
    pub fn built(&self) -> Option<SystemTime> {
        self.built
    }

    /// The functions at `address`, innermost first.
    pub fn locations(&self, address: u64) -> Vec<Location> {
        let mut locations = Vec::new();
        if let Ok(mut frames) = self.loader.find_frames(address) {
            while let Ok(Some(frame)) = frames.next() {
                let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                let path = frame.location.as_ref().and_then(|location| location.file);
                locations.push(Location {
                    function: name.map(|name| demangle(&name).unwrap_or_else(|| name.into_owned())),
                    path: path.map(str::to_owned),
                    build_dir: path.and_then(|path| self.build_dir_of(path)),
                    line: frame.location.and_then(|location| location.line).filter(|line| *line != 0),
                    source: None,
                });
            }
        }
        // `_init` has no size, so in a stripped library it would claim every hidden function.
        if let Some(symbol) = self.loader.find_symbol(address).filter(|symbol| *symbol != "_init") {
            if locations.is_empty() {
                locations.push(Location::default());
            }
            // Line tables alone give short names, and the symbol table has the qualified one.
            if let Some(outermost) = locations.last_mut() {
                outermost.function =
                    demangle(symbol).or(outermost.function.take()).or(Some(symbol.to_owned()));
            }
        }
        locations
    }

    fn build_dir_of(&self, path: &str) -> Option<String> {
        let ancestors = Path::new(path).ancestors().filter(|dir| dir.parent().is_some());
        ancestors.filter_map(Path::to_str).find_map(|dir| self.build_dirs.get(dir)).cloned()
    }
}

#[cfg(unix)]
fn inode(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::ino(metadata)
}

#[cfg(not(unix))]
fn inode(_: &Metadata) -> u64 {
    0
}

fn demangle(name: &str) -> Option<String> {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return Some(format!("{rust:#}"));
    }
    let cpp = cpp_demangle::Symbol::new(name.starts_with("_Z").then_some(name)?).ok()?;
    cpp.demangle_with_options(&cpp_demangle::DemangleOptions::new().no_return_type()).ok()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn rust_and_cpp_names_are_demangled_and_c_names_left_alone() {
        assert_eq!(demangle("_ZN6server4main17h0123456789abcdefE").unwrap(), "server::main");
        assert_eq!(demangle("_RNvCs1234_6server4main").unwrap(), "server::main");
        assert_eq!(demangle("_ZN6engine5Cache4growEm").unwrap(), "engine::Cache::grow(unsigned long)");
        assert_eq!(demangle("f"), None);
    }
}
