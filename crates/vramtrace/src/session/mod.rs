//! One recording of one process.
//!
//! ```text
//! hooks ─▶ ring ─▶ collector thread ─▶ queue ─▶ disk thread ─▶ file ◀─ naming thread
//! ```
//!
//! The collector never waits long for the disk, so the tally stays exact through a stall.

mod caller;
mod collector;
mod disk;
pub mod lifecycle;
#[cfg(feature = "symbols")]
mod naming;
pub mod output;
mod ring;
mod sequencer;

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError, RwLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use vramtrace_format::{Call, CallResult, Definitions, Device, DeviceIndex, Nanos, Note, Place};

pub use caller::Entered;
pub use lifecycle::Plan;

use crate::os;
use crate::stack::{StackCache, StackTable};
use disk::Disk;
use ring::{Entry, Position, Ring};

/// How long a failed allocation may wait to reach the file.
const MAX_FAILURE_WAIT: Duration = Duration::from_millis(250);
/// How long a call may wait for room in the ring. Longer than the collector waits for the disk.
const MAX_RING_WAIT: Duration = Duration::from_secs(5);
const RING_WAIT_PAUSE: Duration = Duration::from_micros(100);

pub struct Session {
    epoch: Instant,
    pid: u32,
    ring: Ring,
    disk: Disk,
    #[cfg(feature = "symbols")]
    naming: naming::Naming,
    /// Calls are no longer recorded.
    closed: AtomicBool,
    /// Closed because of a fault, so the file gets no end mark.
    abandoned: AtomicBool,
    flush_wanted: AtomicBool,
    collector: OnceLock<Thread>,
    /// What the collector has yet to write. Filled before the events that refer to it.
    definitions: Mutex<Definitions>,
    /// The notes whose entries are in the ring, where they do not fit.
    notes: Mutex<HashMap<Position, Note>>,
    stacks: Mutex<StackTable>,
    /// Left by threads that ended, so that new ones need not learn every stack again.
    spare_caches: Mutex<Vec<StackCache>>,
    /// A bit for each defined device below 64, which spares the hot path the lock.
    defined_device_bits: AtomicU64,
    defined_devices: Mutex<HashSet<DeviceIndex>>,
    pool_places: RwLock<HashMap<usize, Place>>,
}

/// A free that has its place in the order, and no result yet.
pub struct PendingFree(Position);

impl Session {
    fn new() -> Self {
        Self {
            epoch: Instant::now(),
            pid: std::process::id(),
            ring: Ring::new(),
            disk: Disk::default(),
            #[cfg(feature = "symbols")]
            naming: naming::Naming::default(),
            closed: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
            flush_wanted: AtomicBool::new(false),
            collector: OnceLock::new(),
            definitions: Mutex::default(),
            notes: Mutex::default(),
            stacks: Mutex::default(),
            spare_caches: Mutex::default(),
            defined_device_bits: AtomicU64::new(0),
            defined_devices: Mutex::default(),
            pool_places: RwLock::default(),
        }
    }

    #[inline]
    pub fn allocation(&self, call: Call) {
        let position = self.push(Entry::Allocation(call));
        // The program may well abort as soon as it hears of the failure.
        if let Some(position) = position.filter(|_| !call.result.succeeded() && call.size.0 > 0) {
            self.flush_wanted.store(true, Ordering::Release);
            self.wake_collector();
            self.disk.wait_until_written(position, MAX_FAILURE_WAIT);
        }
    }

    #[inline]
    pub fn begin_free(&self, call: Call) -> Option<PendingFree> {
        self.push(Entry::PendingFree(call)).map(PendingFree)
    }

    #[inline]
    pub fn end_free(&self, PendingFree(begun): PendingFree, result: CallResult) {
        if !self.ring.settle(begun, result.succeeded()) {
            self.push(Entry::FreeResult { time: self.now(), begun, result });
        }
    }

    pub fn note(&self, note: Note) {
        if let Some(position) = self.reserve() {
            os::lock(&self.notes).insert(position, note);
            self.ring.publish(position, Entry::Note(self.now()));
        }
    }

    #[inline]
    pub fn define_device(&self, index: DeviceIndex, describe: impl FnOnce() -> Device) {
        let bit = 1u64.checked_shl(index.0).unwrap_or(0);
        if self.defined_device_bits.load(Ordering::Acquire) & bit == 0 {
            let mut defined = os::lock(&self.defined_devices);
            if defined.insert(index) {
                let device = describe();
                os::lock(&self.definitions).devices.push(device);
            }
            self.defined_device_bits.fetch_or(bit, Ordering::Release);
        }
    }

    pub fn pool_place(&self, pool: usize) -> Option<Place> {
        let places = self.pool_places.read().unwrap_or_else(PoisonError::into_inner);
        places.get(&pool).copied().filter(|place| *place != Place::Unknown)
    }

    pub fn set_pool_place(&self, pool: usize, place: Place) {
        self.pool_places.write().unwrap_or_else(PoisonError::into_inner).insert(pool, place);
    }

    /// Stops recording for good, and says why. What was recorded so far is still written.
    fn abandon(&self, reason: impl Display) {
        if !self.abandoned.swap(true, Ordering::AcqRel) {
            os::say(format_args!("recording stopped, and the program goes on: {reason}"));
        }
        self.close();
    }

    fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.wake_collector();
    }

    #[inline]
    fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    #[inline]
    fn now(&self) -> Nanos {
        Nanos(self.epoch.elapsed().as_nanos() as u64)
    }

    #[inline]
    fn push(&self, entry: Entry) -> Option<Position> {
        let position = self.reserve()?;
        self.ring.publish(position, entry);
        Some(position)
    }

    #[inline]
    fn reserve(&self) -> Option<Position> {
        let position = self.ring.reserve();
        if position.is_watermark() {
            self.wake_collector();
        }
        (self.ring.has_room_for(position) || self.wait_for_room(position)).then_some(position)
    }

    #[cold]
    fn wait_for_room(&self, position: Position) -> bool {
        // Counted, not timed, so that a process stopped in a debugger does not give up.
        for _ in 0..MAX_RING_WAIT.as_micros() / RING_WAIT_PAUSE.as_micros() {
            self.wake_collector();
            std::thread::sleep(RING_WAIT_PAUSE);
            if self.ring.has_room_for(position) || self.is_closed() {
                return self.ring.has_room_for(position);
            }
        }
        self.abandon("the recorder's thread does not keep up");
        false
    }

    fn wake_collector(&self) {
        self.collector.get().inspect(|thread| thread.unpark());
    }
}
