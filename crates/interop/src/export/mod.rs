//! A recording in other tools' formats. Each is written as the recording is read again.

pub mod csv;
mod json;
mod perfetto;
mod pprof;
mod protobuf;
mod pytorch;

use std::io::Write;

use vramtrace_analysis::walk::{Happening, Span, Step, Walk};
use vramtrace_analysis::{Attribution, OwnershipRules, Recording, Report, Site, StackLine};
use vramtrace_format::{DeviceIndex, Place, Source, StackId, Tag, TagSetId};
use vramtrace_text::words;

use crate::pytorch::SIMULATED_FRAME;
use crate::{Items, ReadError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    PyTorch,
    Pprof(Profile),
    Perfetto,
    Csv,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profile {
    Peak,
    End,
    Growth,
}

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("a log has no allocations for that format: export it to csv, json or perfetto")]
    NoAllocations,
    #[error("calls may be missing from this recording, so what was live is unknown")]
    UnknownHolders,
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("cannot write: {0}")]
    Write(#[from] std::io::Error),
}

pub struct Export<'a> {
    pub recording: &'a Recording,
    pub report: &'a Report,
    pub rules: &'a OwnershipRules,
    pub span: Span,
    /// `None` for all of them, and for the other places too where the format has room for them.
    pub device: Option<DeviceIndex>,
    /// Reads the recording's file again.
    pub open: &'a dyn Fn() -> Result<Items<'static>, ReadError>,
}

impl Export<'_> {
    pub fn write(&self, format: Format, out: &mut dyn Write) -> Result<(), ExportError> {
        if self.report.memories().any(|memory| memory.held.is_none()) {
            return Err(ExportError::UnknownHolders);
        }
        match format {
            Format::PyTorch | Format::Pprof(_) if self.is_log() => return Err(ExportError::NoAllocations),
            Format::PyTorch => pytorch::write(self, out)?,
            Format::Pprof(profile) => pprof::write(self, profile, out)?,
            Format::Perfetto => perfetto::write(self, out)?,
            Format::Csv => csv::write(self, out)?,
            Format::Json => json::write(self, out)?,
        }
        Ok(out.flush()?)
    }

    fn is_log(&self) -> bool {
        !self.report.logs.is_empty()
    }

    fn is_simulated(&self) -> bool {
        self.report.source == Source::Simulator
    }

    /// It has every event of a whole run.
    fn is_whole(&self) -> bool {
        self.report.complete && self.recording.detail_from.is_none() && self.span == Span::WHOLE
    }

    fn wants(&self, place: Place) -> bool {
        self.device.is_none_or(|device| place == Place::Device(device))
    }

    fn walk(&self) -> Result<Walk<Items<'static>>, ReadError> {
        Ok(Walk::new(self.recording, (self.open)()?, self.span))
    }

    fn steps(&self) -> Result<impl Iterator<Item = Result<Step, ReadError>>, ReadError> {
        Ok(self
            .walk()?
            .filter(|step| step.as_ref().ok().and_then(Step::place).is_none_or(|place| self.wants(place))))
    }

    fn attribution(&self) -> Attribution<'_> {
        Attribution::new(&self.recording.catalog, self.rules)
    }

    fn tags(&self, set: TagSetId) -> impl Iterator<Item = &Tag> {
        self.recording.summary.tags.of(set)
    }

    /// `a=1 b=2`.
    fn tags_text(&self, set: TagSetId) -> String {
        self.tags(set).map(Tag::to_string).collect::<Vec<_>>().join(" ")
    }

    fn place_name(&self, place: Place) -> String {
        match place {
            Place::Device(index) => format!("GPU {}", index.0),
            Place::PinnedHost => "pinned host".to_owned(),
            Place::Imported => "imported".to_owned(),
            Place::SubAllocator(id) => format!(
                "sub-allocator {}",
                self.recording.catalog.sub_allocators().get(&id).map_or("", String::as_str)
            ),
            Place::Objects(_) | Place::Unknown => "unknown device".to_owned(),
        }
    }

    /// The frames that a report shows, innermost first, under the label if it is simulated.
    fn frames(&self, lines: &[StackLine]) -> Vec<Frame> {
        let shown = lines
            .iter()
            .filter_map(|line| if let StackLine::Frame(site) = line { Some(Frame::of(site)) } else { None });
        shown
            .chain(
                self.is_simulated().then(|| Frame { name: SIMULATED_FRAME.to_owned(), ..Frame::default() }),
            )
            .collect()
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Frame {
    name: String,
    file: String,
    line: u32,
}

impl Frame {
    fn of(site: &Site) -> Self {
        Self {
            name: words::inert(site.function.clone().unwrap_or_else(|| site.label())),
            file: words::inert(site.full_path.as_deref().unwrap_or_default()),
            line: site.line.unwrap_or(0),
        }
    }
}

/// Each stack's site, worked out once.
struct Sites<'a> {
    attribution: Attribution<'a>,
    known: foldhash::HashMap<StackId, Site>,
}

impl<'a> Sites<'a> {
    fn new(export: &'a Export<'_>) -> Self {
        Self { attribution: export.attribution(), known: Default::default() }
    }

    fn of(&mut self, stack: StackId) -> &Site {
        self.known.entry(stack).or_insert_with(|| self.attribution.site_and_path(stack).0)
    }
}

/// A step's name in the tables, its block, and the call that it was.
fn call_of(step: &Step) -> Option<(&'static str, &vramtrace_format::Call, &vramtrace_format::Call)> {
    match &step.what {
        Happening::Live(block) => Some(("live", block, block)),
        Happening::Allocated(block) => Some(("allocation", block, block)),
        Happening::Freed { block, free } => Some(("free", block, free)),
        Happening::Refused(call) => Some(("failure", call, call)),
        _ => None,
    }
}
