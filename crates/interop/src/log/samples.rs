//! Gives a log's rows their GPUs and times, and makes a snapshot's items of them.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;

use vramtrace_format::{
    CardMemory, Chunk, Clock, Coverage, Definitions, Device, DeviceIndex, End, Event, EventIndex, EventRun,
    Item, Nanos, Note, Process, Provenance, Source, Telemetry, UnreadLines,
};

use super::gpus::Gpus;
use super::reader::Reader;
use super::rows::{MAX_GPUS, MAX_LISTED, Row};
use super::stamps::Stopwatch;
use super::turns::Turns;
use super::{LogError, LogOptions, doubts};
use crate::ImportError;

const ROWS_PER_RUN: usize = 4096;
/// Enough to see how many GPUs take turns.
const ROWS_AHEAD: usize = 128;
/// One list of processes is printed within this.
const MAX_LIST_TIME: Nanos = Nanos(100_000_000);
/// Summer time, and some logs joined in the wrong order.
const MAX_STEPS_BACK: u64 = 16;

pub fn read<R: Read>(
    input: R,
    options: &LogOptions,
) -> Result<impl Iterator<Item = Result<Item, ImportError>> + use<R>, ImportError> {
    let mut reader = Reader::new(vramtrace_text::decoding::utf8(input), &options.columns)?;
    let ahead: VecDeque<_> =
        std::iter::from_fn(|| reader.next().transpose()).take(ROWS_AHEAD).collect::<Result<_, _>>()?;
    let assumed = doubts::check(&ahead, &reader.output.columns)?;
    // Where a log has rows of both cards and processes, those of the cards set the GPUs and the times.
    let first = ahead.iter().find(|row| !row.is_of_a_process).or(ahead.front()).ok_or(LogError::Empty)?;
    let alike = || ahead.iter().filter(|row| row.is_of_a_process == first.is_of_a_process);
    let stopwatch = first.stamp.filter(|_| options.interval.is_none()).map(Stopwatch::new);
    let (source, mut notes) =
        (first.source.unwrap_or(Source::NvidiaSmi), Vec::from_iter(assumed.map(str::to_owned)));
    let of_first_host: Vec<_> = alike().filter(|row| row.host == first.host).collect();
    let turns = Turns::new(&of_first_host, options.gpus, &mut notes)?;
    let mut gpus = Gpus::default();
    for row in alike().filter(|row| !row.is_of_a_process && row.names_its_gpu()) {
        gpus.learn(row)?;
    }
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
    let kind = match first.source {
        Some(_) => "vramtrace monitor log",
        None if reader.output.is_gpustat => "gpustat log",
        None => "nvidia-smi log",
    };
    let mut sampler = Some(Sampler {
        clock: if is_timed { Clock::default() } else { Clock::Samples },
        provenance: Provenance { kind, notes },
        interval: options.interval.unwrap_or(Clock::TICK),
        has_cards: !first.is_of_a_process,
        is_stamped: stopwatch.is_some(),
        machines: vec![Machine {
            host: first.host.clone(),
            turns: turns.clone(),
            stopwatch,
            start: Nanos(0),
        }],
        fresh_turns: turns,
        reader,
        ahead,
        source,
        repeated_times: 0,
        gpus,
        lists: BTreeMap::new(),
        list_count: 0,
        time: Nanos(0),
        events: Vec::new(),
        count: EventIndex(0),
        has_memory: false,
        has_peaks: false,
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

/// Each has a clock of its own, which starts where the log first names it.
struct Machine {
    host: Option<String>,
    turns: Turns,
    stopwatch: Option<Stopwatch>,
    start: Nanos,
}

struct Sampler<R> {
    reader: Reader<R>,
    ahead: VecDeque<Row>,
    source: Source,
    /// It has more than lists of processes.
    has_cards: bool,
    is_stamped: bool,
    interval: Nanos,
    machines: Vec<Machine>,
    /// For the next machine.
    fresh_turns: Turns,
    /// The samples that have the same time as their GPU's one before.
    repeated_times: u64,
    gpus: Gpus,
    /// The list of processes that is being read, by GPU, and how many came before it.
    lists: BTreeMap<DeviceIndex, Telemetry>,
    list_count: u64,
    time: Nanos,
    events: Vec<Event>,
    count: EventIndex,
    has_memory: bool,
    has_peaks: bool,
    is_rounded: bool,
    clock: Clock,
    provenance: Provenance,
}

impl<R: Read> Sampler<R> {
    /// False at the end of the log.
    fn read(&mut self) -> Result<bool, ImportError> {
        for _ in 0..ROWS_PER_RUN {
            let Some(row) = self.ahead.pop_front().map_or_else(|| self.reader.next(), |row| Ok(Some(row)))?
            else {
                return Ok(false);
            };
            let machine = self.machine_of(&row)?;
            if row.is_of_a_process && self.has_cards {
                self.take(row, machine)?;
                continue;
            }
            let (placed, stray_lines) = self.machines[machine].turns.take(row);
            stray_lines.into_iter().for_each(|line| self.reader.output.leave_unread(line));
            placed.into_iter().try_for_each(|row| self.take(row, machine))?;
        }
        Ok(true)
    }

    fn take(&mut self, mut row: Row, machine: usize) -> Result<(), LogError> {
        let Machine { stopwatch, start, .. } = &mut self.machines[machine];
        let stamped = stopwatch
            .as_mut()
            .zip(row.stamp)
            .map(|(watch, stamp)| watch.read(stamp).map(|time| Nanos(time.0.saturating_add(start.0))));
        if stamped == Some(None) {
            self.reader.output.leave_unread(row.line);
            return Ok(());
        } else if stopwatch.as_ref().is_some_and(|watch| watch.steps_back > MAX_STEPS_BACK) {
            return Err(LogError::OutOfOrder(row.line));
        }
        row.check_sizes()?;
        if row.forget_impossible_figures() {
            self.reader.output.note("Some temperatures or powers are beyond any card's, and are left out.");
        }
        self.source = self.source.max(row.source.unwrap_or(Source::NvidiaSmi));
        self.is_rounded |= row.is_rounded;
        let Some(position) = self.gpu_of(&row)? else { return Ok(()) };
        let Device { index: device, capacity, .. } = self.gpus.0[position].device;
        // Samples are counted from one, and time from zero.
        let first = u64::from(!self.clock.is_time());
        let by_count = |count: u64| Nanos((first + count).saturating_mul(self.interval.0));
        let (is_untimed, time_of_next_list) = (!self.is_stamped, by_count(self.list_count + 1));
        let time = stamped
            .flatten()
            .or(is_untimed.then(|| by_count(self.gpus.0[position].samples)))
            .unwrap_or_default()
            .max(self.time);
        let too_many = LogError::TooMany { line: row.line, what: "processes on one GPU", limit: MAX_LISTED };
        if row.processes.len() > MAX_LISTED {
            return Err(too_many);
        } else if row.is_of_a_process {
            let listed = self.lists.get(&device).map_or(&[][..], |list| &list.processes);
            let is_repeat =
                row.processes.iter().any(|process| listed.iter().any(|other| other.pid == process.pid));
            let is_full = listed.len() >= MAX_LISTED;
            if is_full && !is_repeat && !row.is_a_peak {
                return Err(too_many);
            }
            if !self.lists.is_empty()
                && (row.is_first
                    || is_repeat
                    || is_full
                    || (!is_untimed && time - self.time >= MAX_LIST_TIME))
            {
                self.end_list();
                self.time = if is_untimed { time_of_next_list.max(self.time) } else { time };
            } else if self.lists.is_empty() {
                self.time = time;
            }
            self.has_memory |= row.processes.iter().any(|process| process.used.is_some());
            if row.is_a_peak {
                self.has_peaks = true;
                self.reader.output.note(
                    "The log has the most that each process ever held, and not when. Those figures are not added up, and the card's own is unknown.",
                );
            }
            let new = Telemetry { device, has_only_processes: !row.is_a_peak, ..Telemetry::default() };
            self.lists.entry(device).or_insert(new).processes.extend(row.processes);
            return Ok(());
        }

        self.end_list();
        let gpu = &mut self.gpus.0[position];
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

    fn machine_of(&mut self, row: &Row) -> Result<usize, LogError> {
        let is_its = |machine: &Machine| row.host.is_none() || machine.host == row.host;
        let position = self.machines.iter().position(is_its).unwrap_or(self.machines.len());
        if position == MAX_GPUS {
            return Err(LogError::TooMany { line: row.line, what: "machines", limit: MAX_GPUS });
        } else if position == self.machines.len() {
            let stopwatch = row.stamp.filter(|_| self.is_stamped).map(Stopwatch::new);
            let turns = self.fresh_turns.clone();
            self.machines.push(Machine { host: row.host.clone(), turns, stopwatch, start: self.time });
        }
        Ok(position)
    }

    /// `None` for a process that cannot be put on any of the log's cards.
    fn gpu_of(&mut self, row: &Row) -> Result<Option<usize>, LogError> {
        if !(row.is_of_a_process && self.has_cards) {
            return self.gpus.learn(row).map(Some);
        }
        let is_of_the_only_one = !row.names_its_gpu() && self.gpus.0.len() == 1 && self.fresh_turns.gpus == 1;
        let position = self.gpus.find(row).or(is_of_the_only_one.then_some(0));
        if position.is_none() {
            self.reader.output.note(
                "Some rows of processes name none of the log's GPUs, and are left out. Add gpu_uuid to both nvidia-smi queries to match them.",
            );
        }
        Ok(position)
    }

    fn end_list(&mut self) {
        if self.lists.is_empty() {
            return;
        }
        self.list_count += 1;
        // A GPU that a list leaves out has no process.
        for device in self.gpus.0.iter().filter(|gpu| gpu.samples == 0).map(|gpu| gpu.device.index) {
            self.lists.entry(device).or_insert(Telemetry {
                device,
                has_only_processes: !self.has_peaks,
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
        let without_memory = match self.reader.output.is_dmon {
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
                self.repeated_times > (self.count.0 + self.events.len() as u64) / 3,
                "Several samples share each timestamp, so times and rates are rough. Give the time between samples with --interval. If they are of several machines, add a hostname column.",
            ),
            (
                self.gpus.are_on_several_machines(),
                "The log is of several machines. Their GPUs are numbered anew, and each one's name has its machine and its index there.",
            ),
            (self.is_rounded, "A spreadsheet has rounded the log's sizes."),
            (
                self.machines.iter().flat_map(|machine| &machine.stopwatch).any(|watch| watch.steps_back > 0),
                "The log's clock jumps back. The rows after the jump are assumed to follow directly on those before it.",
            ),
        ];
        self.provenance
            .notes
            .extend(notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()));
        self.provenance.notes.append(&mut self.reader.output.notes);
        self.machines
            .iter_mut()
            .flat_map(|machine| machine.turns.finish())
            .for_each(|line| self.reader.output.leave_unread(line));
        let unread_lines = self.reader.output.unread.map(|(count, first)| UnreadLines { count, first });
        let coverage =
            Coverage { clock: self.clock, sees_driver: false, unread_lines, ..Coverage::default() };
        let run = self.run();
        let definitions = Definitions { devices: self.gpus.into_devices(), ..Definitions::default() };
        let end =
            (!self.reader.output.is_cut).then_some(Chunk::End(End { time: self.time, events: self.count }));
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
