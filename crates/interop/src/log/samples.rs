//! Gives a log's rows their GPUs and times, and makes a snapshot's items of them.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;

use vramtrace_format::{
    CardMemory, Chunk, Clock, Coverage, Definitions, Device, DeviceIndex, End, Event, EventIndex, EventRun,
    Item, Nanos, Note, Process, Provenance, Source, Telemetry, UnreadLines,
};

use super::rows::Row;
use super::stamps::Stopwatch;
use super::table::Table;
use super::turns::Turns;
use super::{LogError, LogOptions};
use crate::ImportError;

const ROWS_PER_RUN: usize = 4096;
/// Enough to see how many GPUs take turns.
const ROWS_AHEAD: usize = 128;
/// One list of processes is printed within this.
const MAX_LIST_TIME: Nanos = Nanos(100_000_000);
const MAX_GPUS: usize = 256;
const MAX_LISTED: usize = 1024;
/// Summer time, and some logs joined in the wrong order.
const MAX_STEPS_BACK: u64 = 16;

pub fn items<R: Read>(
    mut table: Table<R>,
    options: LogOptions,
) -> Result<impl Iterator<Item = Result<Item, ImportError>>, ImportError> {
    let ahead: VecDeque<_> =
        std::iter::from_fn(|| table.next().transpose()).take(ROWS_AHEAD).collect::<Result<_, _>>()?;
    let first = ahead.front().ok_or(LogError::Empty)?;
    let stopwatch = first.stamp.filter(|_| options.interval.is_none()).map(Stopwatch::new);
    let (source, mut notes) = (first.source.unwrap_or(Source::NvidiaSmi), Vec::new());
    let turns = Turns::new(&ahead, options.gpus, &mut notes)?;
    if first.is_of_a_process && first.stamp.is_none() && ahead.len() > 1 {
        notes.push("The log has no timestamps, so a new sample is assumed to begin at each header, or where a process is listed again.".to_owned());
    }
    if first.index.is_none() && first.names_its_gpu() {
        notes.push(
            "The log has no index column, so GPUs are numbered in the order in which they appear.".to_owned(),
        );
    }
    if stopwatch.as_ref().is_some_and(Stopwatch::counts_days) {
        notes.push("The log's timestamps are read as spreadsheet dates, which count days.".to_owned());
    }
    let is_timed = stopwatch.is_some() || options.interval.is_some();
    if !is_timed && ahead.len() > 1 {
        notes.push(
            "The log has no timestamps, so samples are numbered instead. Give the time between samples with --interval."
                .to_owned(),
        );
    }
    let started_unix_ns =
        stopwatch.as_ref().and_then(|watch| watch.started_unix_ns(options.utc_offset_minutes)).unwrap_or(0);
    let kind = if first.source.is_some() { "vramtrace monitor log" } else { "nvidia-smi log" };
    let mut sampler = Some(Sampler {
        clock: if is_timed { Clock::default() } else { Clock::Samples },
        provenance: Provenance { kind, notes },
        interval: options.interval.unwrap_or(Clock::TICK),
        table,
        ahead,
        source,
        stopwatch,
        turns,
        repeated_times: 0,
        gpus: Vec::new(),
        lists: BTreeMap::new(),
        list_count: 0,
        time: Nanos(0),
        events: Vec::new(),
        count: EventIndex(0),
        has_memory: false,
        is_rounded: false,
    });
    let runs = std::iter::from_fn(move || {
        Some(match sampler.as_mut()?.read() {
            Ok(true) => vec![Ok(sampler.as_mut()?.run())],
            Ok(false) => sampler.take()?.finish().into_iter().map(Ok).collect(),
            Err(error) => sampler.take().map(|_| vec![Err(error)])?,
        })
    });
    let process = Item::Chunk(source, Chunk::Process(Process { started_unix_ns, ..Process::default() }));
    Ok([Ok(process)].into_iter().chain(runs.flatten()))
}

struct Gpu {
    device: Device,
    bus_id: Option<String>,
    samples: u64,
    last_time: Option<Nanos>,
}

