//! `diff --json`.

use serde::Serialize;
use vramtrace_analysis::{HeapName, diff};
use vramtrace_format::{Bytes, Clock, DeviceIndex};

use super::common::{Blocks, SCHEMA, Site, Tag, each};
use crate::Diffed;
use crate::sentences::moments;

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    source: &'static str,
    complete: bool,
    comparisons: Vec<Comparison<'a>>,
    steps: Vec<StepChange<'a>>,
}

pub fn diff<'a>(diffed: &Diffed<'a>) -> impl Serialize + 'a {
    let clocks = diffed.reports.map(|report| report.clock);
    Document {
        schema: SCHEMA,
        source: diffed.source().name(),
        complete: diffed.reports.iter().all(|report| report.complete),
        comparisons: each(diffed.comparisons, |compared| Comparison::new(compared, clocks)),
        steps: each(diffed.steps, StepChange::new),
    }
}

#[derive(Serialize)]
struct Comparison<'a> {
    heap: &'static str,
    index: Option<DeviceIndex>,
    sub_allocator: Option<&'a str>,
    from: String,
    to: String,
    before_bytes: Bytes,
    after_bytes: Bytes,
    change_bytes: i64,
    sites: Vec<SiteChange<'a>>,
    tags: Vec<TagChange<'a>>,
}

impl<'a> Comparison<'a> {
    fn new(compared: &'a diff::Compared, clocks: [Clock; 2]) -> Self {
        let (heap, index, sub_allocator) = heap_fields(&compared.heap);
        let [from, to] = [0, 1].map(|side| moments::name(&compared.moments[side], clocks[side]));
        let of = &compared.comparison;
        Self {
            heap,
            index,
            sub_allocator,
            from,
            to,
            before_bytes: of.before_bytes,
            after_bytes: of.after_bytes,
            change_bytes: of.change_bytes,
            sites: each(&of.sites, SiteChange::new),
            tags: each(&of.tags, TagChange::new),
        }
    }
}

#[derive(Serialize)]
struct SiteChange<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    moved_from_line: Option<u32>,
    before: Blocks,
    after: Blocks,
    change_bytes: i64,
}

impl<'a> SiteChange<'a> {
    fn new(of: &'a diff::SiteChange) -> Self {
        Self {
            site: Site::new(&of.site),
            moved_from_line: of.moved_from_line,
            before: Blocks::new(of.before),
            after: Blocks::new(of.after),
            change_bytes: of.change_bytes,
        }
    }
}

#[derive(Serialize)]
struct TagChange<'a> {
    #[serde(flatten)]
    tag: Tag<'a>,
    before: Blocks,
    after: Blocks,
    change_bytes: i64,
}

impl<'a> TagChange<'a> {
    fn new(of: &'a diff::TagChange) -> Self {
        Self {
            tag: Tag::new(&of.tag),
            before: Blocks::new(of.before),
            after: Blocks::new(of.after),
            change_bytes: of.change_bytes,
        }
    }
}

/// `heap`, `index` and `sub_allocator`.
fn heap_fields(heap: &HeapName) -> (&'static str, Option<DeviceIndex>, Option<&str>) {
    match heap {
        HeapName::Gpu(index) => ("device", Some(*index), None),
        HeapName::Tensors(framework, index) => ("sub_allocator", Some(*index), Some(framework.code())),
        HeapName::UnknownDevice => ("unknown_device", None, None),
        HeapName::PinnedHost => ("pinned_host", None, None),
        HeapName::Imported => ("imported", None, None),
        HeapName::SubAllocator(name) => ("sub_allocator", None, Some(name.as_deref().unwrap_or_default())),
    }
}

#[derive(Serialize)]
struct StepChange<'a> {
    heap: &'static str,
    index: Option<DeviceIndex>,
    sub_allocator: Option<&'a str>,
    name: &'a str,
    before: Option<StepPeaks>,
    after: Option<StepPeaks>,
    change_bytes: Option<i64>,
}

#[derive(Serialize)]
struct StepPeaks {
    count: u64,
    peak_bytes: Bytes,
    mean_peak_bytes: Bytes,
}

impl<'a> StepChange<'a> {
    fn new(of: &'a diff::StepChange) -> Self {
        let (heap, index, sub_allocator) = heap_fields(&of.heap);
        let peaks = |side: diff::StepPeaks| StepPeaks {
            count: side.count,
            peak_bytes: side.highest,
            mean_peak_bytes: side.mean,
        };
        let [before, after] = of.sides.map(|side| side.map(peaks));
        Self { heap, index, sub_allocator, name: &of.name, before, after, change_bytes: of.change_bytes() }
    }
}
