//! The bounded queue in front of the file, and the one thread that may block on it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use vramtrace_format::{Bytes, EventIndex};
use vramtrace_store::write::{Output, Roller, revive};

use crate::os;
use crate::session::intake::Position;

const MAX_QUEUED_BYTES: usize = 8 << 20;
/// A disk that has finished no write for this long is not waited for.
const STALL_TIME: Duration = Duration::from_secs(1);
const MAX_FINISH_WAIT: Duration = Duration::from_secs(10);
const FULL_DISK_RETRY: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(20);

pub struct Batch {
    pub bytes: Vec<u8>,
    /// The ring's entries before this position are in this batch or an earlier one.
    pub covers_until: Position,
    /// The number of events that those entries produced.
    pub events: EventIndex,
}

pub struct Disk {
    /// The most bytes that the file may take on disk.
    allowance: AtomicU64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    path: Option<PathBuf>,
    queue: VecDeque<Batch>,
    queued_bytes: usize,
    written_until: Position,
    events_written: EventIndex,
    /// When the write in progress began.
    busy_since: Option<Instant>,
    is_full: bool,
    /// One caller has already timed out waiting for the write in progress, so further callers do not wait.
    kept_a_caller_waiting: bool,
    has_warned: bool,
    no_more_batches: bool,
    writer_ended: bool,
}

impl State {
    fn is_stuck(&self) -> bool {
        self.writer_ended || self.is_full || self.busy_since.is_some_and(|since| since.elapsed() > STALL_TIME)
    }

    fn first_warning(&mut self) -> bool {
        !std::mem::replace(&mut self.has_warned, true)
    }
}

impl Disk {
    pub fn new(allowance: Option<Bytes>) -> Self {
        let allowance = AtomicU64::new(allowance.map_or(u64::MAX, |allowance| allowance.0));
        Self { allowance, state: Mutex::default(), changed: Condvar::new() }
    }

    pub fn allowance(&self) -> Bytes {
        Bytes(self.allowance.load(Ordering::Relaxed))
    }

    /// `None` until something has been written.
    pub fn path(&self) -> Option<PathBuf> {
        os::lock(&self.state).path.clone()
    }

    pub fn send(&self, batch: Batch) {
        self.update(|state| {
            if !state.writer_ended {
                state.queued_bytes += batch.bytes.len();
                state.queue.push_back(batch);
            }
        });
    }

    /// Waits for as long as the disk makes progress. False if the next batch has to be dropped.
    pub fn wait_for_room(&self) -> bool {
        let has_room = |state: &State| state.queued_bytes < MAX_QUEUED_BYTES && !state.writer_ended;
        let mut state = self.wait(Duration::MAX, |state| has_room(state) || state.is_stuck());
        let has_room = has_room(&state);
        if !has_room && !state.writer_ended && state.first_warning() {
            drop(state);
            os::say(
                "the disk is not responding: events are dropped until it recovers. The program keeps running",
            );
        }
        has_room
    }

    /// False if the entry at `position` is not in the file by then.
    pub fn wait_until_written(&self, position: Position, limit: Duration) -> bool {
        let is_written = |state: &State| state.written_until > position;
        let mut state =
            self.wait(limit, |state| is_written(state) || state.is_stuck() || state.kept_a_caller_waiting);
        state.kept_a_caller_waiting |= !is_written(&state);
        is_written(&state)
    }

    #[cfg(feature = "symbols")]
    pub fn written_until(&self) -> Position {
        os::lock(&self.state).written_until
    }

    pub fn events_written(&self) -> EventIndex {
        os::lock(&self.state).events_written
    }

    pub fn has_ended(&self) -> bool {
        os::lock(&self.state).writer_ended
    }

    pub fn no_more_batches(&self) {
        self.update(|state| state.no_more_batches = true);
    }

    pub fn writer_ended(&self) {
        self.update(|state| (state.writer_ended, state.queue) = (true, VecDeque::new()));
    }

    /// Waits, within bounds, for the last batch to be written.
    pub fn wait_until_finished(&self) {
        // A full disk gets one more try, after which the writer ends.
        let is_hung = |state: &State| !state.is_full && state.is_stuck();
        let mut state = self.wait(MAX_FINISH_WAIT, |state| state.writer_ended || is_hung(state));
        if !state.writer_ended && state.first_warning() {
            drop(state);
            os::say("the disk is not responding: the end of the recording is lost");
        }
    }

    /// The disk thread's loop. After an error nothing more is written.
    pub fn write_all(&self, output: &mut Output, path: &Path, mut roller: Option<Roller>) -> io::Result<()> {
        let progress = || os::lock(&self.state).busy_since = Some(Instant::now());
        let mut may_revive = true;
        loop {
            let state = os::lock(&self.state);
            let idle = |state: &mut State| state.queue.is_empty() && !state.no_more_batches;
            let mut state = self.changed.wait_while(state, idle).unwrap_or_else(PoisonError::into_inner);
            let Some(batch) = state.queue.pop_front() else { return Ok(()) };
            let is_last_try = state.no_more_batches;
            state.busy_since = Some(Instant::now());
            drop(state);

            // If the file cannot be created again, as when its folder is gone, live figures and
            // snapshots still work.
            if may_revive && let Err(error) = revive(output, path, &progress) {
                may_revive = false;
                os::say(format_args!("{path:?} was deleted, and cannot be made again: {error}"));
            }
            let room = roller.as_mut().map_or(Ok(()), |roller| {
                roller.make_room(output, Bytes(batch.bytes.len() as u64), &progress)?;
                self.allowance.store(roller.allowance().0, Ordering::Relaxed);
                Ok(())
            });
            match room.and_then(|()| output.append(&batch.bytes)) {
                Ok(()) => self.update(|state| {
                    state.path = Some(output.path().to_owned());
                    state.queued_bytes -= batch.bytes.len();
                    (state.written_until, state.events_written) = (batch.covers_until, batch.events);
                    (state.busy_since, state.is_full, state.kept_a_caller_waiting) = (None, false, false);
                }),
                Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                    let first_warning = self.update(|state| {
                        state.queue.push_front(batch);
                        state.is_full = true;
                        state.first_warning()
                    });
                    if first_warning {
                        os::say(format_args!(
                            "cannot write {:?}: {error}. The program keeps running, and recording resumes once there is free space",
                            output.path()
                        ));
                    }
                    if is_last_try {
                        return Ok(());
                    }
                    drop(self.wait(FULL_DISK_RETRY, |state| state.no_more_batches));
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut os::lock(&self.state));
        self.changed.notify_all();
        outcome
    }

    /// Polls as well as waits, because a stall begins without any change of state.
    fn wait(&self, limit: Duration, done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let since = Instant::now();
        let mut state = os::lock(&self.state);
        while !done(&state) && since.elapsed() < limit {
            state = self.changed.wait_timeout(state, POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
        state
    }
}
