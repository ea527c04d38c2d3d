//! From a pickle's values to traces. Unknown keys and actions are passed over.

use vramtrace_format::{Address, Bytes, Clock, Definitions, Names, Source, Stream};

use super::frames::Frames;
use super::labels::{self, Labels};
use super::{Action, Annotation, DeviceTrace, EXPORT_KEY, Entry, UNKNOWN_FREE};
use crate::ImportError;
use crate::pickle::{Arena, Value};

/// Each device's tensors are a sub-allocator, whose ID is one byte.
const MAX_DEVICES: usize = 1 << u8::BITS;

pub struct Snapshot {
    pub source: Source,
    pub clock: Clock,
    /// By index.
    pub devices: Vec<DeviceTrace>,
    pub has_final_state: bool,
    pub annotations: Vec<Annotation>,
    pub definitions: Definitions,
    pub names: Names,
    pub labels: Labels,
    pub has_pinned_memory: bool,
    pub was_incomplete: bool,
}

pub struct Parser<'a> {
    pub arena: &'a Arena,
    pub frames: Frames<'a>,
    pub labels: Labels,
    pub devices: Vec<DeviceTrace>,
    /// For each container.
    is_read: Vec<bool>,
}

pub fn snapshot(arena: &Arena, root: Value) -> Result<Snapshot, ImportError> {
    let keys = ["segments", "device_traces", "external_annotations", "host_segments", EXPORT_KEY];
    // `memory_snapshot()` gives the segments alone.
    let [segments, traces, annotations, pinned, export] = arena.fields(root, keys).unwrap_or([
        root,
        Value::NOTHING,
        Value::NOTHING,
        Value::NOTHING,
        Value::NOTHING,
    ]);
    if arena.list(segments).or(arena.list(traces)).is_none() {
        return Err(malformed("it has neither segments nor device_traces"));
    }
    let items = |list| arena.list(list).unwrap_or_default();
    let mut parser = Parser {
        arena,
        frames: Frames::new(arena),
        labels: Labels::default(),
        devices: Vec::new(),
        is_read: vec![false; arena.containers()],
    };
    items(segments).iter().try_for_each(|segment| parser.segment(*segment))?;
    let [source, is_whole, has_times] =
        arena.fields(export, ["source", "is_whole", "has_times"]).unwrap_or([Value::NOTHING; 3]);
    let is_export = arena.dict(export).is_some();
    let mut is_timed = false;
    for (index, trace) in items(traces).iter().enumerate() {
        let trace = arena.list(*trace).ok_or_else(|| malformed("a trace is not a list"))?;
        is_timed |= !trace.is_empty() && parser.trace(index as u64, trace)?;
    }
    let clock = if is_timed && (!is_export || arena.number(has_times) == Some(1)) {
        Clock::default()
    } else {
        Clock::Events
    };
    let annotations = items(annotations)
        .iter()
        .filter(|_| clock.is_time())
        .map(|annotation| parser.annotation(*annotation));
    let mut annotations: Vec<_> = annotations.filter_map(Result::transpose).collect::<Result<_, _>>()?;
    annotations.sort_by_key(|annotation| annotation.stamp);

    let Parser { frames, labels, mut devices, .. } = parser;
    for device in &mut devices {
        // An export's segments are made up.
        device.cache.take_if(|_| is_export);
        if !clock.is_time() && is_timed {
            device.entries.iter_mut().zip(1..).for_each(|(entry, position)| entry.stamp = position);
        }
    }
    let is_simulated = frames.are_simulated() || arena.text(source) == Source::Simulator.name().as_bytes();
    let (definitions, names) = frames.finish();
    Ok(Snapshot {
        source: if is_simulated { Source::Simulator } else { Source::PyTorch },
        clock,
        devices,
        has_final_state: arena.list(segments).is_some(),
        annotations,
        definitions,
        names,
        labels,
        has_pinned_memory: !items(pinned).is_empty(),
        was_incomplete: is_export && arena.number(is_whole) != Some(1),
    })
}

