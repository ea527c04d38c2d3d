//! Stands in for `linked` where recording is not possible, so that a host still builds.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use vramtrace_format::{Api, Bytes, CallResult, Holding, StackId, StepId, SubAllocator, TagEstimate};

use crate::measure::{Measured, Reach};
use crate::scope::{Labels, StepName};
use crate::settings::Settings;
use crate::{Holder, SnapshotError, StartError, Stats, Unavailable};

pub enum Owner {}

impl Owner {
    pub fn is_recording(&self) -> bool {
        match *self {}
    }
}

pub enum Probe {}

impl Probe {
    pub fn begin(_: StepId, _: Reach) -> Result<Self, Unavailable> {
        Err(Unavailable::Off)
    }

    pub fn finish(self) -> Result<Measured, Unavailable> {
        match self {}
    }
}

pub fn start(_: Settings) -> Result<Option<Owner>, StartError> {
    say("not recording: it needs Linux with glibc, on x86-64 or aarch64");
    Ok(None)
}

pub fn say(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "vramtrace: {message}");
}

pub fn stats() -> Result<Stats, Unavailable> {
    Err(Unavailable::Off)
}

pub fn snapshot(_: &Path) -> Result<(), SnapshotError> {
    Err(Unavailable::Off.into())
}

#[cfg(feature = "cudarc")]
pub fn holders_unless(
    _: vramtrace_format::DeviceIndex,
    _: &vramtrace_format::Tag,
    _: impl FnOnce(Bytes) -> bool,
) -> Result<Option<Vec<Holder>>, Unavailable> {
    Err(Unavailable::Off)
}

pub fn name_holders(_: &[(StackId, Holding)]) -> Vec<Holder> {
    Vec::new()
}

pub fn origin() -> &'static str {
    ""
}

pub fn hold_forks() -> impl Sized {}

pub fn reset_peak() {}

pub fn mark(_: String) {}

pub fn estimate(_: TagEstimate) {}

pub fn step_began(_: StepName, _: Labels, _: StepId) {}

pub fn step_ended(_: StepId) {}

pub fn sub_allocation(_: &SubAllocator, _: Api, _: u64, _: Bytes, _: CallResult) {}
