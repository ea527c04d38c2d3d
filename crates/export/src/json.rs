//! Every event as JSON, one on each line. `docs/interop.md` lists the fields, none of which may go or change.

use std::collections::BTreeSet;
use std::io::Write;

use serde::Serialize;
use serde_json::json;
use vramtrace_analysis::walk::Happening;
use vramtrace_analysis::{Ledger, StackLine};
use vramtrace_format::{Bytes, StackId, TagSetId};
use vramtrace_render::json::{Flaw, Site, Tag};
use vramtrace_text::words;

use crate::export::{Export, ExportError, call_of};

const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Event<T> {
    event: &'static str,
    seconds: Option<f64>,
    #[serde(flatten)]
    rest: T,
}

#[derive(Serialize)]
struct Call<'a> {
    place: &'a str,
    /// As text, since JavaScript's numbers cannot hold it.
    address: String,
    bytes: Option<Bytes>,
    live_bytes: Option<Bytes>,
    stack: Option<StackId>,
    free_stack: Option<StackId>,
    tags: Option<TagSetId>,
    thread: Option<u32>,
    stream: Option<String>,
    call: &'static str,
}

#[derive(Serialize)]
struct Stack<S> {
    id: StackId,
    site: S,
    frames: Vec<S>,
}

pub fn write(export: &Export<'_>, out: &mut dyn Write) -> Result<(), ExportError> {
    let report = export.report;
    let cards = report
        .devices
        .iter()
        .map(|gpu| gpu.card.as_ref())
        .chain(report.logs.iter().map(|gpu| Some(&gpu.device)));
    let devices = cards.map(|card| {
        json!({
            "index": card.map(|card| card.index),
            "uuid": card.map(|card| &card.uuid),
            "name": card.map(|card| &card.name),
            "capacity_bytes": card.map(|card| card.capacity),
        })
    });
    let head = json!({
        "schema": SCHEMA,
        "source": report.source.name(),
        "complete": report.complete,
        "flaws": Flaw::all_of(report),
        "program": report.program,
        "pid": report.pid,
        "started_unix_ns": report.started_unix_ns,
        "devices": devices.collect::<Vec<_>>(),
    });
    write!(out, "{}", text(&head).strip_suffix('}').unwrap_or_default())?;

    let (mut stacks, mut tag_sets, mut list) =
        (BTreeSet::new(), BTreeSet::new(), List::begin(out, "events")?);
    for timed in export.events()? {
        let timed = timed?;
        let (seconds, place) = (
            report.clock.is_time().then(|| timed.time.as_seconds()),
            timed.place.map(|place| export.place_name(place)),
        );
        let (event, rest) = match (call_of(&timed), &timed.what) {
            (Some((event, block, call)), _) => {
                let known = |stack: StackId| (stack != StackId::UNKNOWN).then_some(stack);
                let [bytes, live_bytes] = export.sizes(&timed, block);
                let rest = Call {
                    place: place.as_deref().unwrap_or_default(),
                    address: format!("{:#x}", block.device_address().0),
                    bytes,
                    live_bytes,
                    stack: known(block.stack),
                    free_stack: known(call.stack).filter(|_| matches!(timed.what, Happening::Freed { .. })),
                    tags: (block.tags != TagSetId::NONE).then_some(block.tags),
                    thread: (call.thread.0 > 0).then_some(call.thread.0),
                    stream: Some(u64::from(call.stream))
                        .filter(|handle| *handle > 0)
                        .map(|handle| format!("{handle:#x}")),
                    call: call.api.name(),
                };
                stacks.extend(rest.stack.into_iter().chain(rest.free_stack));
                tag_sets.extend(rest.tags);
                list.add(&Event { event, seconds, rest })?;
                continue;
            }
            (_, Happening::Mark(name)) => ("mark", json!({"name": name})),
            (_, Happening::Reading(reading)) => {
                let ledger = Ledger::new(reading);
                let reserved = reading.sample.pools_reserved;
                (
                    "reading",
                    json!({"place": place, "device_used_bytes": ledger.nvml_bytes, "process_bytes": ledger.process_bytes, "pools_reserved_bytes": reserved}),
                )
            }
            (_, Happening::Telemetry(sample)) => {
                let processes = sample.processes.iter().map(
                    |process| json!({"pid": process.pid, "name": process.name, "used_bytes": process.used}),
                );
                let rest = json!({
                    "place": place,
                    "used_bytes": sample.used_bytes(),
                    "utilisation_percent": sample.utilisation_percent,
                    "temperature_celsius": sample.temperature_celsius,
                    "power_watts": sample.power_milliwatts.map(|milliwatts| f64::from(milliwatts) / 1000.0),
                    "processes": processes.collect::<Vec<_>>(),
                });
                ("sample", rest)
            }
            _ => continue,
        };
        list.add(&Event { event, seconds, rest })?;
    }

    let (attribution, mut list) = (export.attribution(), List::begin(list.end()?, "stacks")?);
    for id in stacks {
        let (site, lines) = (attribution.site_and_path(id).0, attribution.stack_lines(id));
        let frames = lines
            .iter()
            .filter_map(|line| if let StackLine::Frame(site) = line { Some(Site::new(site)) } else { None });
        list.add(&Stack { id, site: Site::new(&site), frames: frames.collect() })?;
    }
    let mut list = List::begin(list.end()?, "tags")?;
    tag_sets.into_iter().try_for_each(|id| {
        list.add(&json!({"id": id, "tags": export.tags(id).map(Tag::new).collect::<Vec<_>>()}))
    })?;
    Ok(writeln!(list.end()?, "}}")?)
}

struct List<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
}

impl<'a> List<'a> {
    fn begin(out: &'a mut dyn Write, key: &str) -> std::io::Result<Self> {
        write!(out, ",\n\"{key}\":[").map(|()| Self { out, separator: "\n" })
    }

    fn add(&mut self, item: &impl Serialize) -> std::io::Result<()> {
        write!(self.out, "{}{}", std::mem::replace(&mut self.separator, ",\n"), text(item))
    }

    fn end(self) -> std::io::Result<&'a mut dyn Write> {
        write!(self.out, "\n]").map(|()| self.out)
    }
}

fn text(value: &impl Serialize) -> String {
    words::inert_json(serde_json::to_string(value).expect("plain data"))
}