struct Sampler<R> {
    table: Table<R>,
    ahead: VecDeque<Row>,
    source: Source,
    stopwatch: Option<Stopwatch>,
    interval: Nanos,
    turns: Turns,
    /// The samples that have the same time as their GPU's one before.
    repeated_times: u64,
    gpus: Vec<Gpu>,
    /// The list of processes that is being read, by GPU, and how many came before it.
    lists: BTreeMap<DeviceIndex, Telemetry>,
    list_count: u64,
    time: Nanos,
    events: Vec<Event>,
    count: EventIndex,
    has_memory: bool,
    is_rounded: bool,
    clock: Clock,
    provenance: Provenance,
}

impl<R: Read> Sampler<R> {
    /// False at the end of the log.
    fn read(&mut self) -> Result<bool, ImportError> {
        for _ in 0..ROWS_PER_RUN {
            let Some(row) = self.ahead.pop_front().map_or_else(|| self.table.next(), |row| Ok(Some(row)))?
            else {
                return Ok(false);
            };
            let (placed, stray_lines) = self.turns.take(row);
            stray_lines.into_iter().for_each(|line| self.table.leave_unread(line));
            placed.into_iter().try_for_each(|row| self.take(row))?;
        }
        Ok(true)
    }

    fn take(&mut self, row: Row) -> Result<(), LogError> {
        let stamped = self.stopwatch.as_mut().zip(row.stamp).map(|(watch, stamp)| watch.read(stamp));
        if stamped == Some(None) {
            self.table.leave_unread(row.line);
            return Ok(());
        } else if self.stopwatch.as_ref().is_some_and(|watch| watch.steps_back > MAX_STEPS_BACK) {
            return Err(LogError::OutOfOrder(row.line));
        } else if row.has_impossible_size() {
            return Err(LogError::ImpossibleSize(row.line));
        }
        self.source = self.source.max(row.source.unwrap_or(Source::NvidiaSmi));
        self.is_rounded |= row.is_rounded;
        let position = self.gpu_of(&row)?;
        let Device { index: device, capacity, .. } = self.gpus[position].device;
        // Samples are counted from one, and time from zero.
        let first = u64::from(!self.clock.is_time());
        let by_count = |count: u64| Nanos((first + count).saturating_mul(self.interval.0));
        let (is_untimed, time_of_next_list) = (self.stopwatch.is_none(), by_count(self.list_count + 1));
        let time = stamped
            .flatten()
            .or(is_untimed.then(|| by_count(self.gpus[position].samples)))
            .unwrap_or_default()
            .max(self.time);
        let too_many = LogError::TooMany { line: row.line, what: "processes on one GPU", limit: MAX_LISTED };
        if row.processes.len() > MAX_LISTED {
            return Err(too_many);
        } else if row.is_of_a_process {
            let listed = self.lists.get(&device).map_or(&[][..], |list| &list.processes);
            let is_repeat =
                row.processes.iter().any(|process| listed.iter().any(|other| other.pid == process.pid));
            if listed.len() >= MAX_LISTED && !is_repeat {
                return Err(too_many);
            }
            if !self.lists.is_empty()
                && (row.is_first || is_repeat || (!is_untimed && time - self.time >= MAX_LIST_TIME))
            {
                self.end_list();
                self.time = if is_untimed { time_of_next_list.max(self.time) } else { time };
            } else if self.lists.is_empty() {
                self.time = time;
            }
            self.has_memory |= row.processes.iter().any(|process| process.used.is_some());
            let new = Telemetry { device, has_only_processes: true, ..Telemetry::default() };
            self.lists.entry(device).or_insert(new).processes.extend(row.processes);
            return Ok(());
        }

        self.end_list();
        let gpu = &mut self.gpus[position];
        self.repeated_times += u64::from(gpu.last_time.replace(time) == Some(time));
        (self.time, gpu.samples) = (time, gpu.samples + 1);
        self.has_memory |= row.used.is_some();
        // nvidia-smi's figure for the memory used is left as it is, with or without what the driver reserves.
        let whole = row.used.zip(row.reserved).zip(row.total).filter(|_| row.source.is_some());
        let sample = Telemetry {
            device,
            card: whole.map(|((used, reserved), total)| CardMemory { used, reserved, total }),
            used: row.used,
            free: row.free.or_else(|| Some(capacity? - row.used? - row.reserved.unwrap_or_default())),
            has_only_processes: false,
            utilisation_percent: row.utilisation_percent,
            temperature_celsius: row.temperature_celsius,
            power_milliwatts: row.power_milliwatts,
            processes: row.processes,
        };
        self.events.push(Event::Note(time, Box::new(Note::Telemetry(sample))));
        Ok(())
    }