impl Parser<'_> {
    /// PyTorch shares only frames. Sharing more would let a small file stand for a vast one.
    pub fn record<const COUNT: usize>(
        &mut self,
        what: &str,
        dict: Value,
        keys: [&str; COUNT],
    ) -> Result<[Value; COUNT], ImportError> {
        match dict.container().zip(self.arena.fields(dict, keys)) {
            None => Err(malformed(&format!("{what} is not a dict"))),
            Some((container, _)) if self.is_read[container] => {
                Err(malformed(&format!("it refers to {what} more than once")))
            }
            Some((container, fields)) => {
                self.is_read[container] = true;
                Ok(fields)
            }
        }
    }

    pub fn required(&self, value: Value, what: &str, key: &str) -> Result<u64, ImportError> {
        self.arena.number(value).ok_or_else(|| malformed(&format!("{what} has no {key}, or a negative one")))
    }

    pub fn device(&mut self, index: u64) -> Result<&mut DeviceTrace, ImportError> {
        let index = usize::try_from(index)
            .ok()
            .filter(|index| *index < MAX_DEVICES)
            .ok_or(ImportError::TooMany { what: "devices", limit: MAX_DEVICES })?;
        self.devices.resize_with(self.devices.len().max(index + 1), DeviceTrace::default);
        Ok(&mut self.devices[index])
    }

    pub fn stream(&self, handle: Value) -> Stream {
        self.arena.number(handle).map_or(Stream::NONE, |handle| handle.max(1).into())
    }

    /// True if it has times.
    fn trace(&mut self, device: u64, trace: &[Value]) -> Result<bool, ImportError> {
        const WHAT: &str = "a trace's entry";
        let keys = [
            "action",
            "addr",
            "size",
            "stream",
            "frames",
            "time_us",
            "user_metadata",
            "compile_context",
            "device_free",
        ];
        let (mut entries, mut positions) = (Vec::new(), Vec::new());
        for (dict, position) in trace.iter().zip(1..) {
            let [action, address, size, stream, frames, time, metadata, context, free] =
                self.record(WHAT, *dict, keys)?;
            let action = match self.arena.text(action) {
                b"alloc" => Action::Allocate,
                b"free_requested" => Action::RequestFree,
                b"free_completed" | b"free" => Action::Free,
                b"segment_alloc" | b"segment_map" => Action::Reserve,
                b"segment_free" | b"segment_unmap" => Action::Release,
                b"oom" => Action::Refuse,
                b"annotate" => Action::Annotate,
                b"" => return Err(malformed("a trace's entry has no action")),
                _ => continue,
            };
            let stamp = self.arena.number(time).unwrap_or(0);
            entries.try_reserve(1).map_err(crate::PickleError::from)?;
            positions.extend((stamp == 0).then_some(position));
            entries.push(Entry {
                action,
                stamp,
                address: match action {
                    Action::Refuse => self.arena.number(free).map_or(UNKNOWN_FREE, Address),
                    _ => Address(self.required(address, WHAT, "addr")?),
                },
                size: Bytes(if action == Action::Annotate { 0 } else { self.required(size, WHAT, "size")? }),
                stream: self.stream(stream),
                stack: self.frames.stack(frames)?,
                label: self.labels.intern(self.arena.text(metadata), self.arena.text(context)),
            });
        }
        let is_timed = positions.len() < entries.len();
        if !is_timed {
            entries.iter_mut().zip(positions).for_each(|(entry, position)| entry.stamp = position);
        }
        self.device(device)?.entries = entries;
        Ok(is_timed)
    }

    fn annotation(&mut self, dict: Value) -> Result<Option<Annotation>, ImportError> {
        let [name, stage, time] = self.record("an annotation", dict, ["name", "stage", "time_us"])?;
        Ok(self.arena.number(time).map(|stamp| Annotation {
            stamp,
            name: labels::shortened(&String::from_utf8_lossy(self.arena.text(name))),
            is_start: self.arena.text(stage) == b"START",
        }))
    }
}

pub fn malformed(why: &str) -> ImportError {
    ImportError::NotPyTorch(why.to_owned())
}
