//! Stands in for `linked` where recording is not possible.

use std::io;
use std::path::Path;

use vramtrace_format::{Framework, StackId, StepId};
use vramtrace_tally::Tally;

use crate::answers::{LiveFigures, NoFigures, Reach, StartFailure};
use crate::os;
use crate::settings::Settings;

pub enum Owner {}

impl Owner {
    pub fn is_recording(&self) -> bool {
        match *self {}
    }
}

pub enum Probe {}

impl Probe {
    pub fn begin(_: StepId, _: Reach) -> Result<Self, NoFigures> {
        Err(NoFigures::Off)
    }

    pub fn finish(self) -> Result<Tally, NoFigures> {
        match self {}
    }
}

pub fn start(_: Settings) -> Result<Option<Owner>, StartFailure> {
    os::say("not recording: vramtrace needs Linux with glibc, on x86-64 or aarch64");
    Ok(None)
}

#[inline]
pub fn is_on() -> bool {
    false
}

pub fn follows(_: Framework) -> bool {
    false
}

pub fn has_joined() -> bool {
    false
}

pub fn is_simulated() -> bool {
    false
}

pub fn live_figures<T>(_: impl FnOnce(&LiveFigures<'_>) -> T) -> Result<T, NoFigures> {
    Err(NoFigures::Off)
}

pub fn read_tally<T>(_: impl FnOnce(&Tally) -> T) -> Result<T, NoFigures> {
    Err(NoFigures::Off)
}

pub fn reset_peak() {}

pub fn snapshot(_: &Path) -> Result<io::Result<()>, NoFigures> {
    Err(NoFigures::Off)
}

pub fn state() -> Result<Vec<u8>, NoFigures> {
    Err(NoFigures::Off)
}

pub fn lines_from_compiler(stacks: &[StackId]) -> Vec<Option<String>> {
    vec![None; stacks.len()]
}

pub use lines_from_compiler as lines_from_debug_information;
