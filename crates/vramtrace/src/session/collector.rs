//! The thread that empties the ring, and encodes chunks for the disk thread.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use vramtrace_format::{Chunk, EncodeError, Encoder, End, EventIndex, Process};

use super::Session;
use super::disk::Batch;
use super::ring::{Entry, Position, Taken};
use super::sequencer::Sequencer;
use crate::{driver, os};

/// With the time to write, this keeps what a SIGKILL loses well under 100 ms.
const FLUSH_INTERVAL: Duration = Duration::from_millis(30);
const ROLL_CALL_INTERVAL: Duration = Duration::from_millis(500);
const EVENTS_PER_CHUNK: usize = 1 << 16;
/// The ring is given back in parts, so that callers need not wait for a whole chunk.
const EVENTS_PER_RELEASE: usize = 1 << 10;

/// How long a free may stay in the driver before the events behind it go first.
const FREE_GRACE: Duration = Duration::from_millis(2);
const SHORT_PAUSE: Duration = Duration::from_micros(200);
/// How long the last entries get to be published, once the recording is closed.
const CLOSING_GRACE: Duration = Duration::from_millis(500);

/// Events between checkpoints, for each entry in one. Keeps them a small share of the file.
const EVENTS_PER_CHECKPOINT_ENTRY: u64 = 32;
const MIN_EVENTS_PER_CHECKPOINT: u64 = 1 << 15;

pub struct Collector {
    session: &'static Session,
    next: Position,
    sequencer: Sequencer,
    encoder: Encoder,
    /// The free that is holding up the ring, and since when.
    blocked_by: Option<(Position, Instant)>,
    last_checkpoint: EventIndex,
    /// Events were dropped, so a reader needs a checkpoint to go on.
    has_gap: bool,
    reported_unhooked: Vec<&'static str>,
}

impl Collector {
    pub fn run(session: &'static Session) {
        let mut collector = Self {
            session,
            next: Position::default(),
            sequencer: Sequencer::default(),
            encoder: Encoder::default(),
            blocked_by: None,
            last_checkpoint: EventIndex(0),
            has_gap: false,
            reported_unhooked: Vec::new(),
        };
        if let Err(error) = collector.collect() {
            session.abandon(error);
        }
    }

    fn collect(&mut self) -> Result<(), EncodeError> {
        let session = self.session;
        let mut header = vramtrace_format::file_header().to_vec();
        self.encode(Chunk::Process(describe_process(session)), &mut header)?;
        self.send(header);

        let (mut last_flush, mut last_roll_call) = (Instant::now(), Instant::now());
        while !session.is_closed() {
            // The recorder's threads must not keep a process alive.
            if last_roll_call.elapsed() >= ROLL_CALL_INTERVAL {
                last_roll_call = Instant::now();
                if os::only_own_threads_remain() {
                    session.close();
                }
            }
            let urgent = session.flush_wanted.swap(false, Ordering::AcqRel);
            let caught_up = self.drain(session.ring.end())?;
            if urgent || last_flush.elapsed() >= FLUSH_INTERVAL {
                last_flush = Instant::now();
                self.flush()?;
            }
            if urgent && !caught_up {
                session.flush_wanted.store(true, Ordering::Release);
            }
            let until_flush = FLUSH_INTERVAL.saturating_sub(last_flush.elapsed());
            session.collector_alarm.sleep(if caught_up { until_flush } else { SHORT_PAUSE });
        }

        let (end, closed_at) = (session.ring.end(), Instant::now());
        while !self.drain(end)? && closed_at.elapsed() < CLOSING_GRACE {
            std::thread::sleep(SHORT_PAUSE);
        }
        self.flush()?;
        self.finish()
    }

    /// Takes the entries before `end`. False if one of them is not ready.
    fn drain(&mut self, end: Position) -> Result<bool, EncodeError> {
        let ring = &self.session.ring;
        while self.next < end {
            let position = self.next;
            match ring.take(&mut self.next) {
                Taken::Entry(entry) => self.accept(position, entry),
                Taken::InDriver if self.has_blocked_long(position) => _ = ring.settle(position, false),
                Taken::InDriver | Taken::Empty => break,
            }
            let unwritten = self.sequencer.interpreter.unwritten_count();
            if unwritten.is_multiple_of(EVENTS_PER_RELEASE) {
                ring.release(self.next);
            }
            if unwritten >= EVENTS_PER_CHUNK {
                self.flush()?;
            }
        }
        ring.release(self.next);
        Ok(self.next >= end)
    }

