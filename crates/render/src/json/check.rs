//! `check --json`.

use serde::Serialize;
use vramtrace_analysis::check;
use vramtrace_format::{Bytes, Clock, DeviceIndex};

use super::codes::Code;
use super::common::{SCHEMA, Site, each};
use crate::sentences::check::{reason, suppression};
use crate::{Checked, CheckedFile};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    status: &'static str,
    recordings: Vec<Recording<'a>>,
    unused_suppressions: Vec<String>,
}

pub fn check<'a>(checked: &'a Checked<'_>) -> impl Serialize + 'a {
    Document {
        schema: SCHEMA,
        status: checked.status.code(),
        recordings: each(&checked.files, Recording::new),
        unused_suppressions: each(&checked.unused_suppressions, |unused| suppression(*unused)),
    }
}

#[derive(Serialize)]
struct Recording<'a> {
    file: String,
    source: &'static str,
    complete: bool,
    checks: Vec<Outcome<'a>>,
}

impl<'a> Recording<'a> {
    fn new(of: &'a CheckedFile<'_>) -> Self {
        Self {
            file: of.file.display().to_string(),
            source: of.source.name(),
            complete: of.complete,
            checks: each(&of.outcomes, |outcome| Outcome::new(outcome, of.clock)),
        }
    }
}

#[derive(Serialize)]
struct Outcome<'a> {
    check: &'static str,
    status: &'static str,
    device: Option<DeviceIndex>,
    text: String,
    lines: Vec<Culprit<'a>>,
}

impl<'a> Outcome<'a> {
    fn new(of: &'a check::Outcome, clock: Clock) -> Self {
        Self {
            check: of.check.code(),
            status: of.status.code(),
            device: of.device,
            text: reason(&of.reason, clock),
            lines: each(&of.lines, Culprit::new),
        }
    }
}

#[derive(Serialize)]
struct Culprit<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    bytes: Option<Bytes>,
}

impl<'a> Culprit<'a> {
    fn new(of: &'a check::Culprit) -> Self {
        Self { site: Site::new(&of.site), bytes: of.bytes }
    }
}
