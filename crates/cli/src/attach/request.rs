//! What to attach to, and how to record it.

use std::path::{Path, PathBuf};

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub struct Request<'a> {
    pub pid: u32,
    pub output: &'a Path,
    /// The `VRAMTRACE_*` variables for the recorder.
    pub variables: Vec<(&'static str, String)>,
    pub symbols: Vec<PathBuf>,
}
