//! The thread that empties the ring, and encodes chunks for the disk thread.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, UNIX_EPOCH};

use vramtrace_format::{
    Bytes, CheckpointWriter, Chunk, Definitions, EncodeError, Encoder, End, EventIndex, Framework, Hook,
    PackedRun, Stretch, Summary,
};

use super::disk::Batch;
use super::schedule::{BLOCKS_PER_STEP, Schedule};
use super::stages::Pipeline;
use crate::driver::coverage;
use crate::session::intake::Position;
use crate::session::interpret::{Drain, Progress};
use crate::session::plan::Start;
use crate::{hook_status, os, python};

/// Even with the time that a write takes, a SIGKILL then loses well under 100 ms of events.
const FLUSH_INTERVAL: Duration = Duration::from_millis(30);
const ROLL_CALL_INTERVAL: Duration = Duration::from_millis(500);
const SHORT_PAUSE: Duration = Duration::from_micros(200);
/// How long the last entries get to be published, once the recording is closed.
const CLOSING_GRACE: Duration = Duration::from_millis(500);

pub struct Collector {
    pipeline: &'static Pipeline,
    encoder: Encoder,
    run: PackedRun,
    /// One that ends with `run`.
    stretch: Option<Stretch>,
    /// The chunks for the next batch.
    unsent: Vec<u8>,
    /// How far the events have been taken for encoding, and how far they have been sent.
    taken: Reach,
    sent: Reach,
    last_flush: Instant,
    schedule: Schedule,
    /// A checkpoint is being finished, which has to come before the events that have been taken since.
    holds_back: bool,
    /// Events were dropped, so a reader needs a checkpoint to go on.
    has_gap: bool,
    /// Calls may be missing from the events that have not been sent, so nothing more is.
    has_lost_a_hook: bool,
    reported_unhooked: Vec<&'static str>,
    /// What the file says of the hooks and of Python.
    reported_hooks: Vec<Hook>,
    has_reported_python: bool,
}

/// The ring's entries before a position, and the number of events that they produced.
type Reach = (Position, EventIndex);

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Routine,
    Last,
    /// Only the live blocks are written.
    Waypoint,
}

impl Collector {
    pub fn run(pipeline: &'static Pipeline) {
        let mut collector = Self {
            pipeline,
            encoder: Encoder::default(),
            run: PackedRun::default(),
            stretch: None,
            unsent: vramtrace_format::file_header().to_vec(),
            taken: Reach::default(),
            sent: Reach::default(),
            last_flush: Instant::now(),
            schedule: Schedule::default(),
            holds_back: false,
            has_gap: false,
            has_lost_a_hook: false,
            reported_unhooked: Vec::new(),
            reported_hooks: Vec::new(),
            has_reported_python: false,
        };
        if let Err(error) = collector.collect() {
            pipeline.intake.abandon(error);
        }
    }

    fn collect(&mut self) -> Result<(), EncodeError> {
        let (pipeline, intake) = (self.pipeline, &self.pipeline.intake);
        self.encode(Chunk::Process(pipeline.process.clone()))?;
        self.send(self.taken);

        let mut last_roll_call = Instant::now();
        while !intake.is_closed() && pipeline.memory_suffices() {
            // The recorder's threads must not keep a process alive.
            if last_roll_call.elapsed() >= ROLL_CALL_INTERVAL {
                last_roll_call = Instant::now();
                if os::only_own_threads_remain() {
                    intake.close();
                }
            }
            let urgent = pipeline.flush_wanted.swap(false, Ordering::AcqRel);
            let caught_up = self.drain(intake.ring.end())?;
            if urgent || self.last_flush.elapsed() >= FLUSH_INTERVAL {
                self.flush_with_upkeep()?;
            }
            if urgent && !caught_up {
                pipeline.flush_wanted.store(true, Ordering::Release);
            }
            let until_flush = FLUSH_INTERVAL.saturating_sub(self.last_flush.elapsed());
            intake.collector_alarm.sleep(if caught_up { until_flush } else { SHORT_PAUSE });
        }

        if !pipeline.memory_suffices() {
            return Ok(());
        }
        let (end, closed_at) = (intake.ring.end(), Instant::now());
        while !self.drain(end)? && closed_at.elapsed() < CLOSING_GRACE {
            std::thread::sleep(SHORT_PAUSE);
        }
        if let Some(work) = intake.work_note() {
            os::lock(&pipeline.drain).interpreter().note(intake.now(), work);
        }
        self.checkpoint(Occasion::Last)?;
        if !intake.is_abandoned() {
            self.encode(Chunk::End(End { time: intake.now(), events: self.taken.1 }))?;
        }
        self.send(self.taken);
        Ok(())
    }

