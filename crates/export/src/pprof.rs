//! A heap profile, as `profile.proto` has it, gzipped.

use std::io::Write;
use std::sync::Arc;

use flate2::write::GzEncoder;
use foldhash::HashMap;
use vramtrace_analysis::profile::{Profiler, Sample};
use vramtrace_analysis::walk::Span;
use vramtrace_analysis::{Site, StackLine};
use vramtrace_render::Label;
use vramtrace_render::sentences::{caveats, phrases};
use vramtrace_text::words;

use crate::export::{Export, ExportError, Frame};
use crate::protobuf::Message;

mod field {
    pub const SAMPLE_TYPE: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const MAPPING: u32 = 3;
    pub const LOCATION: u32 = 4;
    pub const FUNCTION: u32 = 5;
    pub const STRING: u32 = 6;
    pub const TIME_NANOS: u32 = 9;
    pub const PERIOD_TYPE: u32 = 11;
    pub const PERIOD: u32 = 12;
    pub const COMMENT: u32 = 13;
    /// In a mapping, a location or a function.
    pub const ID: u32 = 1;
    /// In a value's type, or a label.
    pub const KEY: u32 = 1;
    pub const VALUE: u32 = 2;
    pub const SAMPLE_LOCATIONS: u32 = 1;
    pub const SAMPLE_VALUES: u32 = 2;
    pub const SAMPLE_LABEL: u32 = 3;
    pub const MAPPING_FILE: u32 = 5;
    /// Has functions, file names and line numbers, so pprof looks for no binary.
    pub const MAPPING_HAS: [u32; 3] = [7, 8, 9];
    pub const LOCATION_MAPPING: u32 = 2;
    pub const LOCATION_LINE: u32 = 4;
    pub const LINE_FUNCTION: u32 = 1;
    pub const LINE_NUMBER: u32 = 2;
    pub const FUNCTION_NAME: u32 = 2;
    pub const FUNCTION_FILE: u32 = 4;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profile {
    Peak,
    End,
    Growth,
}

const ONLY_MAPPING: u64 = 1;

pub fn write(export: &Export<'_>, profile: Profile, out: &mut dyn Write) -> Result<(), ExportError> {
    let (profiler, report) = (Profiler::new(export.recording, export.rules), export.report);
    let (samples, what) = match (profile, export.span == Span::WHOLE) {
        (Profile::Peak, true) => (profiler.at_peak(), "each GPU at its own peak"),
        (Profile::Peak, false) => {
            (profiler.at_highest(|| export.events())?, "each GPU at its highest in the range")
        }
        (Profile::End, _) => (profiler.at_end(export.events()?)?, "what was live at the end"),
        (Profile::Growth, true) => (Profiler::gains(report), "what each leak candidate gained"),
        (Profile::Growth, false) => {
            (profiler.change(export.events()?)?, "the end of the range, less its start")
        }
    };
    let mut writer = Writer::default();
    writer.string("");
    for (kind, unit) in [("inuse_objects", "count"), ("inuse_space", "bytes")] {
        let value_type = writer.pair(kind, unit);
        writer.add(field::SAMPLE_TYPE, value_type);
    }
    let period_type = writer.pair("space", "bytes");
    writer.add(field::PERIOD_TYPE, period_type);
    let program = Message::default()
        .number(field::ID, ONLY_MAPPING)
        .number(field::MAPPING_FILE, writer.string(&phrases::subject(report)));
    writer.add(
        field::MAPPING,
        field::MAPPING_HAS.into_iter().fold(program, |mapping, has| mapping.number(has, 1)),
    );
    // A sub-allocator's blocks would count twice, and the host's are not VRAM.
    for sample in
        samples.iter().filter(|sample| export.gpu(sample.place).is_some() && export.wants(sample.place))
    {
        writer.sample(export, sample);
    }

    let comments: Vec<_> = caveats::warnings(report)
        .chain([format!("Requested GPU memory: {what}.")])
        .map(|text| writer.string(&text))
        .collect();
    let whole = writer
        .profile
        .numbers(field::COMMENT, comments)
        .number(field::PERIOD, 1)
        .number(field::TIME_NANOS, report.started_unix_ns.unwrap_or(0));
    let mut gzip = GzEncoder::new(out, flate2::Compression::default());
    gzip.write_all(&whole.0)?;
    Ok(gzip.try_finish()?)
}

#[derive(Default)]
struct Writer {
    profile: Message,
    strings: HashMap<String, u64>,
    /// Each is a function and a location, with one ID for both.
    frames: HashMap<Frame, u64>,
    /// The same for the samples' sites, by their addresses.
    sites: HashMap<*const Site, u64>,
}

impl Writer {
    fn add(&mut self, field: u32, message: Message) {
        self.profile = std::mem::take(&mut self.profile).message(field, message);
    }

    fn string(&mut self, text: &str) -> u64 {
        let next = self.strings.len() as u64;
        let index = *self.strings.entry(text.to_owned()).or_insert(next);
        if index == next {
            self.add(field::STRING, Message(words::inert(text).into_bytes()));
        }
        index
    }

    fn pair(&mut self, key: &str, value: &str) -> Message {
        Message::default().number(field::KEY, self.string(key)).number(field::VALUE, self.string(value))
    }

    fn location(&mut self, frame: Frame) -> u64 {
        let next = self.frames.len() as u64 + 1;
        let id = *self.frames.entry(frame.clone()).or_insert(next);
        if id == next {
            let with_id = || Message::default().number(field::ID, id);
            let function = with_id()
                .number(field::FUNCTION_NAME, self.string(&frame.name))
                .number(field::FUNCTION_FILE, self.string(&frame.file));
            self.add(field::FUNCTION, function);
            let line = Message::default()
                .number(field::LINE_FUNCTION, id)
                .number(field::LINE_NUMBER, frame.line.into());
            self.add(
                field::LOCATION,
                with_id().number(field::LOCATION_MAPPING, ONLY_MAPPING).message(field::LOCATION_LINE, line),
            );
        }
        id
    }

    fn sample(&mut self, export: &Export<'_>, sample: &Sample) {
        let mut locations = Vec::new();
        for line in &sample.stack {
            let StackLine::Frame(site) = line else { continue };
            let known = self.sites.get(&Arc::as_ptr(site)).copied();
            let id = known.unwrap_or_else(|| self.location(Frame::of(site)));
            locations.push(*self.sites.entry(Arc::as_ptr(site)).or_insert(id));
        }
        let unknown =
            locations.is_empty().then(|| Frame { name: "an unknown site".to_owned(), ..Frame::default() });
        // The frames of an empty stack are the simulator's label, or none.
        locations.extend(unknown.into_iter().chain(export.frames(&[])).map(|frame| self.location(frame)));
        let (place, verdict) =
            (export.place_name(sample.place), sample.verdict.map(|verdict| verdict.label()));
        let labels = [("device", &*place), ("source", export.report.source.name())]
            .into_iter()
            .chain(verdict.as_deref().map(|verdict| ("verdict", verdict)))
            .chain(sample.tags.iter().map(|tag| (&*tag.key, &*tag.value)));
        let message = Message::default()
            .numbers(field::SAMPLE_LOCATIONS, locations)
            .numbers(field::SAMPLE_VALUES, [sample.blocks, sample.bytes].map(i64::cast_unsigned));
        let message = labels.fold(message, |message, (key, value)| {
            message.message(field::SAMPLE_LABEL, self.pair(key, value))
        });
        self.add(field::SAMPLE, message);
    }
}
