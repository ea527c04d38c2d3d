//! One recording of one process.
//!
//! ```text
//! hooks, sampler thread ─▶ ring ─▶ collector thread ─▶ queue ─▶ disk thread ─▶ file ◀─ naming thread
//! ```
//!
//! The collector never waits long for the disk, so the tally stays exact through a stall.

mod alarm;
mod caller;
mod collector;
mod disk;
mod drain;
mod empty_blocks;
mod host;
mod interpreter;
pub mod lifecycle;
#[cfg(feature = "symbols")]
mod naming;
mod observer;
mod plan;
mod raw;
mod ring;
mod sampler;
mod sequencer;
mod snapshot;
mod triggers;
mod watch;

use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use vramtrace_format::{
    Api, Call, CallResult, Definitions, Nanos, Note, Place, Process, StackId, StepId, SubAllocator,
    TagEstimate,
};

pub use caller::Entered;
pub use observer::Observer;
pub use plan::{Origin, Plan};
pub use raw::{HandleKind, RawCall};
pub use watch::Pool;

use crate::driver::Driver;
use crate::os;
use crate::scope::{CallSite, Labels, StepName};
use crate::stack::{StackCache, StackTable};
use alarm::Alarm;
use disk::Disk;
use drain::Drain;
use ring::{Entry, Position, Ring};
use sampler::Sampling;
use triggers::Triggers;
use watch::{Changing, Watch, WatchedDevice};

/// How long a failed allocation may wait to reach the file.
const MAX_FAILURE_WAIT: Duration = Duration::from_millis(250);
/// How long a call may wait for room in the ring. Longer than the collector waits for the disk.
const MAX_RING_WAIT: Duration = Duration::from_secs(5);
const RING_WAIT_PAUSE: Duration = Duration::from_micros(100);

pub struct Session {
    plan: &'static Plan,
    process: Process,
    began: Instant,
    /// When event times are zero, on their clock.
    epoch: Nanos,
    ring: Ring,
    drain: Mutex<Drain>,
    triggers: Triggers,
    disk: Disk,
    #[cfg(feature = "symbols")]
    naming: naming::Naming,
    /// Calls are no longer recorded.
    closed: AtomicBool,
    /// Closed because of a fault, so the file gets no end mark.
    abandoned: AtomicBool,
    flush_wanted: AtomicBool,
    collector_alarm: Alarm,
    /// What the collector has yet to write. Filled before the events that refer to it.
    definitions: Mutex<Definitions>,
    /// What it has written of them, encoded, for snapshots and assertions. Locked first.
    archive: Mutex<Vec<u8>>,
    /// One bit for each sub-allocator that is among them.
    defined_sub_allocators: AtomicU64,
    /// The notes whose entries are in the ring, where they do not fit.
    notes: Mutex<HashMap<Position, Note>>,
    stacks: Mutex<StackTable>,
    /// Left by threads that ended, so that new ones need not learn every stack again.
    spare_caches: Mutex<Vec<StackCache>>,
    own_memory: host::OwnMemory,
    pub watch: Watch,
    pub sampling: Sampling,
}

/// A free that has its place in the order, and no result yet.
pub struct PendingFree(Position);

impl Session {
    fn new(plan: &'static Plan) -> Self {
        let program = std::fs::read_link("/proc/thread-self/exe").ok();
        let process = Process {
            pid: std::process::id(),
            program: program.map(|path| path.to_string_lossy().into_owned()),
            started_unix_ns: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
                as u64,
            recorder_version: env!("CARGO_PKG_VERSION").to_owned(),
            max_size: plan.cap().map(|cap| cap.total),
        };
        Self {
            plan,
            process,
            began: Instant::now(),
            epoch: os::since_boot(),
            ring: Ring::new(),
            drain: Mutex::default(),
            triggers: Triggers::default(),
            disk: Disk::new(plan.cap().map(|cap| cap.allowance(1))),
            #[cfg(feature = "symbols")]
            naming: naming::Naming::default(),
            closed: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
            flush_wanted: AtomicBool::new(false),
            collector_alarm: Alarm::default(),
            definitions: Mutex::new(Definitions {
                started_late: plan.started_late,
                ..Definitions::default()
            }),
            archive: Mutex::default(),
            defined_sub_allocators: AtomicU64::new(0),
            notes: Mutex::default(),
            stacks: Mutex::default(),
            spare_caches: Mutex::default(),
            own_memory: host::OwnMemory::default(),
            watch: Watch::new(),
            sampling: Sampling::default(),
        }
    }

