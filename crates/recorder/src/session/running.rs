//! The session itself: it owns the parts, starts their threads, and is what capture talks to.

use std::fmt::Arguments;
use std::io;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use vramtrace_format::{Api, Call, CallResult, Definitions, Note, Place, SubAllocator};
use vramtrace_store::write::{Roller, write_requested_snapshot};
use vramtrace_tally::Tally;

use super::address_filter::AddressFilter;
use super::intake::{Entry, Intake, Position, RawCall, RawUse};
use super::interpret::Observer;
#[cfg(feature = "symbols")]
use super::naming::Naming;
use super::own_blocks::OwnBlocks;
use super::pipeline::{Collector, Pipeline};
use super::plan::{Origin, Plan};
use super::sampling::{Changing, Sampler, Watch};
use super::snapshots::{Triggers, take_snapshot};
use super::threads;
use crate::answers::NoFigures;
use crate::os::{self, Worker};
use crate::reentry;
use crate::stack::SharedStacks;

/// How long a failed allocation may wait to reach the file.
const MAX_FAILURE_WAIT: Duration = Duration::from_millis(250);
/// How long the end may wait for the last events to reach the file.
const MAX_FINISH_WAIT: Duration = Duration::from_secs(10);
/// The same when memory has run out, and a thread may be waiting for some.
const MAX_FINISH_WAIT_IN_SHORTAGE: Duration = Duration::from_millis(250);

/// Tells a session from an earlier one, which may have been at the same address.
#[derive(Clone, Copy, PartialEq)]
pub struct SessionId(u64);

pub struct Session {
    id: SessionId,
    plan: &'static Plan,
    stacks: SharedStacks,
    /// Only if uses are recorded.
    addresses: Option<AddressFilter>,
    /// Only if the recording joined a running process.
    own_blocks: Option<OwnBlocks>,
    pipeline: Pipeline,
    collector: Worker,
    writer: Worker,
    sampler: Sampler,
    triggers: Triggers,
    #[cfg(feature = "symbols")]
    naming: Naming,
}

