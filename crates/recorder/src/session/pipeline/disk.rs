//! The bounded queue in front of the file, and the one thread that may block on it.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use vramtrace_format::{Bytes, EventIndex};
use vramtrace_store::write::{Obstacle, Output, Roller, revive};

use crate::os;
use crate::session::intake::Position;

const MAX_QUEUED_BYTES: usize = 8 << 20;
/// A disk that has finished no write for this long is not waited for.
const STALL_TIME: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Finding that a disk is still full may take a whole roll-over.
const FULL_DISK_RETRY_PAUSE: Duration = Duration::from_millis(500);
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
    has_warned: AtomicBool,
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
    /// The last write met an [`Obstacle`], and will be tried again.
    is_held_up: bool,
    /// One caller has already timed out waiting for the write in progress, so further callers do not wait.
    kept_a_caller_waiting: bool,
    no_more_batches: bool,
    writer_ended: bool,
}

impl State {
    fn has_written(&mut self, batch: &Batch) {
        self.queued_bytes -= batch.bytes.len();
        (self.written_until, self.events_written) = (batch.covers_until, batch.events);
        (self.busy_since, self.is_held_up, self.kept_a_caller_waiting) = (None, false, false);
    }

    fn is_stuck(&self) -> bool {
        self.writer_ended
            || self.is_held_up
            || self.busy_since.is_some_and(|since| since.elapsed() > STALL_TIME)
    }
}

impl Disk {
    pub fn new(allowance: Option<Bytes>) -> Self {
        let allowance = AtomicU64::new(allowance.map_or(u64::MAX, |allowance| allowance.0));
        Self { allowance, state: Mutex::default(), changed: Condvar::new(), has_warned: false.into() }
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

    /// Waits for as long as the disk makes progress. False if the next batch has to be dropped. The
    /// queue has room for a checkpoint of `checkpoint_bytes` beside its events.
    pub fn wait_for_room(&self, checkpoint_bytes: usize) -> bool {
        let has_room =
            |state: &State| state.queued_bytes < MAX_QUEUED_BYTES + checkpoint_bytes && !state.writer_ended;
        let state = self.wait(Duration::MAX, |state| has_room(state) || state.is_stuck());
        let has_room = has_room(&state);
        if !has_room && !state.writer_ended && self.is_first_warning() {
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

    /// Whether it is no use waiting for the last batch. Takes no lock.
    pub fn is_hung(&self) -> bool {
        // A write that is held up gets one more try, after which the writer ends.
        self.state.try_lock().is_ok_and(|state| !state.is_held_up && !state.writer_ended && state.is_stuck())
    }

    pub fn say_that_the_end_is_lost(&self) {
        if self.is_first_warning() {
            let cause = if self.is_hung() {
                "the disk is not responding"
            } else {
                "the recorder's threads are held up"
            };
            os::say(format_args!("{cause}: the end of the recording is lost"));
        }
    }

    /// For the disk thread: calls `open` until it works. `None` if the recording ends first.
    pub fn open(&self, path: &Path, open: impl Fn() -> io::Result<Output>) -> io::Result<Option<Output>> {
        loop {
            let is_last_try = os::lock(&self.state).no_more_batches;
            match open() {
                Ok(output) => return Ok(Some(output)),
                Err(error) => self.wait_out(error, path)?,
            }
            if is_last_try {
                return Ok(None);
            }
        }
    }

    /// The disk thread's loop. After an error that is no [`Obstacle`], nothing more is written.
    pub fn write_all(&self, output: &mut Output, path: &Path, mut roller: Option<Roller>) -> io::Result<()> {
        let progress = || os::lock(&self.state).busy_since = Some(Instant::now());
        let mut may_revive = true;
        loop {
            let Some((batch, is_last_try)) = self.next_batch() else { return Ok(()) };
            // A roll-over allocates.
            if roller.is_some() && !os::memory_suffices() {
                return Ok(());
            }

            // If the file cannot be created again, as when its folder is gone, live figures and
            // snapshots still work.
            if may_revive
                && let Err(error) = revive(output, path, &progress)
                && Obstacle::of(&error) != Some(Obstacle::NoDescriptor)
            {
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
                    state.has_written(&batch);
                }),
                Err(error) => {
                    self.update(|state| state.queue.push_front(batch));
                    self.wait_out(error, output.path())?;
                    if is_last_try {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// The disk thread's loop, where another process writes the file.
    pub fn forward_all(&self, mut forward: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        while let Some((batch, _)) = self.next_batch() {
            forward(&batch.bytes)?;
            self.update(|state| state.has_written(&batch));
        }
        Ok(())
    }

    /// Waits for one, and says whether the recording has ended. `None` after the last.
    fn next_batch(&self) -> Option<(Batch, bool)> {
        let idle = |state: &mut State| state.queue.is_empty() && !state.no_more_batches;
        let mut state =
            self.changed.wait_while(os::lock(&self.state), idle).unwrap_or_else(PoisonError::into_inner);
        let batch = state.queue.pop_front()?;
        state.busy_since = Some(Instant::now());
        Some((batch, state.no_more_batches))
    }

    /// Pauses before the next try, unless `error` is one that will not pass. Meanwhile the queue fills, and
    /// then events are dropped until a checkpoint can be written.
    fn wait_out(&self, error: io::Error, path: &Path) -> io::Result<()> {
        let Some(obstacle) = Obstacle::of(&error) else { return Err(error) };
        self.update(|state| state.is_held_up = true);
        if self.is_first_warning() {
            let once = match obstacle {
                Obstacle::NoSpace => "there is free space",
                Obstacle::NoDescriptor => "a file descriptor is free",
                Obstacle::NoPermission => "the process may write there",
            };
            os::say(format_args!(
                "cannot write {path:?}: {error}. The program keeps running, and recording resumes once {once}"
            ));
        }
        let pause = if obstacle == Obstacle::NoSpace { FULL_DISK_RETRY_PAUSE } else { RETRY_PAUSE };
        drop(self.wait(pause, |state| state.no_more_batches));
        Ok(())
    }

    fn is_first_warning(&self) -> bool {
        !self.has_warned.swap(true, Ordering::Relaxed)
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