    /// Takes the entries before `end`. False if one of them is not ready.
    fn drain(&mut self, end: Position) -> Result<bool, EncodeError> {
        loop {
            let progress = os::lock(&self.pipeline.drain).advance(
                &self.pipeline.intake,
                end,
                self.pipeline.events_per_chunk(),
            );
            match progress {
                Progress::Full => self.flush_with_upkeep()?,
                _ => return Ok(progress == Progress::CaughtUp),
            }
        }
    }

    /// Also keeps the history within the budget, and writes a checkpoint if one is due.
    fn flush_with_upkeep(&mut self) -> Result<(), EncodeError> {
        let has_room = self.flush()?;
        if self.schedule.needs_measuring(self.taken.1) {
            let mut drain = os::lock(&self.pipeline.drain);
            let tally = drain.interpreter().tally();
            if self.schedule.measure(tally) > self.pipeline.max_memory.max_summary_entries() {
                tally.coarsen_history();
            }
        }
        if has_room && (self.has_gap || self.schedule.is_due(self.taken.1, self.pipeline.disk.allowance())) {
            self.checkpoint(Occasion::Routine)?;
        } else if has_room && self.schedule.is_waypoint_due(self.taken.1) && !self.pipeline.disk.has_ended() {
            self.checkpoint(Occasion::Waypoint)?;
        }
        Ok(())
    }

    /// Passes the events so far on to the disk. False if it had no room, so that they were dropped.
    fn flush(&mut self) -> Result<bool, EncodeError> {
        self.last_flush = Instant::now();
        let has_room = self.pipeline.disk.wait_for_room(self.schedule.checkpoint_bytes);
        let encoded = self.take_events(&mut os::lock(&self.pipeline.drain), false);
        self.has_gap |= !has_room && (self.run.count() > 0 || !encoded.is_empty());
        self.encode_events(&encoded)?;
        if has_room && !self.has_gap && !self.holds_back || self.pipeline.disk.has_ended() {
            self.send(self.taken);
        }
        Ok(has_room)
    }

    /// Works in short steps and takes entries between them, so that the ring does not fill meanwhile.
    fn checkpoint(&mut self, occasion: Occasion) -> Result<(), EncodeError> {
        let pipeline = self.pipeline;
        if occasion == Occasion::Last && pipeline.disk.has_ended() {
            return Ok(());
        }
        self.schedule.measure(os::lock(&pipeline.drain).interpreter().tally());
        let pace =
            (occasion != Occasion::Last).then(|| self.schedule.events_per_step(pipeline.disk.allowance()));
        let keep_up = |collector: &mut Self| pace.map_or(Ok(()), |events| collector.keep_up(events));
        let is_waypoint = occasion == Occasion::Waypoint;
        let mut writer =
            if is_waypoint { CheckpointWriter::for_waypoint() } else { CheckpointWriter::default() };
        let (summary, encoded) = loop {
            let mut drain = os::lock(&pipeline.drain);
            let tally = drain.interpreter().tally();
            if tally.sweep(BLOCKS_PER_STEP, &mut writer) {
                let blank = || Summary { events: tally.events(), time: tally.time(), ..Summary::default() };
                let summary = if is_waypoint { blank() } else { tally.summary_for_checkpoint() };
                break (summary, self.take_events(&mut drain, true));
            }
            drop(drain);
            keep_up(self)?;
        };
        self.encode_events(&encoded)?;
        self.send(if self.has_gap { self.sent } else { self.taken });

        let (reach, mut kept_up) = (self.taken, Ok(()));
        match is_waypoint {
            true if self.has_gap => return Ok(()),
            true => self.schedule.last_waypoint = summary.events,
            false => self.schedule.restart(summary.events),
        }
        (self.has_gap, self.holds_back) = (false, true);
        let written = writer.finish(coverage::source(), &summary, || {
            if kept_up.is_ok() {
                kept_up = keep_up(self);
            }
        });
        self.holds_back = false;
        match written {
            Ok(bytes) => {
                match is_waypoint {
                    true => self.schedule.bytes_since += Bytes(bytes.len() as u64),
                    false => self.schedule.checkpoint_bytes = bytes.len(),
                }
                self.send_bytes(bytes, reach);
            }
            // The events alone still give every figure.
            Err(EncodeError::TooLarge(_)) => {}
            Err(error) => return Err(error),
        }
        if !self.has_gap {
            self.send(self.taken);
        }
        kept_up
    }

