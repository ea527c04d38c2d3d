//! The thread that empties the ring, and encodes chunks for the disk thread.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, UNIX_EPOCH};

use vramtrace_format::{
    Bytes, Checkpoint, Chunk, Definitions, EncodeError, Encoder, End, EventIndex, Framework, Hook, PackedRun,
};
use vramtrace_store::write::Roller;
use vramtrace_tally::Tally;

use super::disk::Batch;
use super::stages::Pipeline;
use crate::driver::coverage;
use crate::session::intake::Position;
use crate::session::interpret::Progress;
use crate::{hook_status, os, python};

/// Even with the time that a write takes, a SIGKILL then loses well under 100 ms of events.
const FLUSH_INTERVAL: Duration = Duration::from_millis(30);
const ROLL_CALL_INTERVAL: Duration = Duration::from_millis(500);
const SHORT_PAUSE: Duration = Duration::from_micros(200);
/// How long the last entries get to be published, once the recording is closed.
const CLOSING_GRACE: Duration = Duration::from_millis(500);

/// The larger a checkpoint is, the more events come before the next, so that checkpoints stay a small
/// share of the file.
const EVENTS_PER_CHECKPOINT_ENTRY: u64 = 32;
const MIN_EVENTS_PER_CHECKPOINT: u64 = 1 << 15;

pub struct Collector {
    pipeline: &'static Pipeline,
    encoder: Encoder,
    run: PackedRun,
    /// The chunks for the next batch.
    unsent: Vec<u8>,
    last_checkpoint: EventIndex,
    sent_since_checkpoint: Bytes,
    /// Events were dropped, so a reader needs a checkpoint to go on.
    has_gap: bool,
    reported_unhooked: Vec<&'static str>,
    /// What the file says of the hooks and of Python.
    reported_hooks: Vec<Hook>,
    has_reported_python: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Flush {
    Routine,
    Last,
}

impl Collector {
    pub fn run(pipeline: &'static Pipeline) {
        let mut collector = Self {
            pipeline,
            encoder: Encoder::default(),
            run: PackedRun::default(),
            unsent: vramtrace_format::file_header().to_vec(),
            last_checkpoint: EventIndex(0),
            sent_since_checkpoint: Bytes(0),
            has_gap: false,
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
        self.send(Position::default(), EventIndex(0));

        let (mut last_flush, mut last_roll_call) = (Instant::now(), Instant::now());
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
            if urgent || last_flush.elapsed() >= FLUSH_INTERVAL {
                last_flush = Instant::now();
                self.flush(Flush::Routine)?;
            }
            if urgent && !caught_up {
                pipeline.flush_wanted.store(true, Ordering::Release);
            }
            let until_flush = FLUSH_INTERVAL.saturating_sub(last_flush.elapsed());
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
        self.flush(Flush::Last)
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
                Progress::Full => self.flush(Flush::Routine)?,
                _ => return Ok(progress == Progress::CaughtUp),
            }
        }
    }

    fn flush(&mut self, flush: Flush) -> Result<(), EncodeError> {
        let has_room = self.pipeline.disk.wait_for_room();
        let sends = has_room || flush == Flush::Last;
        let mut drain = os::lock(&self.pipeline.drain);
        drain.interpreter().swap_unwritten(&mut self.run);
        let (position, has_events) = (drain.next(), self.run.count() > 0);
        let tally = drain.interpreter().tally();
        self.has_gap |= !has_room && has_events;
        let needs_checkpoint = flush == Flush::Last || self.has_gap || self.is_checkpoint_due(tally);
        let (events, checkpoint) = (tally.events(), (sends && needs_checkpoint).then(|| tally.checkpoint()));
        drop(drain);

        self.encode_definitions()?;
        if has_room && has_events {
            self.encoder.encode_packed(coverage::source(), &self.run, &mut self.unsent)?;
        }
        self.sent_since_checkpoint += Bytes(if sends { self.unsent.len() as u64 } else { 0 });
        checkpoint.map_or(Ok(()), |checkpoint| self.encode_checkpoint(checkpoint))?;
        if flush == Flush::Last && !self.pipeline.intake.is_abandoned() {
            self.encode(Chunk::End(End { time: self.pipeline.intake.now(), events }))?;
        }
        if sends || self.pipeline.disk.has_ended() {
            self.send(position, events);
        }
        Ok(())
    }

    fn is_checkpoint_due(&self, tally: &Tally) -> bool {
        let events = (tally.events() - self.last_checkpoint).0;
        let is_needed_to_roll =
            self.sent_since_checkpoint >= Roller::checkpoint_spacing(self.pipeline.disk.allowance());
        is_needed_to_roll
            || events >= MIN_EVENTS_PER_CHECKPOINT
                && events >= tally.checkpoint_entries() as u64 * EVENTS_PER_CHECKPOINT_ENTRY
    }

    fn encode_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<(), EncodeError> {
        (self.last_checkpoint, self.sent_since_checkpoint, self.has_gap) =
            (checkpoint.summary.events, Bytes(0), false);
        match self.encode(Chunk::Checkpoint(checkpoint)) {
            // The events alone still give every figure.
            Err(EncodeError::TooLarge(_)) => Ok(()),
            encoded => encoded,
        }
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

    fn send(&mut self, covers_until: Position, events: EventIndex) {
        if !self.unsent.is_empty() {
            self.pipeline.disk.send(Batch { bytes: std::mem::take(&mut self.unsent), covers_until, events });
        }
    }
}
