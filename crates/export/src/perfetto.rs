//! A Perfetto trace: a counter for each figure, and an instant for each call and mark.

use std::io::{self, Write};

use foldhash::HashMap;
use vramtrace_analysis::Ledger;
use vramtrace_analysis::walk::Happening;
use vramtrace_format::{Nanos, Place};
use vramtrace_text::ClockWords;
use vramtrace_text::words;

use crate::export::{Export, ExportError, Sites, call_of};
use crate::protobuf::Message;

mod field {
    pub const PACKET: u32 = 1;
    pub const PACKET_TIMESTAMP: u32 = 8;
    pub const PACKET_SEQUENCE: u32 = 10;
    pub const PACKET_EVENT: u32 = 11;
    pub const PACKET_TRACK: u32 = 60;
    pub const TRACK_UUID: u32 = 1;
    pub const TRACK_NAME: u32 = 2;
    pub const TRACK_COUNTER: u32 = 8;
    pub const COUNTER_UNIT: u32 = 3;
    pub const COUNTER_UNIT_NAME: u32 = 6;
    pub const EVENT_ANNOTATION: u32 = 4;
    pub const EVENT_TYPE: u32 = 9;
    pub const EVENT_TRACK: u32 = 11;
    pub const EVENT_NAME: u32 = 23;
    pub const EVENT_COUNTER: u32 = 30;
    pub const ANNOTATION_NUMBER: u32 = 3;
    pub const ANNOTATION_TEXT: u32 = 6;
    pub const ANNOTATION_POINTER: u32 = 7;
    pub const ANNOTATION_NAME: u32 = 10;
}

const TYPE_INSTANT: u64 = 3;
const TYPE_COUNTER: u64 = 4;
const UNIT_BYTES: u64 = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Instants(&'static str),
    Size(&'static str),
    /// With its unit.
    Figure(&'static str, &'static str),
    Process(u32),
}

pub fn write(export: &Export<'_>, out: &mut dyn Write) -> Result<(), ExportError> {
    let (mut sites, mut writer) =
        (Sites::new(export), Writer { export, out, tracks: HashMap::default(), place: None, time: Nanos(0) });
    for timed in export.events()? {
        let timed = timed?;
        (writer.place, writer.time) = (timed.place, timed.time);
        match (call_of(&timed), &timed.what) {
            (Some((event, block, _)), _) => {
                let named = |name| Message::default().text(field::ANNOTATION_NAME, name);
                let tags = Some(export.tags_text(block.tags)).filter(|tags| !tags.is_empty());
                let [size, level] = export.sizes(&timed, block);
                let annotations = [
                    size.map(|size| named("bytes").number(field::ANNOTATION_NUMBER, size.0)),
                    Some(named("address").number(field::ANNOTATION_POINTER, block.device_address().0)),
                    tags.map(|tags| named("tags").text(field::ANNOTATION_TEXT, &words::inert(tags))),
                ];
                let name = format!("{event} {}", sites.of(block.stack).short_label());
                writer.instant(
                    if matches!(timed.what, Happening::Refused { .. }) { "failures" } else { "calls" },
                    &name,
                    annotations.into_iter().flatten(),
                )?;
                writer.count(Track::Size("live"), level.map(|level| level.0))?;
            }
            (_, Happening::Mark(name)) => writer.instant("marks", name, [])?,
            (_, Happening::Reading(reading)) => {
                let ledger = Ledger::new(reading);
                for (name, size) in [
                    ("reserved by pools", reading.sample.pools_reserved),
                    ("this process, by NVML", ledger.process_bytes),
                    ("the card, by NVML", ledger.nvml_bytes),
                ] {
                    writer.count(Track::Size(name), size.map(|size| size.0))?;
                }
            }
            (_, Happening::Telemetry(sample)) => {
                writer.count(Track::Size("memory used"), sample.used_bytes().map(|used| used.0))?;
                writer
                    .count(Track::Figure("utilisation", "%"), sample.utilisation_percent.map(Into::into))?;
                writer
                    .count(Track::Figure("temperature", "°C"), sample.temperature_celsius.map(Into::into))?;
                writer.count(Track::Figure("power", "mW"), sample.power_milliwatts.map(Into::into))?;
                sample.processes.iter().try_for_each(|process| {
                    writer.count(Track::Process(process.pid), process.used.map(|used| used.0))
                })?;
            }
            _ => {}
        }
    }
    Ok(())
}

struct Writer<'a> {
    export: &'a Export<'a>,
    out: &'a mut dyn Write,
    tracks: HashMap<(Option<Place>, Track), u64>,
    /// Of the event that is being written.
    place: Option<Place>,
    time: Nanos,
}

impl Writer<'_> {
    fn count(&mut self, track: Track, value: Option<u64>) -> io::Result<()> {
        value.map_or(Ok(()), |value| {
            self.event(track, TYPE_COUNTER, Message::default().number(field::EVENT_COUNTER, value))
        })
    }

    fn instant(
        &mut self,
        track: &'static str,
        name: &str,
        annotations: impl IntoIterator<Item = Message>,
    ) -> io::Result<()> {
        let event = Message::default().text(field::EVENT_NAME, &words::inert(name));
        self.event(
            Track::Instants(track),
            TYPE_INSTANT,
            annotations.into_iter().fold(event, |event, each| event.message(field::EVENT_ANNOTATION, each)),
        )
    }

    fn event(&mut self, track: Track, kind: u64, event: Message) -> io::Result<()> {
        let next = self.tracks.len() as u64 + 1;
        let uuid = *self.tracks.entry((self.place, track)).or_insert(next);
        if uuid == next {
            self.packet(field::PACKET_TRACK, self.descriptor(track).number(field::TRACK_UUID, uuid))?;
        }
        self.packet(
            field::PACKET_EVENT,
            event.number(field::EVENT_TYPE, kind).number(field::EVENT_TRACK, uuid),
        )
    }

    /// Each track's name has the caveats, since any one can be pinned or shared alone.
    fn descriptor(&self, track: Track) -> Message {
        let in_bytes = || Some(Message::default().number(field::COUNTER_UNIT, UNIT_BYTES));
        let (name, counter) = match track {
            Track::Instants(name) => (name.to_owned(), None),
            Track::Size(name) => (name.to_owned(), in_bytes()),
            Track::Process(pid) => (format!("process {pid}"), in_bytes()),
            Track::Figure(name, unit) => {
                (name.to_owned(), Some(Message::default().text(field::COUNTER_UNIT_NAME, unit)))
            }
        };
        let report = self.export.report;
        let parts = [
            self.export.is_simulated().then(|| "SIMULATED".to_owned()),
            self.place.map(|place| self.export.place_name(place) + ":"),
            Some(name),
            (!report.complete).then(|| "(incomplete)".to_owned()),
            report.clock.noun().map(|noun| format!("(no times: a second stands for one {noun})")),
        ];
        let named = Message::default().text(
            field::TRACK_NAME,
            &words::inert(parts.into_iter().flatten().collect::<Vec<_>>().join(" ")),
        );
        counter.into_iter().fold(named, |named, counter| named.message(field::TRACK_COUNTER, counter))
    }

    fn packet(&mut self, field: u32, contents: Message) -> io::Result<()> {
        let packet = Message::default()
            .number(field::PACKET_TIMESTAMP, self.time.0)
            .number(field::PACKET_SEQUENCE, 1)
            .message(field, contents);
        self.out.write_all(&Message::default().message(field::PACKET, packet).0)
    }
}