/// Beginning and ending.
impl Session {
    /// The session is leaked, because a hook on another thread may use it at any time. See [`Self::free`].
    pub fn start(plan: &'static Plan) -> &'static Self {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let session: &'static Self = Box::leak(Box::new(Self {
            id: SessionId(STARTED.fetch_add(1, Ordering::Relaxed)),
            own_blocks: plan.start.is_joined().then(OwnBlocks::default),
            plan,
            stacks: SharedStacks::new(plan.settings.max_memory.max_stacks()),
            addresses: plan.settings.uses.then(AddressFilter::default),
            pipeline: Pipeline::new(plan),
            collector: Worker::new(),
            writer: Worker::new(),
            sampler: Sampler::default(),
            triggers: Triggers::default(),
            #[cfg(feature = "symbols")]
            naming: Naming::default(),
        }));
        let pipeline @ Pipeline { intake, disk, .. } = &session.pipeline;
        let writer_ended = || disk.writer_ended();
        if plan.settings.output.is_none() && !matches!(plan.origin, Origin::Attached(_)) {
            writer_ended();
        } else if !threads::spawn(
            &session.writer,
            intake,
            c"vramtrace-disk",
            move || session.write(),
            writer_ended,
        ) {
            return session;
        }
        let collect = move || Collector::run(pipeline);
        threads::spawn(&session.collector, intake, c"vramtrace", collect, || pipeline.collector_ended());
        session.triggers.start(plan, pipeline, &session.sampler);
        session
    }

    /// Completes the file. The caller may be a signal handler that has interrupted `malloc` or a hook. So
    /// the session's threads do the work, and the caller only sets flags and waits, within bounds.
    pub fn finish(&self) {
        let (disk, workers) = (&self.pipeline.disk, [&self.collector, &self.writer]);
        if !self.intake().is_closed() {
            self.triggers.finish();
            self.stop_sampling();
            if reentry::has_missed_calls() {
                self.intake().withhold_end_mark();
                os::say("the program exits from inside a CUDA call: its calls since then are not recorded");
            }
        }
        self.intake().close();
        let limit = if os::is_short_of_memory() { MAX_FINISH_WAIT_IN_SHORTAGE } else { MAX_FINISH_WAIT };
        Worker::wait_for(&workers, limit, || !self.writer.is_running() || disk.is_hung());
        if self.writer.is_running() {
            if !self.intake().is_abandoned() {
                disk.say_that_the_end_is_lost();
            }
            return;
        }
        #[cfg(feature = "symbols")]
        self.naming.finish();
    }

    pub fn has_threads(&self) -> bool {
        let has_others = self.writer.is_running()
            || self.collector.is_running()
            || self.sampler.is_running()
            || self.triggers.is_running();
        // This one is asked last, since the disk thread starts it.
        #[cfg(feature = "symbols")]
        let has_others = has_others || self.naming.is_running();
        has_others
    }

    /// Frees the session and its plan.
    ///
    /// # Safety
    ///
    /// The plan must be a leaked box, the session must have no threads, and nobody may use either again.
    #[allow(unsafe_code)]
    pub unsafe fn free(session: *const Self) {
        // SAFETY: Passed on from the caller. `start` leaked the session.
        unsafe {
            let plan = std::ptr::from_ref((*session).plan);
            drop(Box::from_raw(session.cast_mut()));
            drop(Box::from_raw(plan.cast_mut()));
        }
    }

    /// False in a child that was made without the fork handlers, which has the session and not its threads.
    pub fn belongs_to_this_process(&self) -> bool {
        self.pipeline.process.pid == std::process::id()
    }

    /// False if sampling had been started before.
    pub fn start_sampling(&'static self) -> bool {
        self.sampler.start(&self.pipeline)
    }

    pub fn stop_sampling(&self) {
        self.sampler.stop();
    }

    pub fn stop_for_lack_of_memory(&self) {
        self.pipeline.stop_for_lack_of_memory();
    }

    /// The disk thread.
    fn write(&'static self) {
        if let Origin::Attached(spool) = &self.plan.origin
            && let Err(error) = self.pipeline.disk.forward_all(|chunks| spool.write_chunks(chunks))
        {
            self.intake().abandon(format_args!("cannot pass the recording on: {error}"));
        }
        let Some(path) = &self.plan.settings.output else { return };
        let give_up = |problem: Arguments<'_>| match self.plan.origin {
            Origin::Launcher | Origin::Attached(_) => self.intake().abandon(problem),
            // Budgets and metrics need no file.
            Origin::Program { .. } => os::say(format_args!(
                "stopped writing the recording: {problem}. The program keeps running, and its live figures still work"
            )),
        };
        let mut output = match self.pipeline.disk.open(path, || self.plan.open(path)) {
            Ok(Some(output)) => output,
            Ok(None) => return,
            Err(error) => return give_up(format_args!("cannot create {path:?}: {error}")),
        };
        #[cfg(feature = "symbols")]
        if matches!(self.plan.origin, Origin::Program { .. }) {
            self.naming.start(&self.pipeline, &self.sampler.own_memory, output.path().to_owned());
        }
        let roller = self.plan.cap().map(|cap| Roller::new(cap, path.to_owned()));
        if let Err(error) = self.pipeline.disk.write_all(&mut output, path, roller) {
            give_up(format_args!("cannot write {:?}: {error}", output.path()));
        }
    }
}

/// What capture feeds it.
impl Session {
    #[inline]
    pub fn id(&self) -> SessionId {
        self.id
    }

    #[inline]
    pub fn is_joined(&self) -> bool {
        self.own_blocks.is_some()
    }

    /// If so, the call should get the block's place and size while the driver still knows them.
    #[inline]
    pub fn may_free_an_earlier_block(&self, call: &Call) -> bool {
        self.own_blocks.as_ref().is_some_and(|own| {
            matches!(call.api, Api::MemFree | Api::MemFreeAsync | Api::MemFreeHost) && !own.has(call.address)
        })
    }