    fn has_blocked_long(&mut self, position: Position) -> bool {
        self.blocked_by.take_if(|(blocker, _)| *blocker != position);
        self.blocked_by.get_or_insert_with(|| (position, Instant::now())).1.elapsed() >= FREE_GRACE
    }

    fn accept(&mut self, position: Position, entry: Entry) {
        match entry {
            Entry::Allocation(call) => self.sequencer.allocation(call),
            Entry::Free(call) => self.sequencer.interpreter.release(call),
            Entry::PendingFree(call) => self.sequencer.pending_free(position, call),
            Entry::FreeResult { time, begun, result } => self.sequencer.free_result(begun, time, result),
            Entry::Note(time) => {
                if let Some(note) = os::lock(&self.session.notes).remove(&position) {
                    self.sequencer.interpreter.note(time, note);
                }
            }
        }
    }

    fn flush(&mut self) -> Result<(), EncodeError> {
        let run = self.sequencer.interpreter.take_unwritten();
        if !self.session.disk.wait_for_room() {
            self.has_gap |= !run.events.is_empty();
            return Ok(());
        }
        let mut bytes = Vec::new();
        self.encode_definitions(&mut bytes)?;
        if !run.events.is_empty() {
            self.encode(Chunk::Events(run), &mut bytes)?;
        }
        if self.has_gap || self.is_checkpoint_due() {
            self.encode_checkpoint(&mut bytes)?;
        }
        self.send(bytes);
        Ok(())
    }

    fn finish(&mut self) -> Result<(), EncodeError> {
        let mut bytes = Vec::new();
        self.encode_definitions(&mut bytes)?;
        self.encode_checkpoint(&mut bytes)?;
        if !self.session.abandoned.load(Ordering::Acquire) {
            let end = End { time: self.session.now(), events: self.sequencer.interpreter.tally().events() };
            self.encode(Chunk::End(end), &mut bytes)?;
        }
        self.send(bytes);
        Ok(())
    }

    fn is_checkpoint_due(&self) -> bool {
        let tally = self.sequencer.interpreter.tally();
        let spacing = tally.checkpoint_entries() as u64 * EVENTS_PER_CHECKPOINT_ENTRY;
        (tally.events() - self.last_checkpoint).0 >= spacing.max(MIN_EVENTS_PER_CHECKPOINT)
    }

    fn encode_checkpoint(&mut self, bytes: &mut Vec<u8>) -> Result<(), EncodeError> {
        let tally = self.sequencer.interpreter.tally();
        (self.last_checkpoint, self.has_gap) = (tally.events(), false);
        match self.encode(Chunk::Checkpoint(tally.checkpoint()), bytes) {
            // The events alone still give every figure.
            Err(EncodeError::TooLarge(_)) => Ok(()),
            encoded => encoded,
        }
    }

    fn encode_definitions(&mut self, bytes: &mut Vec<u8>) -> Result<(), EncodeError> {
        let mut definitions = std::mem::take(&mut *os::lock(&self.session.definitions));
        for function in driver::unhooked_functions() {
            if !self.reported_unhooked.contains(&function) {
                os::say(format_args!(
                    "the program uses an unknown variant of {function}, whose calls are not recorded"
                ));
                self.reported_unhooked.push(function);
                definitions.unhooked_functions.push(function.to_owned());
            }
        }
        if definitions.is_empty() { Ok(()) } else { self.encode(Chunk::Definitions(definitions), bytes) }
    }

    fn encode(&mut self, chunk: Chunk, bytes: &mut Vec<u8>) -> Result<(), EncodeError> {
        self.encoder.encode(driver::source(), &chunk, bytes)
    }

    fn send(&self, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.session.disk.send(Batch { bytes, covers_until: self.next });
        }
    }
}

fn describe_process(session: &Session) -> Process {
    let since_unix_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Process {
        pid: session.pid,
        program: std::fs::read_link("/proc/thread-self/exe")
            .ok()
            .map(|path| path.to_string_lossy().into_owned()),
        started_unix_ns: since_unix_epoch.saturating_sub(session.epoch.elapsed()).as_nanos() as u64,
        recorder_version: env!("CARGO_PKG_VERSION").to_owned(),
    }
}
