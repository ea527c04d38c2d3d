//! A site's verdict.

use serde::Serialize;
use vramtrace_analysis as analysis;
use vramtrace_format::{Bytes, Clock};

use super::codes::Code;
use super::common::{Blocks, Site, TagShare, each, timed};

#[derive(Serialize)]
pub struct Leak<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    steps: &'a [String],
    verdict: &'static str,
    doubt: Option<&'static str>,
    stopped_with_its_work: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reread: Option<Reread>,
    bytes: Bytes,
    count: Option<u64>,
    bytes_per_second: Option<f64>,
    per_step: Vec<PerStep<'a>>,
    tags: Vec<TagShare<'a>>,
    seconds_until_full: Option<f64>,
    from_seconds: Option<f64>,
    to_seconds: Option<f64>,
    rises: usize,
    windows: usize,
    held_by: Option<FreeSite<'a>>,
    never_freed: Option<Ages>,
    siblings_freed_by: Option<FreeSite<'a>>,
    nvml: &'static str,
    nvml_rise_bytes: Option<Bytes>,
    group: usize,
}

impl<'a> Leak<'a> {
    pub fn new(of: &'a analysis::Leak, clock: Clock) -> Self {
        Self {
            site: Site::new(&of.site),
            steps: &of.steps,
            verdict: of.verdict.code(),
            doubt: of.doubt.map(Code::code),
            stopped_with_its_work: of.stopped_with_its_work,
            reread: of.reread.map(|reread| Reread { blocks: reread.blocks, read_again: reread.read_again }),
            bytes: of.bytes,
            count: of.count,
            bytes_per_second: timed(clock, of.bytes_per_second),
            per_step: each(&of.per_step, PerStep::new),
            tags: each(&of.tags, TagShare::new),
            seconds_until_full: timed(clock, of.seconds_until_full),
            from_seconds: timed(clock, of.from_seconds),
            to_seconds: timed(clock, of.to_seconds),
            rises: of.rises,
            windows: of.windows,
            held_by: of.held_by.as_ref().map(FreeSite::new),
            never_freed: of.never_freed.map(|ages| Ages::new(ages, clock)),
            siblings_freed_by: of.siblings_freed_by.as_ref().map(FreeSite::new),
            nvml: of.nvml.code(),
            nvml_rise_bytes: of.nvml_rise_bytes,
            group: of.group,
        }
    }
}

#[derive(Serialize)]
pub struct Settled<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    verdict: &'static str,
    #[serde(flatten)]
    blocks: Blocks,
}

impl<'a> Settled<'a> {
    pub fn new(of: &'a analysis::Settled) -> Self {
        Self { site: Site::new(&of.site), verdict: of.verdict.code(), blocks: Blocks::new(of.holding) }
    }
}

#[derive(Serialize)]
struct Reread {
    blocks: u64,
    read_again: u64,
}

#[derive(Serialize)]
struct PerStep<'a> {
    step: &'a str,
    bytes: Bytes,
    count: u64,
}

impl<'a> PerStep<'a> {
    fn new(of: &'a analysis::PerStep) -> Self {
        Self { step: &of.step, bytes: of.bytes, count: of.count }
    }
}

#[derive(Serialize)]
struct FreeSite<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    dropped_type: Option<&'a str>,
}

impl<'a> FreeSite<'a> {
    fn new(of: &'a analysis::FreeSite) -> Self {
        Self { site: Site::new(&of.site), dropped_type: of.dropped_type.as_deref() }
    }
}

#[derive(Serialize)]
struct Ages {
    oldest_seconds: Option<f64>,
    youngest_seconds: Option<f64>,
}

impl Ages {
    fn new(of: analysis::Ages, clock: Clock) -> Self {
        Self {
            oldest_seconds: timed(clock, of.oldest_seconds),
            youngest_seconds: timed(clock, of.youngest_seconds),
        }
    }
}