    #[inline]
    pub fn intake(&self) -> &Intake {
        &self.pipeline.intake
    }

    #[inline]
    pub fn stacks(&self) -> &SharedStacks {
        &self.stacks
    }

    #[inline]
    pub fn watch(&self) -> &Watch {
        &self.sampler.watch
    }

    /// `None` unless uses are recorded.
    #[inline]
    pub fn addresses(&self) -> Option<&AddressFilter> {
        self.addresses.as_ref()
    }

    #[inline]
    pub fn used(&self, raw: RawUse) {
        self.intake().push(Entry::Use(raw));
    }

    /// Add a stack, thread or device here before the first event that refers to it.
    #[inline]
    pub fn new_definitions(&self) -> &Mutex<Definitions> {
        &self.pipeline.definitions.new
    }

    /// Has every device sampled before the caller goes on, within a bounded wait.
    pub fn demand_sample(&self) {
        self.sampler.demand();
    }

    /// `changing` is dropped once the call has its place in the order.
    #[inline(always)]
    pub fn allocation(&self, raw: RawCall, mut changing: Option<Changing<'_>>) {
        if raw.call.result == CallResult::OUT_OF_MEMORY {
            // Sample first, so that a report can show the state of the card at the failure.
            changing = None;
            self.sampler.demand_for_refusal();
        }
        if let Some(addresses) = self
            .addresses()
            .filter(|_| raw.call.result.succeeded() && !matches!(raw.call.place, Place::Objects(_)))
        {
            addresses.add(&raw.call);
        }
        if let Some(own) = &self.own_blocks {
            own.add(raw.call.address);
        }
        let position = self.intake().push(Entry::Allocation(raw));
        drop(changing);
        self.wait_until_written(position.filter(|_| !raw.call.result.succeeded() && raw.call.size.0 > 0));
        if raw.call.result == CallResult::OUT_OF_MEMORY {
            self.triggers.out_of_memory(&self.plan.settings);
        }
    }

    /// Refusals are routine for a sub-allocator, so they do not wait for the disk.
    pub fn sub_allocation(&self, owner: &SubAllocator, call: Call) {
        self.pipeline.definitions.define_once(owner);
        let raw = RawCall { call, ..RawCall::default() };
        self.intake().push(if call.api == Api::SubAllocate {
            Entry::Allocation(raw)
        } else {
            Entry::Free(raw)
        });
    }

    /// For a free that cannot fail, such as a tensor's.
    #[inline]
    pub fn freed_at_once(&self, call: Call) {
        self.intake().push(Entry::Free(RawCall { call, ..RawCall::default() }));
    }

    pub fn init_failure(&self, call: Call) {
        self.wait_until_written(self.intake().note(|| Note::InitFailed(call)));
    }

    /// The program may abort as soon as a call fails, so the failure has to be on disk first.
    #[inline]
    fn wait_until_written(&self, failure: Option<Position>) {
        if let Some(position) = failure {
            self.pipeline.flush_until(position, MAX_FAILURE_WAIT);
        }
    }
}

/// What the program asks it.
impl Session {
    pub fn started_late(&self) -> bool {
        self.plan.start.is_late()
    }

    /// See [`Pipeline::query`].
    pub fn query<T>(&self, read: impl FnOnce(&mut Observer, &Tally) -> T) -> Result<T, NoFigures> {
        self.pipeline.query(read)
    }

    pub fn state(&self) -> io::Result<Vec<u8>> {
        super::snapshots::state(&self.pipeline).map(|(recorded, end)| [recorded, end].concat())
    }

    pub fn write_snapshot(&self, path: &Path) -> io::Result<()> {
        take_snapshot(&self.pipeline, &self.sampler, "snapshot", |contents| {
            write_requested_snapshot(contents, path)
        })
    }

    /// Every stack, module and device so far, as chunks.
    #[cfg(feature = "symbols")]
    pub fn encoded_definitions(&self) -> io::Result<Vec<u8>> {
        self.pipeline.definitions.encode_all().map_err(io::Error::other)
    }
}
