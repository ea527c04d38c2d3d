//! How to record, once there is something to record.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use vramtrace_format::Process;
use vramtrace_store::write::{Cap, Output};

use crate::os;
use crate::settings::Settings;
use crate::spool::Spool;

pub struct Plan {
    pub settings: Settings,
    pub start: Start,
    pub origin: Origin,
}

/// How the recording stands to the program's use of CUDA.
#[derive(Clone, Copy)]
pub enum Start {
    First,
    /// CUDA was in use, and calls may go around the hooks.
    Late,
    /// CUDA was in use, and every call is seen for as long as `lost_hook` names no function.
    Joined {
        lost_hook: fn() -> Option<&'static str>,
    },
}

impl Start {
    pub fn unhooked(cuda_was_in_use: bool) -> Self {
        if cuda_was_in_use { Self::Late } else { Self::First }
    }

    pub fn is_late(self) -> bool {
        matches!(self, Self::Late)
    }

    pub fn is_joined(self) -> bool {
        matches!(self, Self::Joined { .. })
    }
}

pub enum Origin {
    /// `vramtrace attach` takes the chunks, and writes the file.
    Attached(Arc<Spool>),
    /// `vramtrace record` chose the file, and stores the names in it from outside.
    Launcher,
    /// The program called `vramtrace::start`, which has already created the file if there is to be one.
    Program {
        /// The process that `file` is for. A forked child has to make its own.
        pid: u32,
        file: Mutex<Option<Output>>,
    },
}

impl Plan {
    /// This process, as of now.
    pub(super) fn process(&self) -> Process {
        let program = std::fs::read_link("/proc/thread-self/exe").ok();
        Process {
            pid: std::process::id(),
            program: program.map(|path| path.to_string_lossy().into_owned()),
            started_unix_ns: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
                as u64,
            recorder_version: env!("CARGO_PKG_VERSION").to_owned(),
            max_size: self.cap().map(|cap| cap.total),
        }
    }

    pub(super) fn cap(&self) -> Option<Cap> {
        let has_a_file = self.settings.output.is_some() || matches!(self.origin, Origin::Attached(_));
        let total = self.settings.max_size.filter(|_| has_a_file)?;
        Some(Cap { total, has_automatic_snapshots: !self.settings.triggers.is_empty() })
    }

    /// The file that `vramtrace::start` created for this process.
    pub fn own_file(&self) -> Option<&Mutex<Option<Output>>> {
        match &self.origin {
            Origin::Program { pid, file } if *pid == std::process::id() && self.settings.output.is_some() => {
                Some(file)
            }
            _ => None,
        }
    }

    pub(super) fn open(&self, path: &Path) -> io::Result<Output> {
        self.own_file().and_then(|file| os::lock(file).take()).map_or_else(|| Output::claim(path), Ok)
    }
}