    /// `changing` ends once the call has its place in the order.
    #[inline]
    pub fn allocation(&self, raw: RawCall, mut changing: Option<Changing<'_>>) {
        if raw.call.result == CallResult::OUT_OF_MEMORY {
            // The reading comes first, so that the failure can be set beside it.
            changing = None;
            self.sampling.demand();
        }
        let position = self.push(Entry::Allocation(raw));
        drop(changing);
        self.wait_until_written(position.filter(|_| !raw.call.result.succeeded() && raw.call.size.0 > 0));
        if raw.call.result == CallResult::OUT_OF_MEMORY {
            self.triggers.out_of_memory(self);
        }
    }

    /// A sub-allocator's call. A refusal is routine there, and waits for nothing.
    pub fn sub_allocation(&self, owner: &SubAllocator, call: Call) {
        let bit = 1 << owner.id.0;
        if self.defined_sub_allocators.load(Ordering::Acquire) & bit == 0 {
            os::lock(&self.definitions).sub_allocators.push(owner.clone());
            self.defined_sub_allocators.fetch_or(bit, Ordering::AcqRel);
        }
        let raw = RawCall { call, ..RawCall::default() };
        self.push(if call.api == Api::SubAllocate { Entry::Allocation(raw) } else { Entry::Free(raw) });
    }

    pub fn step_began(&self, name: StepName, labels: Labels, parent: StepId) {
        self.push(Entry::StepBegan { time: self.now(), name, labels, parent });
    }

    pub fn step_ended(&self, step: StepId) {
        self.push(Entry::StepEnded(self.now(), step));
    }

    pub fn mark(&self, name: String) {
        self.note(|| Note::Mark { name });
    }

    pub fn estimate(&self, estimate: TagEstimate) {
        self.note(|| Note::Estimate(estimate));
    }

    pub fn started_late(&self) -> bool {
        self.plan.started_late
    }

    /// The line that each stack from the allocator was called from.
    pub fn callers(&self) -> HashMap<StackId, CallSite> {
        os::lock(&self.stacks).callers()
    }

    pub fn init_failure(&self, call: Call) {
        self.wait_until_written(self.note(|| Note::InitFailed(call)));
    }

    /// The program may well abort as soon as it hears of a failure.
    #[inline]
    fn wait_until_written(&self, failure: Option<Position>) {
        if let Some(position) = failure {
            self.flush_until(position, MAX_FAILURE_WAIT);
        }
    }

    /// False if the entry at `position` is not in the file within `limit`.
    fn flush_until(&self, position: Position, limit: Duration) -> bool {
        self.flush_wanted.store(true, Ordering::Release);
        self.wake_collector();
        self.disk.wait_until_written(position, limit)
    }

    /// Under a small cap, a chunk has to be small too.
    fn events_per_chunk(&self) -> usize {
        const ALLOWANCE_PER_EVENT: u64 = 1024;
        (self.disk.allowance().0 / ALLOWANCE_PER_EVENT).clamp(1 << 8, 1 << 15) as usize
    }

    #[inline]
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
    fn note(&self, make: impl FnOnce() -> Note) -> Option<Position> {
        let position = self.reserve()?;
        os::lock(&self.notes).insert(position, make());
        self.ring.publish(position, Entry::Note(self.now()));
        Some(position)
    }

    /// The first time that a device is named, it is described and its sampling begins.
    #[inline]
    pub fn device(&'static self, place: Place, driver: &'static Driver) -> Option<&'static WatchedDevice> {
        let Place::Device(index) = place else { return None };
        let slot = self.watch.device(index)?;
        slot.get().or_else(|| {
            let device = slot.get_or_init(|| {
                let description = driver.describe(index);
                os::lock(&self.definitions).devices.push(description.clone());
                WatchedDevice {
                    index,
                    description,
                    driver,
                    uses_pools: false.into(),
                    primary_retains: 0.into(),
                }
            });
            self.sampling.start(self);
            Some(device)
        })
    }

    /// Stops recording for good, and says why. What was recorded so far is still written.
    pub fn abandon(&self, reason: impl Display) {
        if !self.abandoned.swap(true, Ordering::AcqRel) {
            os::say(format_args!("recording stopped, and the program goes on: {reason}"));
        }
        self.close();
    }

    fn close(&self) {
        // First, or a call that is under way could get the address of a free that is no longer seen.
        self.ring.cut_off();
        self.closed.store(true, Ordering::Release);
        self.wake_collector();
    }

    #[inline]
    fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    #[inline]
    fn now(&self) -> Nanos {
        os::since_boot() - self.epoch
    }

    #[inline(always)]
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
        let _no_cancel = os::NoCancel::new();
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
        self.collector_alarm.ring();
    }
}
