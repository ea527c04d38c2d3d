//! PyTorch's snapshot, for its viewer. That needs a segment around every block. Tensors have their slabs,
//! and any other block gets a segment of its own.

use std::collections::BTreeMap;
use std::io::Write;

use foldhash::HashMap;
use vramtrace_analysis::walk::{Happening, TimedEvent};
use vramtrace_analysis::{Attribution, HeapReport};
use vramtrace_format::{
    Address, Call, DeviceIndex, Framework, Nanos, Place, Slab, StackId, Stream, TagSetId,
};
use vramtrace_interop::{Batches, EXPORT_KEY, Pickler, Slot};

use crate::export::{Export, ExportError, Frame};
use crate::segments::Segment;

const FLUSH_BYTES: usize = 64 << 10;
/// The viewer's numbers are doubles. Handles, which have no address, are given one from here on.
const FIRST_MADE_UP_ADDRESS: u64 = 1 << 50;

pub fn write(export: &Export<'_>, out: &mut dyn Write) -> Result<(), ExportError> {
    let (stacks, frames, tags, made_up) = Default::default();
    let mut writer = Writer {
        export,
        attribution: export.attribution(),
        out,
        pickler: Pickler::begin(),
        stacks,
        frames,
        tags,
        made_up,
        next_address: FIRST_MADE_UP_ADDRESS,
    };
    writer.pickler.begin_dict();
    writer.origin();

    let wanted = export.report.gpus().filter(|gpu| export.wants(gpu.place()));
    let devices: BTreeMap<_, _> = wanted.filter_map(|gpu| Some((gpu.gpu()?, gpu))).collect();
    let (mut live, mut traces) = (Vec::new(), writer.pickler.word("device_traces").begin_list());
    for index in (0..devices.keys().map(|index| index.0 + 1).max().unwrap_or(1)).map(DeviceIndex) {
        writer.pickler.next_item(&mut traces);
        let mut trace = writer.pickler.begin_list();
        if let Some(gpu) = devices.get(&index) {
            let heaps: Vec<_> = export.report.tensors_in(gpu).chain([*gpu]).map(HeapReport::place).collect();
            live.extend(writer.trace(&heaps, &mut trace)?.into_iter().map(|segment| (index, segment)));
        }
        writer.pickler.end_list(trace);
    }
    writer.pickler.end_list(traces);

    let mut segments = writer.pickler.word("segments").begin_list();
    for (index, segment) in live {
        writer.pickler.next_item(&mut segments);
        writer.segment(index, &segment);
        writer.flush(FLUSH_BYTES)?;
    }
    writer.pickler.end_list(segments);
    writer.marks()?;
    writer.pickler.end_dict();
    writer.pickler.finish();
    writer.flush(0)
}

struct Writer<'a> {
    export: &'a Export<'a>,
    attribution: Attribution<'a>,
    out: &'a mut dyn Write,
    pickler: Pickler,
    stacks: HashMap<StackId, Slot>,
    frames: HashMap<Frame, Slot>,
    tags: HashMap<TagSetId, Slot>,
    made_up: HashMap<Address, u64>,
    next_address: u64,
}

