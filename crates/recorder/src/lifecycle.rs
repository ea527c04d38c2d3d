//! When a session begins and ends: at the first CUDA call, in a forked child, and at exit.
//!
//! Everything global here is atomic, because a forked child inherits locks but not the threads that
//! hold them.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::{Duration, Instant};

use vramtrace_format::Place;

use crate::handover;
use crate::os::{self, LeakedSlot, SavedErrno};
use crate::session::{Plan, Session, WatchedDevice, listen_for_signals};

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
static BEFORE_FINISH: LeakedSlot<fn()> = LeakedSlot::empty();

/// Makes the next CUDA call begin a session. No thread starts before then: a program may rely on
/// being single-threaded while it sets itself up.
pub fn arm(plan: Plan) {
    watch_process();
    listen_for_signals(&plan.settings);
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
    BEFORE_FINISH.set(Some(Box::leak(Box::new(work))));
}

/// Completes the file, with a bounded wait.
pub fn finish() {
    if running().is_some_and(Session::belongs_to_this_process) {
        BEFORE_FINISH.get().map(os::contain_panic);
    }
    // A file that `start` made gets a valid recording, even an empty one.
    let promised = PLAN.get().is_some_and(|plan| plan.own_file().is_some());
    let session = SESSION.get().or_else(|| promised.then(begin)?);
    let was_running = PHASE.swap(OFF, Ordering::AcqRel) == RUNNING;
    if let Some(session) = session.filter(|session| was_running && session.belongs_to_this_process()) {
        session.finish();
    }
}

/// For a process that ends without running its exit handlers. The child of a `vfork` shares its parent's
/// memory, so it must change nothing here.
pub fn finish_own_session() {
    if SESSION.get().is_some_and(Session::belongs_to_this_process) {
        finish();
    }
}

#[cold]
fn begin() -> Option<&'static Session> {
    if PHASE.load(Ordering::Acquire) == OFF {
        return SESSION.get();
    }
    let _unchanged = (SavedErrno::new(), os::NoCancel::new());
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
    let session = os::contain_panic(|| {
        let plan = PLAN.get().or_else(|| Some(Box::leak(Box::new(handover::plan(false)?))))?;
        if PLAN.get().is_none() {
            listen_for_signals(&plan.settings);
        }
        watch_process();
        Some(Session::start(plan))
    });
    SESSION.set(session.flatten());
    PHASE.store(if session.flatten().is_some() { RUNNING } else { OFF }, Ordering::Release);
    session.flatten()
}

fn watch_process() {
    static IN_CHILD: fn() = || {
        SESSION.set(None);
        IS_FORKED_CHILD.store(true, Ordering::Relaxed);
        if PHASE.load(Ordering::Acquire) != OFF {
            PHASE.store(READY, Ordering::Release);
        }
    };
    static AT_EXIT: fn() = finish;
    os::on_fork(&IN_CHILD);
    os::on_exit(&AT_EXIT);
}