    /// Between two steps of a checkpoint: takes entries for at most this many events.
    fn keep_up(&mut self, events: usize) -> Result<(), EncodeError> {
        let Pipeline { intake, drain, flush_wanted, .. } = self.pipeline;
        let mut drain = os::lock(drain);
        let limit = drain.interpreter().unwritten_count() + events;
        drain.advance(intake, intake.ring.end(), limit);
        let is_full = drain.interpreter().unwritten_count() >= self.pipeline.events_per_chunk();
        drop(drain);
        // The main loop clears the flag, once the entry that is waited for has surely been taken.
        let urgent = flush_wanted.load(Ordering::Acquire) && self.last_flush.elapsed() >= 10 * SHORT_PAUSE;
        if is_full || urgent || self.last_flush.elapsed() >= FLUSH_INTERVAL {
            self.flush()?;
        }
        Ok(())
    }

    /// Moves the unwritten events into `run`. Returns those before them that are encoded already.
    /// A reader learns a checkpoint's time from the stretch before it.
    fn take_events(&mut self, drain: &mut Drain, precedes_checkpoint: bool) -> Vec<u8> {
        self.stretch = drain.interpreter().tally().take_stretch(precedes_checkpoint);
        self.taken = (drain.next(), drain.interpreter().tally().events());
        drain.interpreter().swap_unwritten(&mut self.run)
    }

    /// After a gap they are left out, because a reader has no use for them until the next checkpoint.
    fn encode_events(&mut self, encoded: &[u8]) -> Result<(), EncodeError> {
        let before = self.unsent.len();
        self.encode_definitions()?;
        if !self.has_gap {
            self.unsent.extend_from_slice(encoded);
            if self.run.count() > 0 {
                self.encoder.encode_packed(coverage::source(), &self.run, &mut self.unsent)?;
            }
            if let Some(stretch) = self.stretch.take() {
                self.encode(Chunk::Stretch(stretch))?;
            }
        }
        self.schedule.bytes_since += Bytes((self.unsent.len() - before) as u64);
        Ok(())
    }

    fn encode_definitions(&mut self) -> Result<(), EncodeError> {
        let definitions = &self.pipeline.definitions;
        for function in coverage::unhooked_functions() {
            if !self.reported_unhooked.contains(&function) {
                os::say(format_args!(
                    "the program uses an unknown variant of {function}, whose calls are not recorded"
                ));
                self.reported_unhooked.push(function);
                os::lock(&definitions.new).unhooked_functions.push(function.to_owned());
            }
        }
        self.define_hooks(&mut os::lock(&definitions.new));
        definitions.write_new(&mut self.encoder, &mut self.unsent)
    }

    fn define_hooks(&mut self, new: &mut Definitions) {
        for hook in Framework::ALL.into_iter().filter_map(hook_status::of) {
            if !self.reported_hooks.contains(&hook) {
                self.reported_hooks.push(hook);
                new.hooks.push(hook);
            }
        }
        if !self.has_reported_python {
            let started = python::started().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            new.python_started_unix_ns = started.map(|since| since.as_nanos() as u64);
            new.unknown_python = python::unknown_version().map(str::to_owned);
            self.has_reported_python = started.is_some() || new.unknown_python.is_some();
        }
    }

    fn encode(&mut self, chunk: Chunk) -> Result<(), EncodeError> {
        self.encoder.encode(coverage::source(), &chunk, &mut self.unsent)
    }

    fn send(&mut self, reach: Reach) {
        let bytes = std::mem::take(&mut self.unsent);
        self.send_bytes(bytes, reach);
    }

    fn send_bytes(&mut self, bytes: Vec<u8>, (covers_until, events): Reach) {
        if let Start::Joined { lost_hook } = self.pipeline.start
            && let Some(function) = lost_hook()
        {
            self.has_lost_a_hook = true;
            self.pipeline.intake.abandon(format_args!(
                "the CUDA driver or another tool has taken over {function}, so its calls would go unseen"
            ));
        }
        if !bytes.is_empty() && !self.has_lost_a_hook {
            self.sent = (covers_until, events);
            self.pipeline.disk.send(Batch { bytes, covers_until, events });
        }
    }
}