impl Writer<'_> {
    fn origin(&mut self) {
        let (pickler, report) = (&mut self.pickler, self.export.report);
        pickler.word(EXPORT_KEY).begin_dict();
        pickler.word("source").text(report.source.name());
        pickler.word("is_whole").boolean(self.export.is_whole());
        pickler.word("has_times").boolean(report.clock.is_time());
        pickler.end_dict();
    }

    /// `heaps` are those of one GPU. Returns the segments that are live at its end.
    fn trace(&mut self, heaps: &[Place], trace: &mut Batches) -> Result<Vec<Segment>, ExportError> {
        let (mut walk, mut free) = (self.export.walk()?, None);
        // A slab has the stream of the first tensor in it, which comes right after it.
        let (mut new_slabs, mut streams) = (Vec::new(), HashMap::default());
        let recording = self.export.recording;
        let is_shown =
            |block: &Call| heaps.contains(&block.place) && !recording.is_open_slab(block.place, block.stack);
        let is_tensor = |block: &Call| Framework::of(block.api).is_some();
        for timed in walk.by_ref() {
            let timed = timed?;
            let (actions, block, call): (&[_], _, _) = match &timed.what {
                _ if !timed.place.is_some_and(|place| heaps.contains(&place)) => continue,
                Happening::Allocated(block) | Happening::Freed { block, .. } if !is_shown(block) => continue,
                // The framework's own refusal follows, if it comes to that.
                Happening::Refused { call, .. } if heaps.len() > 1 && !is_tensor(call) => continue,
                Happening::SlabTaken(slab) => {
                    new_slabs.push(*slab);
                    continue;
                }
                Happening::SlabReturned(slab) => {
                    let action = if slab.is_mapping { "segment_unmap" } else { "segment_free" };
                    self.slab_entry(
                        trace,
                        action,
                        &timed,
                        slab,
                        streams.remove(&slab.address).unwrap_or_default(),
                    );
                    continue;
                }
                Happening::Allocated(block) if is_tensor(block) => {
                    for slab in new_slabs.drain(..) {
                        streams.insert(slab.address, block.stream);
                        let action = if slab.is_mapping { "segment_map" } else { "segment_alloc" };
                        self.slab_entry(trace, action, &timed, &slab, block.stream);
                    }
                    (&["alloc"], block, block)
                }
                Happening::Freed { block, free } if is_tensor(block) => {
                    (&["free_requested", "free_completed"], block, free)
                }
                Happening::Allocated(block) => (&["segment_alloc", "alloc"], block, block),
                Happening::Freed { block, free } => {
                    (&["free_requested", "free_completed", "segment_free"], block, free)
                }
                Happening::Refused { call, .. }
                    if call.result == vramtrace_format::CallResult::OUT_OF_MEMORY =>
                {
                    (&["oom"], call, call)
                }
                Happening::Reading(reading) => {
                    free = reading.sample.card.map(|card| card.total - card.used - card.reserved);
                    continue;
                }
                _ => continue,
            };
            for action in actions {
                self.pickler.next_item(trace);
                self.entry(action, &timed, block, call.stack);
                if let Happening::Refused { free_on_card, .. } = timed.what {
                    self.pickler.word("device_free");
                    match free_on_card.or(free) {
                        Some(free) => self.pickler.number(free.0),
                        None => self.pickler.signed(-1),
                    }
                }
                self.pickler.end_dict();
            }
            if matches!(timed.what, Happening::Freed { .. }) {
                self.made_up.remove(&block.address);
            }
            self.flush(FLUSH_BYTES)?;
        }
        let (tensors, others): (Vec<_>, Vec<_>) =
            walk.live_at_end().iter().copied().filter(is_shown).partition(is_tensor);
        let mut slabs: Vec<_> = walk
            .slabs_at_end()
            .iter()
            .filter(|(heap, _)| heaps.contains(heap))
            .map(|(_, slab)| *slab)
            .collect();
        slabs.sort_by_key(|slab| slab.address);
        Ok(Segment::of_slabs(&slabs, &streams, tensors)
            .chain(others.into_iter().map(Segment::around))
            .collect())
    }

    fn slab_entry(
        &mut self,
        trace: &mut Batches,
        action: &'static str,
        timed: &TimedEvent,
        slab: &Slab,
        stream: Stream,
    ) {
        self.pickler.next_item(trace);
        self.entry(
            action,
            timed,
            &Call { address: slab.address, size: slab.size, stream, ..Call::default() },
            slab.stack,
        );
        self.pickler.end_dict();
    }

    /// Leaves its dict open.
    fn entry(&mut self, action: &'static str, timed: &TimedEvent, block: &Call, stack: StackId) {
        self.pickler.begin_dict();
        self.pickler.word("action").word(action);
        if !matches!(timed.what, Happening::Refused { .. }) {
            self.address("addr", block);
        }
        self.pickler.word("size").number(block.size.0);
        self.pickler.word("stream").number(stream(block));
        self.time(timed.time);
        self.stack(stack);
        self.metadata(block.tags);
    }

    fn segment(&mut self, index: DeviceIndex, segment: &Segment) {
        let Segment { whole, blocks, is_small, is_expandable } = segment;
        let block_bytes = |block: &Call| block.size.0.saturating_add(block.rounding_bytes.into());
        let [taken, requested] = [block_bytes, |block: &Call| block.size.0]
            .map(|bytes| blocks.iter().map(bytes).fold(0, u64::saturating_add));
        self.pickler.begin_dict();
        self.pickler.word("device").number(index.0.into());
        self.address("address", whole);
        [
            ("total_size", whole.size.0),
            ("allocated_size", taken),
            ("active_size", taken),
            ("requested_size", requested),
        ]
        .into_iter()
        .for_each(|(key, bytes)| self.pickler.word(key).number(bytes));
        self.pickler.word("stream").number(stream(whole));
        self.pickler.word("segment_type").word(if *is_small { "small" } else { "large" });
        self.pickler.word("segment_pool_id").pair([0, 0]);
        self.pickler.word("is_expandable").boolean(*is_expandable);
        self.stack(whole.stack);
        let mut list = self.pickler.word("blocks").begin_list();
        for (block, is_live) in &segment.with_gaps() {
            self.pickler.next_item(&mut list);
            self.pickler.begin_dict();
            self.address("address", block);
            self.pickler.word("size").number(block_bytes(block));
            self.pickler.word("requested_size").number(if *is_live { block.size.0 } else { 0 });
            self.pickler.word("state").word(if *is_live { "active_allocated" } else { "inactive" });
            self.stack(block.stack);
            self.pickler.end_dict();
        }
        self.pickler.end_list(list);
        self.pickler.end_dict();
    }

    /// Each is an annotation that ends as it starts.
    fn marks(&mut self) -> Result<(), ExportError> {
        let mut annotations = self.pickler.word("external_annotations").begin_list();
        let events = (!self.export.report.marks.is_empty()).then(|| self.export.walk()).transpose()?;
        for timed in events.into_iter().flatten() {
            let TimedEvent { time, what: Happening::Mark(name), .. } = timed? else { continue };
            for stage in ["START", "END"] {
                self.pickler.next_item(&mut annotations);
                self.pickler.begin_dict();
                self.pickler.word("name").text(&vramtrace_text::words::inert(&name));
                self.pickler.word("stage").word(stage);
                self.pickler.word("device").number(0);
                self.time(time);
                self.pickler.end_dict();
            }
            self.flush(FLUSH_BYTES)?;
        }
        self.pickler.end_list(annotations);
        Ok(())
    }

    fn time(&mut self, time: Nanos) {
        let micros = (Nanos(self.export.report.started_unix_ns.unwrap_or(0)) + time).0 / 1000;
        self.pickler.word("time_us").number(micros.max(1));
    }

    fn address(&mut self, key: &'static str, block: &Call) {
        let address = match block.device_address().0 {
            real @ ..FIRST_MADE_UP_ADDRESS => real,
            _ => *self.made_up.entry(block.address).or_insert_with(|| {
                let next = self.next_address.saturating_add(block.size.0);
                std::mem::replace(&mut self.next_address, next)
            }),
        };
        self.pickler.word(key).number(address);
    }

    fn stack(&mut self, stack: StackId) {
        self.pickler.word("frames");
        if let Some(slot) = self.stacks.get(&stack) {
            return self.pickler.recall(*slot);
        }
        let mut list = self.pickler.begin_list();
        for frame in self.export.frames(&self.attribution.stack_lines(stack)) {
            self.pickler.next_item(&mut list);
            if let Some(slot) = self.frames.get(&frame) {
                self.pickler.recall(*slot);
                continue;
            }
            self.pickler.begin_dict();
            self.pickler.word("name").text(&frame.name);
            self.pickler.word("filename").text(&frame.file);
            self.pickler.word("line").number(frame.line.into());
            self.pickler.end_dict();
            self.frames.insert(frame, self.pickler.remember());
        }
        self.pickler.end_list(list);
        self.stacks.insert(stack, self.pickler.remember());
    }

    /// As PyTorch stores a dict: in JSON.
    fn metadata(&mut self, set: TagSetId) {
        if set == TagSetId::NONE {
            return;
        }
        self.pickler.word("user_metadata");
        if let Some(slot) = self.tags.get(&set) {
            return self.pickler.recall(*slot);
        }
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        self.export.tags(set).for_each(|tag| by_key.entry(&tag.key).or_default().push(&tag.value));
        let value = |values: Vec<_>| {
            if let [only] = *values { serde_json::json!(only) } else { serde_json::json!(values) }
        };
        let object: serde_json::Value =
            by_key.into_iter().map(|(key, values)| (key.clone(), value(values))).collect();
        self.pickler.text(&vramtrace_text::words::inert_json(object.to_string()));
        self.tags.insert(set, self.pickler.remember());
    }

    fn flush(&mut self, from_bytes: usize) -> Result<(), ExportError> {
        if self.pickler.bytes.len() >= from_bytes {
            self.out.write_all(&self.pickler.bytes)?;
            self.pickler.bytes.clear();
        }
        Ok(())
    }
}

fn stream(block: &Call) -> u64 {
    if matches!(block.stream, Stream::NONE | Stream::LEGACY) { 0 } else { block.stream.into() }
}
