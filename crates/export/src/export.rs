//! What every format needs of the recording that is being written.

use std::borrow::Cow;

use vramtrace_analysis::walk::{Happening, Span, TimedEvent, Walk};
use vramtrace_analysis::{Attribution, HeapName, OwnershipRules, Recording, Report, Site, StackLine};
use vramtrace_format::{Bytes, Call, DeviceIndex, Place, Source, StackId, Tag, TagSetId};
use vramtrace_interop::SIMULATED_FRAME;
use vramtrace_store::read::{Items, ReadError};
use vramtrace_text::words;

use crate::span::{self, NotInRecording};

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
    /// Says so if the first events that were asked for are gone.
    pub fn rolled_off(&self) -> Option<NotInRecording> {
        span::rolled_off(self.recording, self.report, self.span.from)
    }

    pub(crate) fn is_simulated(&self) -> bool {
        self.report.source == Source::Simulator
    }

    /// It has every event of a whole run.
    pub(crate) fn is_whole(&self) -> bool {
        self.report.complete && self.recording.detail_from.is_none() && self.span == Span::WHOLE
    }

    pub(crate) fn wants(&self, place: Place) -> bool {
        self.device.is_none() || self.gpu(place) == self.device
    }

    pub(crate) fn walk(&self) -> Result<Walk<Items<'static>>, ReadError> {
        Ok(Walk::new(self.recording, (self.open)()?, self.span))
    }

    pub(crate) fn events(&self) -> Result<impl Iterator<Item = Result<TimedEvent, ReadError>>, ReadError> {
        Ok(self.walk()?.filter(|timed| {
            timed.as_ref().ok().and_then(|timed| timed.place).is_none_or(|place| self.wants(place))
        }))
    }

    pub(crate) fn attribution(&self) -> Attribution<'_> {
        Attribution::new(&self.recording.catalog, self.rules)
    }

    pub(crate) fn tags(&self, set: TagSetId) -> impl Iterator<Item = &Tag> {
        self.recording.summary.tags.of(set)
    }

    /// `a=1 b=2`.
    pub(crate) fn tags_text(&self, set: TagSetId) -> String {
        self.tags(set).map(Tag::to_string).collect::<Vec<_>>().join(" ")
    }

    /// As the `place` column has it.
    pub(crate) fn place_name(&self, place: Place) -> String {
        match &*self.heap_name(place) {
            HeapName::Gpu(index) => format!("GPU {}", index.0),
            HeapName::Tensors(framework, index) => format!("{} tensors on GPU {}", framework.code(), index.0),
            HeapName::PinnedHost => "pinned host".to_owned(),
            HeapName::Imported => "imported".to_owned(),
            HeapName::SubAllocator(name) => format!("sub-allocator {}", name.as_deref().unwrap_or_default()),
            HeapName::UnknownDevice => "unknown device".to_owned(),
        }
    }

    fn heap_name(&self, place: Place) -> Cow<'_, HeapName> {
        let reported = self.report.heaps().find(|heap| heap.place() == place);
        reported.map_or_else(
            || Cow::Owned(self.recording.heap(place).name),
            |heap| Cow::Borrowed(&heap.heap.name),
        )
    }

    /// The GPU that a place stands for, or has the tensors of.
    pub(crate) fn gpu(&self, place: Place) -> Option<DeviceIndex> {
        self.heap_name(place).gpu_or_tensors()
    }

    /// A block's size, and what is live after `timed` in its heap, as far as they are known.
    pub(crate) fn sizes(&self, timed: &TimedEvent, block: &Call) -> [Option<Bytes>; 2] {
        let is_level_known =
            self.report.heaps().all(|heap| heap.place() != block.place || heap.unknown_sizes.is_none());
        [block.known_size(), is_level_known.then_some(timed.level)]
    }

    /// The frames that a report shows, innermost first, under the label if it is simulated.
    pub(crate) fn frames(&self, lines: &[StackLine]) -> Vec<Frame> {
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
pub(crate) struct Frame {
    pub name: String,
    pub file: String,
    pub line: u32,
}

impl Frame {
    pub(crate) fn of(site: &Site) -> Self {
        Self {
            name: words::inert(site.function.clone().unwrap_or_else(|| site.label())),
            file: words::inert(site.full_path.as_deref().unwrap_or_default()),
            line: site.line.unwrap_or(0),
        }
    }
}

/// Each stack's site, worked out once.
pub(crate) struct Sites<'a> {
    attribution: Attribution<'a>,
    known: foldhash::HashMap<StackId, Site>,
}

impl<'a> Sites<'a> {
    pub(crate) fn new(export: &'a Export<'_>) -> Self {
        Self { attribution: export.attribution(), known: Default::default() }
    }

    pub(crate) fn of(&mut self, stack: StackId) -> &Site {
        self.known.entry(stack).or_insert_with(|| self.attribution.site_and_path(stack).0)
    }
}

/// An event's name in the tables, its block, and the call that it was.
pub(crate) fn call_of(timed: &TimedEvent) -> Option<(&'static str, &Call, &Call)> {
    match &timed.what {
        Happening::Live(block) => Some(("live", block, block)),
        Happening::Allocated(block) => Some(("allocation", block, block)),
        Happening::Freed { block, free } => Some(("free", block, free)),
        Happening::Refused { call, .. } => Some(("failure", call, call)),
        _ => None,
    }
}
