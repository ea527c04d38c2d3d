//! Stands in for `linked.rs` where recording is not possible, so that a host still builds.

use std::io::Write;
use std::path::Path;

use crate::StartError;

pub enum Owner {}

impl Owner {
    pub fn is_recording(&self) -> bool {
        match *self {}
    }
}

pub fn start(_path: &Path) -> Result<Option<Owner>, StartError> {
    let _ = writeln!(
        std::io::stderr(),
        "vramtrace: not recording: it needs Linux with glibc, on x86-64 or aarch64"
    );
    Ok(None)
}
