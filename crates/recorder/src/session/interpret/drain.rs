//! Takes entries from the ring into the tally. The collector does so all the time. A thread that asks
//! for live figures does so too, so that the figures include its latest call.

use std::time::{Duration, Instant};

use vramtrace_format::{Note, StepStart};

use super::interpreter::Interpreter;
use super::sequencer::Sequencer;
use crate::session::intake::{Entry, Intake, Position, Taken};

/// Slots are released in batches of this many, so that a full ring need not wait for a whole chunk.
const ENTRIES_PER_RELEASE: usize = 1 << 10;
/// How long a free may stay in the driver before the events behind it go first.
const FREE_GRACE: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Drain {
    next: Position,
    sequencer: Sequencer,
    /// The free that is holding up the ring, and since when.
    blocked_by: Option<(Position, Instant)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    CaughtUp,
    /// An entry is not ready.
    Blocked,
    /// There is a chunk's worth of events for the collector to take.
    Full,
}

impl Drain {
    pub fn new(max_blocks: usize, finds_uses: bool, is_joined: bool) -> Self {
        let mut drain = Self::default();
        drain.sequencer.interpreter = Interpreter::new(max_blocks, finds_uses, is_joined);
        drain
    }

    /// The first entry that has not been taken.
    pub fn next(&self) -> Position {
        self.next
    }

    pub fn interpreter(&mut self) -> &mut Interpreter {
        &mut self.sequencer.interpreter
    }

    /// Takes the entries before `end`.
    pub fn advance(&mut self, intake: &Intake, end: Position, max_unwritten: usize) -> Progress {
        let ring = &intake.ring;
        let mut taken = 0usize;
        let progress = loop {
            let position = self.next;
            if self.sequencer.interpreter.unwritten_count() >= max_unwritten {
                break Progress::Full;
            } else if position >= end {
                break Progress::CaughtUp;
            }
            // The calls are changed where they lie. Copies of them stall the processor.
            match &mut ring.take(&mut self.next) {
                Taken::Entry(Entry::Allocation(call)) => self.sequencer.allocation(position, call),
                Taken::Entry(Entry::Free(call)) => self.sequencer.free(position, call),
                Taken::Entry(entry) => self.accept_rare(intake, position, *entry),
                Taken::InDriver if self.has_blocked_long(position) => _ = ring.settle(position, false),
                Taken::InDriver | Taken::Empty => break Progress::Blocked,
            }
            taken += 1;
            if taken.is_multiple_of(ENTRIES_PER_RELEASE) {
                ring.release(self.next);
            }
        };
        ring.release(self.next);
        self.sequencer.interpreter.note_inexact_peaks();
        progress
    }

    fn has_blocked_long(&mut self, position: Position) -> bool {
        self.blocked_by.take_if(|(blocker, _)| *blocker != position);
        self.blocked_by.get_or_insert_with(|| (position, Instant::now())).1.elapsed() >= FREE_GRACE
    }

    #[inline(never)]
    fn accept_rare(&mut self, intake: &Intake, position: Position, entry: Entry) {
        let sequencer = &mut self.sequencer;
        match entry {
            Entry::Allocation(_) | Entry::Free(_) => unreachable!("calls are taken by `advance`"),
            Entry::PendingFree(call) => sequencer.pending_free(position, call),
            Entry::FreeResult { time, begun, result } => sequencer.free_result(position, begun, time, result),
            Entry::Note(time) => {
                if let Some(note) = intake.take_note(position) {
                    sequencer.interpreter.note(time, note);
                }
            }
            Entry::StepBegan { time, name, labels, parent } => {
                let start =
                    StepStart { id: labels.step, parent, name: name.text().to_owned(), tags: labels.tags };
                sequencer.interpreter.note(time, Note::StepBegan(start));
            }
            Entry::Use(used) => sequencer.interpreter.used(&used),
            Entry::StepEnded(time, id) => sequencer.interpreter.note(time, Note::StepEnded { id }),
        }
    }
}
