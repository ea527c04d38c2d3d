//! The open files. Where there are several, they are a job's, and share its clock.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use vramtrace_analysis::job::{self, Extent};
use vramtrace_format::Nanos;

use crate::Options;
use crate::loader::{Document, Loader, Status};

/// A loader's part in finding the job's clock, for which all have to have read their files.
pub struct Alignment {
    extents: Arc<[OnceLock<Option<Extent>>]>,
    rank: usize,
    /// `None` until it has been worked out.
    offset: Option<Option<Nanos>>,
}

impl Alignment {
    /// Waits for the others, the first time.
    pub fn offset(&mut self, own: impl FnOnce() -> Option<Extent>) -> Option<Nanos> {
        *self.offset.get_or_insert_with(|| {
            self.extents[self.rank].get_or_init(own);
            job::offsets(&self.extents.iter().map(|extent| *extent.wait()).collect::<Vec<_>>())[self.rank]
        })
    }
}

impl Drop for Alignment {
    fn drop(&mut self) {
        self.extents[self.rank].get_or_init(|| None);
    }
}

#[derive(Default)]
pub struct Ranks {
    pub loaders: Vec<Loader>,
    pub chosen: usize,
}

/// A file as it stands in this frame.
pub struct Rank {
    pub name: String,
    pub status: Status,
}

impl Ranks {
    pub fn open(context: &egui::Context, paths: &[PathBuf], options: &Options) -> Self {
        let extents: Arc<[_]> = paths.iter().map(|_| OnceLock::new()).collect();
        let start = |(rank, path): (usize, &PathBuf)| {
            let alignment =
                (paths.len() > 1).then(|| Alignment { extents: extents.clone(), rank, offset: None });
            Loader::start(context, path.clone(), options, alignment)
        };
        Self { loaders: paths.iter().enumerate().map(start).collect(), chosen: 0 }
    }

    pub fn current(&self) -> Option<&Loader> {
        self.loaders.get(self.chosen)
    }

    pub fn statuses(&self) -> Vec<Rank> {
        let is_unique = |own: &Loader| {
            self.loaders.iter().filter(|other| other.path.file_name() == own.path.file_name()).count() == 1
        };
        let name = |loader: &Loader| {
            loader
                .path
                .file_name()
                .filter(|_| is_unique(loader))
                .unwrap_or(loader.path.as_os_str())
                .display()
                .to_string()
        };
        self.loaders
            .iter()
            .map(|loader| Rank { name: vramtrace_text::words::inert(name(loader)), status: loader.status() })
            .collect()
    }
}

impl Rank {
    /// If it is on the job's clock.
    pub fn aligned(&self) -> Option<&Document> {
        self.status.document.as_ref().filter(|document| document.is_aligned)
    }

    pub fn offset(&self) -> Option<Nanos> {
        Some(self.aligned()?.exploration.report.clock.offset())
    }
}
