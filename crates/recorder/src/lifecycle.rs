//! When a session begins and ends: at the first CUDA call, in a forked child, and at exit.
//!
//! Everything global here is atomic, because a forked child inherits locks but not the threads that
//! hold them.
//!
//! `exit` may be called by a signal handler that has interrupted `malloc` or a hook. So on the way out, the
//! exiting thread takes no lock and allocates nothing, and each of its waits is bounded.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::{Duration, Instant};

use vramtrace_format::Place;

use crate::handover;
use crate::os::{self, Inherited, LeakedSlot, SavedErrno};
use crate::session::{CatchUp, EmptyRecording, Plan, Session, WatchedDevice, listen_for_signals};

/// How long a call waits for another thread to begin the session.
const MAX_START_WAIT: Duration = Duration::from_secs(5);

/// The next CUDA call begins a session, if `arm` or `vramtrace record` has supplied a plan.
const READY: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
const OFF: u8 = 3;

static PHASE: AtomicU8 = AtomicU8::new(READY);
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);
static PLAN: LeakedSlot<Plan> = LeakedSlot::empty();
static SESSION: LeakedSlot<Session> = LeakedSlot::empty();
static EMPTY_RECORDING: LeakedSlot<EmptyRecording> = LeakedSlot::empty();
static CATCH_UP: CatchUp = CatchUp::none();

/// Makes the next CUDA call begin a session. No thread starts before then: a program may rely on
/// being single-threaded while it sets itself up.
pub fn arm(plan: Plan) {
    watch_process();
    listen_for_signals(&plan.settings);
    let empty = plan.own_file().and_then(|_| EmptyRecording::new(&plan).ok());
    EMPTY_RECORDING.set(empty.map(|empty| &*Box::leak(Box::new(empty))));
    PLAN.set(Some(Box::leak(Box::new(plan))));
    SESSION.set(None);
    PHASE.store(READY, Ordering::Release);
}

/// Leaves the recording to another copy of this library. False if this copy has already begun.
pub fn stand_down() -> bool {
    matches!(PHASE.compare_exchange(READY, OFF, Ordering::AcqRel, Ordering::Acquire), Ok(_) | Err(OFF))
}

pub fn is_recording() -> bool {
    PHASE.load(Ordering::Acquire) != OFF && !SESSION.get().is_some_and(|session| session.intake().is_closed())
}

/// The session that a call is to be recorded in.
#[inline]
pub fn session() -> Option<&'static Session> {
    SESSION.get().or_else(begin).filter(|session| !session.intake().is_closed())
}

#[inline]
pub fn session_for_release() -> Option<&'static Session> {
    if IS_FORKED_CHILD.load(Ordering::Relaxed) { running() } else { session() }
}

#[inline]
pub fn may_be_capturing() -> bool {
    running().is_some_and(|session| session.watch().may_be_capturing())
}

pub fn watched_device(place: Place) -> Option<&'static WatchedDevice> {
    running()?.watch().devices().find(|device| Place::Device(device.index) == place)
}

pub fn demand_sample() {
    let _errno = SavedErrno::new();
    running().inspect(|session| session.demand_sample());
}

pub extern "C" fn stop_sampling() {
    running().filter(|session| session.belongs_to_this_process()).inspect(|session| session.stop_sampling());
}

#[inline]
pub fn running() -> Option<&'static Session> {
    SESSION.get().filter(|session| !session.intake().is_closed())
}

/// The session, even if it has ended.
pub fn latest() -> Option<&'static Session> {
    SESSION.get()
}

pub fn before_finish(work: fn()) {
    CATCH_UP.set(work);
}

/// Completes the file at the program's request, with a bounded wait.
pub fn finish() {
    if running().is_some_and(Session::belongs_to_this_process) {
        CATCH_UP.run_here();
    }
    // A file that `start` made gets a valid recording, even an empty one.
    if PLAN.get().is_some_and(|plan| plan.own_file().is_some()) {
        session();
    }
    end();
}

/// For a process that ends without running its exit handlers. The child of a `vfork` shares its parent's
/// memory, so it must change nothing here.
pub fn finish_own_session() {
    if SESSION.get().is_some_and(Session::belongs_to_this_process) {
        exit();
    }
}

fn exit() {
    if running().is_some_and(Session::belongs_to_this_process) {
        CATCH_UP.run_on_another_thread();
    }
    if end() == READY
        && let Some((plan, empty)) = PLAN.get().zip(EMPTY_RECORDING.get())
    {
        empty.write(plan);
    }
}

/// Returns the phase that has ended.
fn end() -> u8 {
    let phase = PHASE.swap(OFF, Ordering::AcqRel);
    if let Some(session) =
        SESSION.get().filter(|session| phase == RUNNING && session.belongs_to_this_process())
    {
        session.finish();
    }
    phase
}

#[cold]
fn begin() -> Option<&'static Session> {
    if PHASE.load(Ordering::Acquire) == OFF {
        return SESSION.get();
    }
    let _unchanged = (SavedErrno::new(), os::NoCancel::new());
    // This comes first, or a child that is forked meanwhile would be left starting.
    watch_process();
    let mut waiting_since = None;
    loop {
        match PHASE.compare_exchange(READY, STARTING, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => break,
            Err(STARTING) if waiting_since.get_or_insert_with(Instant::now).elapsed() < MAX_START_WAIT => {
                std::thread::yield_now();
            }
            Err(_) => return SESSION.get(),
        }
    }
    let _undisturbed = os::Undisturbed::new();
    let session = os::contain_panic(|| {
        static STOP: fn() = || _ = SESSION.get().inspect(|session| session.stop_for_lack_of_memory());
        if !os::watch_memory(&STOP) {
            os::say("not recording: the process has too little host memory left. The program keeps running");
            return None;
        }
        let plan = PLAN.get().or_else(|| Some(Box::leak(Box::new(handover::plan(false)?))))?;
        if PLAN.get().is_none() {
            listen_for_signals(&plan.settings);
        }
        Some(Session::start(plan))
    });
    SESSION.set(session.flatten());
    PHASE.store(if session.flatten().is_some() { RUNNING } else { OFF }, Ordering::Release);
    session.flatten()
}

fn watch_process() {
    static IN_CHILD: fn(Inherited) = |inherited| {
        SESSION.set(None);
        IS_FORKED_CHILD.store(true, Ordering::Relaxed);
        let may_record = PHASE.load(Ordering::Acquire) != OFF && inherited == Inherited::Sound;
        PHASE.store(if may_record { READY } else { OFF }, Ordering::Release);
    };
    static AT_EXIT: fn() = exit;
    os::on_fork(&IN_CHILD);
    os::on_exit(&AT_EXIT);
}