    fn gpu_of(&mut self, row: &Row) -> Result<usize, LogError> {
        let index = row.index;
        let is_same = |gpu: &Gpu| match (index, &row.bus_id) {
            (Some(index), _) => gpu.device.index.0 == index,
            (None, Some(_)) if gpu.bus_id.is_some() => gpu.bus_id == row.bus_id,
            (None, _) => row.uuid.is_some() && gpu.device.uuid == row.uuid,
        };
        let position = self.gpus.iter().position(is_same).unwrap_or(self.gpus.len());
        if position == MAX_GPUS {
            return Err(LogError::TooMany { line: row.line, what: "GPUs", limit: MAX_GPUS });
        } else if position == self.gpus.len() {
            let unused = self.gpus.iter().map(|gpu| gpu.device.index.0 + 1).max().unwrap_or(0);
            let device = Device {
                index: DeviceIndex(index.unwrap_or(unused)),
                uuid: None,
                name: None,
                capacity: None,
            };
            self.gpus.push(Gpu { device, bus_id: row.bus_id.clone(), samples: 0, last_time: None });
        }
        let device = &mut self.gpus[position].device;
        let differs = |known: &Option<String>, found: &Option<String>| {
            known.is_some() && found.is_some() && known != found
        };
        if differs(&device.uuid, &row.uuid) || differs(&device.name, &row.name) {
            return Err(LogError::MixedGpus(row.line));
        }
        device.uuid = device.uuid.take().or_else(|| row.uuid.clone());
        device.name = device.name.take().or_else(|| row.name.clone());
        device.capacity = row.total.or(device.capacity);
        Ok(position)
    }

    fn end_list(&mut self) {
        if self.lists.is_empty() {
            return;
        }
        self.list_count += 1;
        // A GPU that a list leaves out has no process.
        for device in self.gpus.iter().filter(|gpu| gpu.samples == 0).map(|gpu| gpu.device.index) {
            self.lists.entry(device).or_insert(Telemetry {
                device,
                has_only_processes: true,
                ..Telemetry::default()
            });
        }
        let lists = std::mem::take(&mut self.lists).into_values();
        self.events.extend(lists.map(|list| Event::Note(self.time, Box::new(Note::Telemetry(list)))));
    }

    fn run(&mut self) -> Item {
        let run = EventRun { first: self.count, events: std::mem::take(&mut self.events) };
        self.count += EventIndex(run.events.len() as u64);
        Item::Chunk(self.source, Chunk::Events(run))
    }

    fn finish(mut self) -> Vec<Item> {
        self.end_list();
        let without_memory = match self.table.is_dmon() {
            true => {
                "The log has no memory size: dmon's mem column is how busy the memory was. `nvidia-smi dmon -s pum` adds the size."
            }
            false => {
                "The log has no figure for the memory used. If a column has one, name the columns with --columns."
            }
        };
        let notes = [
            (!self.has_memory, without_memory),
            (
                self.repeated_times > self.count.0.max(self.events.len() as u64) / 2,
                "Several samples share each timestamp, so times and rates are rough. Give the time between samples with --interval.",
            ),
            (self.is_rounded, "A spreadsheet has rounded the log's sizes."),
            (
                self.stopwatch.as_ref().is_some_and(|watch| watch.steps_back > 0),
                "The log's clock jumps back. The rows after the jump are assumed to follow directly on those before it.",
            ),
        ];
        self.provenance
            .notes
            .extend(notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()));
        self.turns.finish().into_iter().for_each(|line| self.table.leave_unread(line));
        let unread_lines = self.table.unread.map(|(count, first)| UnreadLines { count, first });
        let coverage =
            Coverage { clock: self.clock, sees_driver: false, unread_lines, ..Coverage::default() };
        let run = self.run();
        let definitions = Definitions {
            devices: self.gpus.into_iter().map(|gpu| gpu.device).collect(),
            ..Definitions::default()
        };
        let end = (!self.table.is_cut).then_some(Chunk::End(End { time: self.time, events: self.count }));
        let chunks = [Chunk::Definitions(definitions)]
            .into_iter()
            .chain(end)
            .map(|chunk| Item::Chunk(self.source, chunk));
        [run]
            .into_iter()
            .chain(chunks)
            .chain([Item::Coverage(coverage), Item::Provenance(self.provenance)])
            .collect()
    }
}
