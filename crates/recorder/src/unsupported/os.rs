//! Stands in for `os` where recording is not possible.

use std::fmt::Display;
use std::io::Write;

pub fn say(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "vramtrace: {message}");
}

pub struct ForkBlocker(());

impl ForkBlocker {
    pub fn new() -> Self {
        Self(())
    }
}
