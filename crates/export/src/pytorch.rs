//! PyTorch's snapshot, for its viewer. That needs a segment around every block, so each gets its own.

use std::collections::BTreeMap;
use std::io::Write;

use foldhash::HashMap;
use vramtrace_analysis::Attribution;
use vramtrace_analysis::walk::{Happening, TimedEvent};
use vramtrace_format::{Address, Bytes, Call, DeviceIndex, Nanos, Place, StackId, Stream, TagSetId};
use vramtrace_interop::{Batches, EXPORT_KEY, Pickler, Slot};

use crate::export::{Export, ExportError, Frame};

const FLUSH_BYTES: usize = 64 << 10;
/// The viewer's numbers are doubles. Handles, which have no address, are given one from here on.
const FIRST_MADE_UP_ADDRESS: u64 = 1 << 50;
const MAX_SMALL_SEGMENT: Bytes = Bytes(1 << 20);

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
    let devices: BTreeMap<_, _> = wanted.filter_map(|gpu| Some((gpu.gpu()?, gpu.place()))).collect();
    let (mut live, mut traces) = (Vec::new(), writer.pickler.word("device_traces").begin_list());
    for index in (0..devices.keys().map(|index| index.0 + 1).max().unwrap_or(1)).map(DeviceIndex) {
        writer.pickler.next_item(&mut traces);
        let mut trace = writer.pickler.begin_list();
        if let Some(place) = devices.get(&index) {
            live.extend(writer.trace(*place, &mut trace)?.into_iter().map(|block| (index, block)));
        }
        writer.pickler.end_list(trace);
    }
    writer.pickler.end_list(traces);

    let mut segments = writer.pickler.word("segments").begin_list();
    for (index, block) in live {
        writer.pickler.next_item(&mut segments);
        writer.segment(index, &block);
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

    /// Returns the blocks that are live at its end.
    fn trace(&mut self, place: Place, trace: &mut Batches) -> Result<Vec<Call>, ExportError> {
        let (mut walk, mut free) = (self.export.walk()?, None);
        for timed in walk.by_ref() {
            let timed = timed?;
            let (actions, block, call): (&[_], _, _) = match &timed.what {
                _ if timed.place != Some(place) => continue,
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
        Ok(walk.live_at_end().iter().filter(|block| block.place == place).copied().collect())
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

    fn segment(&mut self, index: DeviceIndex, block: &Call) {
        self.pickler.begin_dict();
        self.pickler.word("device").number(index.0.into());
        self.address("address", block);
        ["total_size", "allocated_size", "active_size", "requested_size"]
            .into_iter()
            .for_each(|key| self.pickler.word(key).number(block.size.0));
        self.pickler.word("stream").number(stream(block));
        self.pickler.word("segment_type").word(if block.size <= MAX_SMALL_SEGMENT {
            "small"
        } else {
            "large"
        });
        self.pickler.word("segment_pool_id").pair([0, 0]);
        self.pickler.word("is_expandable").boolean(false);
        self.stack(block.stack);
        let blocks = self.pickler.word("blocks").begin_list();
        self.pickler.begin_dict();
        self.address("address", block);
        ["size", "requested_size"].into_iter().for_each(|key| self.pickler.word(key).number(block.size.0));
        self.pickler.word("state").word("active_allocated");
        self.stack(block.stack);
        self.pickler.end_dict();
        self.pickler.end_list(blocks);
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
        let address = match block.address.0 {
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
    if matches!(block.stream, Stream::None | Stream::Legacy) { 0 } else { block.stream.into() }
}
