//! Addresses to functions, files and lines, inlined frames included.
//!
//! A file is used only once it is proven to be the build that ran, so a binary rebuilt since
//! yields no names, never wrong ones.

mod annotator;
mod binary;
mod completer;
mod elf;
mod locate;
mod source_text;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use vramtrace_format::{Frame, Module, ModuleId, NamedAddress};

pub use annotator::Annotator;
pub use completer::Completer;
pub use locate::Unavailable;

use binary::Binary;
use source_text::SourceFiles;

/// Resolves the frames of one recording. Binaries stay open, so one that is replaced on disk
/// meanwhile still gives the names of the build that ran.
#[derive(Default)]
pub struct Resolver {
    search_paths: Vec<PathBuf>,
    binaries: HashMap<ModuleId, Result<Binary, Unavailable>>,
    sources: SourceFiles,
    passes_over_libc: bool,
    root: Option<PathBuf>,
}

impl Resolver {
    /// `search_paths` are binaries, debug files, or folders that hold them. They are tried first.
    pub fn new(search_paths: Vec<PathBuf>) -> Self {
        Self { search_paths, ..Self::default() }
    }

    /// For a process in a container, whose own paths start at `root`.
    pub fn with_root(self, root: Option<PathBuf>) -> Self {
        Self { root, ..self }
    }

    /// For use inside the recorded program, whose memory it takes. libc gets no names: its frames
    /// are never shown, and its debug information unpacks to tens of megabytes.
    pub fn inside_program() -> Self {
        Self { passes_over_libc: true, ..Self::new(vec!["/proc/self/exe".into()]) }
    }

    /// Names the return address at `offset` in `module`.
    pub fn resolve(&mut self, module: &Module, offset: u64) -> Result<NamedAddress, &Unavailable> {
        if self.passes_over_libc && module.path.ends_with("/libc.so.6") {
            return Ok(NamedAddress { frame: Frame { module: module.id, offset }, locations: Vec::new() });
        }
        if matches!(self.binaries.get(&module.id), Some(Ok(binary)) if binary.was_overwritten()) {
            self.binaries.remove(&module.id);
        }
        // A path under /proc goes when its process does, even in the middle of being read.
        let root = self.root.as_deref();
        let open = || {
            let folders = [Path::new(&module.path).parent(), Some(Path::new(locate::SYSTEM_DEBUG_DIR))];
            let inside = folders.into_iter().flatten().filter_map(|folder| Some(below(root?, folder)));
            let paths: Vec<_> = self.search_paths.iter().cloned().chain(inside).collect();
            Binary::open(module, &paths).or_else(|_| Binary::open(module, &paths))
        };
        let binary = self.binaries.entry(module.id).or_insert_with(open).as_ref()?;
        // A return address belongs to the instruction after the call, perhaps on a later line.
        let mut locations = binary.locations(offset.saturating_sub(1));
        if binary.was_overwritten() {
            return Err(&Unavailable::Rebuilt);
        }
        for location in &mut locations {
            if let (Some(path), Some(line)) = (&location.path, location.line) {
                // The sources are seldom in the container, and may well be where it was built.
                let inside = root
                    .and_then(|root| self.sources.line(&below(root, path.as_ref()), line, binary.built()));
                location.source = inside.or_else(|| self.sources.line(path.as_ref(), line, binary.built()));
            }
        }
        Ok(NamedAddress { frame: Frame { module: module.id, offset }, locations })
    }

    /// For a frame that came with its file and line. `None` if the file cannot be read, or was changed after `loaded`.
    fn with_source_text(&mut self, mut named: NamedAddress, loaded: SystemTime) -> Option<NamedAddress> {
        let location = named.locations.first_mut()?;
        // A relative path is relative to a folder that is not known.
        let path = location.path.as_deref().filter(|path| path.starts_with('/'))?;
        let path = self.root.as_deref().map_or(path.into(), |root| below(root, path.as_ref()));
        location.source = Some(self.sources.line(&path, location.line?, Some(loaded))?);
        Some(named)
    }

    /// Gives back the memory that debug information takes. It is read again when next needed.
    pub fn release(&mut self) {
        self.binaries.retain(|_, binary| binary.is_err());
        self.sources = SourceFiles::default();
    }
}

fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
