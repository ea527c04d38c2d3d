//! The ring as its users see it: waiting for room, entries too large for a slot, and closing.

use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::Duration;

use foldhash::HashMap;
use vramtrace_format::{CallResult, Nanos, Note, StepId};

use super::clock;
use super::position::Position;
use super::raw::RawCall;
use super::ring::{Entry, Ring};
use super::work::WorkCounter;
use crate::labels::in_force::Labels;
use crate::labels::step_names::StepName;
use crate::os;
use crate::session::alarm::Alarm;
use crate::sync::{self, AtomicBool};

/// How long a call may wait for room in the ring. Longer than the collector waits for the disk.
const MAX_RING_WAIT: Duration = Duration::from_secs(5);
const RING_WAIT_PAUSE: Duration = Duration::from_micros(100);

pub struct Intake {
    pub ring: Ring,
    pub work: WorkCounter,
    /// A note does not fit in a slot, so it waits here under the position of its entry.
    notes: Mutex<HashMap<Position, Note>>,
    /// The time since boot from which event times are counted.
    epoch: Nanos,
    /// The process that has the collector. A child that is made without the fork handlers has none.
    pid: u32,
    /// Calls are no longer recorded.
    closed: AtomicBool,
    /// Closed because of a fault, so the file gets no end mark.
    abandoned: AtomicBool,
    pub collector_alarm: Alarm,
}

/// A free that has its place in the order, and no result yet.
pub struct PendingFree(Position);

impl Intake {
    pub fn new() -> Self {
        Self {
            ring: Ring::new(),
            work: WorkCounter::default(),
            notes: Mutex::default(),
            epoch: os::since_boot(),
            pid: std::process::id(),
            closed: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
            collector_alarm: Alarm::default(),
        }
    }

    pub fn step_began(&self, name: StepName, labels: Labels, parent: StepId) {
        self.push(Entry::StepBegan { time: self.now(), name, labels, parent });
    }

    pub fn step_ended(&self, step: StepId) {
        self.push(Entry::StepEnded(self.now(), step));
    }

    #[inline(always)]
    pub fn begin_free(&self, raw: RawCall) -> Option<PendingFree> {
        self.push(Entry::PendingFree(raw)).map(PendingFree)
    }

    #[inline]
    pub fn end_free(&self, PendingFree(begun): PendingFree, result: CallResult) {
        if !self.ring.settle(begun, result.succeeded()) {
            self.push(Entry::FreeResult { time: self.now(), begun, result });
        }
    }

    /// `make` runs once the note has its place in the order, and must not block.
    pub fn note(&self, make: impl FnOnce() -> Note) -> Option<Position> {
        let position = self.reserve()?;
        // A handler that calls `exit` would leave the collector waiting for the lock.
        let _signals = os::HeldSignals::all_but_faults();
        os::lock(&self.notes).insert(position, make());
        self.ring.publish(position, Entry::Note(self.now()));
        Some(position)
    }

    pub fn note_work(&self) {
        if self.work.totals().calls() > 0 {
            self.note(|| Note::Work(self.work.totals()));
        }
    }

    /// For the collector, at the end: the last totals.
    pub fn work_note(&self) -> Option<Note> {
        Some(self.work.totals()).filter(|totals| totals.calls() > 0).map(Note::Work)
    }

    /// For the collector, when it comes to a note's entry.
    pub fn take_note(&self, position: Position) -> Option<Note> {
        os::lock(&self.notes).remove(&position)
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Acquire)
    }

    /// Stops recording for good, and says why. What was recorded so far is still written.
    pub fn abandon(&self, reason: impl Display) {
        if !self.abandoned.swap(true, Ordering::AcqRel) {
            os::say(format_args!("recording stopped: {reason}. The program keeps running"));
        }
        self.close();
    }

    /// For a recording that is about to be closed, and lacks its last calls.
    pub fn withhold_end_mark(&self) {
        self.abandoned.store(true, Ordering::Release);
    }

    pub fn close(&self) {
        // This comes first. Otherwise a call in progress could be recorded as reusing an address whose
        // free was not recorded.
        self.ring.cut_off();
        self.closed.store(true, Ordering::Release);
        self.wake_collector();
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        clock::since_boot() - self.epoch
    }

    #[inline(always)]
    pub fn push(&self, entry: Entry) -> Option<Position> {
        let position = self.reserve()?;
        self.ring.publish(position, entry);
        Some(position)
    }

    #[inline(always)]
    fn reserve(&self) -> Option<Position> {
        let position = self.ring.reserve();
        if position.is_watermark() {
            self.wake_collector();
        }
        (self.ring.has_room_for(position) || self.wait_for_room(position)).then_some(position)
    }

    #[cold]
    fn wait_for_room(&self, position: Position) -> bool {
        if std::process::id() != self.pid {
            self.close();
            return false;
        }
        let _no_cancel = os::NoCancel::new();
        // The pauses are counted and not timed, so that a process that was stopped in a debugger does
        // not give up.
        for _ in 0..MAX_RING_WAIT.as_micros() / RING_WAIT_PAUSE.as_micros() {
            self.wake_collector();
            sync::sleep(RING_WAIT_PAUSE);
            if self.ring.has_room_for(position) || self.is_closed() {
                return self.ring.has_room_for(position);
            }
        }
        self.abandon("the recorder's thread cannot keep up with the program");
        false
    }

    #[inline(never)]
    pub fn wake_collector(&self) {
        self.collector_alarm.ring();
    }
}
