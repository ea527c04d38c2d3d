//! The self-test's result. Its JSON is a promise: fields may be added, and none may go or change.

use serde::Serialize;
use vramtrace_format::Source;

use crate::checks::{Check, Status};
use crate::facts::Fact;

pub const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub struct Verdict {
    pub(crate) schema: u32,
    pub(crate) source: Source,
    /// That of the worst check.
    pub status: Status,
    #[serde(skip)]
    pub(crate) heading: String,
    pub(crate) uuid: String,
    pub(crate) name: Option<String>,
    pub(crate) driver_version: Option<String>,
    /// Other processes were using the GPU, or may have been.
    pub(crate) has_neighbours: bool,
    pub(crate) seconds: f64,
    pub(crate) checks: Vec<Check>,
    pub(crate) overhead: Option<Overhead>,
    pub(crate) facts: Vec<Fact>,
}

/// The time of an allocation and its free.
#[derive(Serialize)]
pub struct Overhead {
    pub unrecorded_ns: f64,
    pub recorded_ns: f64,
}
