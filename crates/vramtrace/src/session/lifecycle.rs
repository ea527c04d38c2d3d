//! When a session begins and ends: at the first CUDA call, in a forked child, and at exit.
//!
//! Everything global here is atomic, because a child inherits locks without their holders.

use std::ffi::CStr;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::{Duration, Instant};

use vramtrace_format::Place;
use vramtrace_store::write::Roller;

use super::collector::Collector;
use super::watch::WatchedDevice;
use super::{Origin, Plan, Session, caller, triggers};
use crate::launch;
use crate::os::{self, LeakedSlot, SavedErrno};

/// How long a call waits for another thread to begin the session.
const MAX_START_WAIT: Duration = Duration::from_secs(5);

/// The next CUDA call begins a session, if there is a plan or `record` left one.
const READY: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
const OFF: u8 = 3;

static PHASE: AtomicU8 = AtomicU8::new(READY);
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);
static PLAN: LeakedSlot<Plan> = LeakedSlot::empty();
static SESSION: LeakedSlot<Session> = LeakedSlot::empty();

/// Makes the next CUDA call begin a session. No thread starts before then: a program may rely on
/// being single-threaded while it sets itself up.
pub fn arm(plan: Plan) {
    watch_process();
    triggers::listen(&plan.settings);
    PLAN.set(Some(Box::leak(Box::new(plan))));
    SESSION.set(None);
    PHASE.store(READY, Ordering::Release);
}

pub fn arm_launched(started_late: bool) {
    if let Some(plan) = launch::plan(started_late) {
        arm(plan);
    }
}

/// Leaves the recording to another copy of this library. False if it has begun.
pub fn stand_down() -> bool {
    matches!(PHASE.compare_exchange(READY, OFF, Ordering::AcqRel, Ordering::Acquire), Ok(_) | Err(OFF))
}

pub fn is_recording() -> bool {
    PHASE.load(Ordering::Acquire) != OFF && !SESSION.get().is_some_and(Session::is_closed)
}

/// The session that a call is to be recorded in.
#[inline]
pub fn session() -> Option<&'static Session> {
    SESSION.get().or_else(begin).filter(|session| !session.is_closed())
}

#[inline]
pub fn session_for_release() -> Option<&'static Session> {
    if IS_FORKED_CHILD.load(Ordering::Relaxed) { running() } else { session() }
}

#[inline]
pub fn may_be_capturing() -> bool {
    running().is_some_and(|session| session.watch.may_be_capturing())
}

pub fn watched_device(place: Place) -> Option<&'static WatchedDevice> {
    running()?.watch.devices().find(|device| Place::Device(device.index) == place)
}

pub fn demand_sample() {
    let _errno = SavedErrno::new();
    running().inspect(|session| session.sampling.demand());
}

pub extern "C" fn stop_sampling() {
    running()
        .filter(|session| session.process.pid == std::process::id())
        .inspect(|session| session.sampling.stop());
}

#[inline]
fn running() -> Option<&'static Session> {
    SESSION.get().filter(|session| !session.is_closed())
}

/// The session, even if it has ended.
pub fn latest() -> Option<&'static Session> {
    SESSION.get()
}

/// Completes the file, with a bounded wait.
pub fn finish() {
    // A file that `start` made gets a valid recording, even an empty one.
    let promised = PLAN.get().is_some_and(|plan| plan.own_file().is_some());
    let session = SESSION.get().or_else(|| promised.then(begin)?);
    let was_running = PHASE.swap(OFF, Ordering::AcqRel) == RUNNING;
    // A child made without the fork handlers has the session and not its threads.
    if let Some(session) = session.filter(|session| was_running && session.process.pid == std::process::id())
    {
        session.triggers.finish();
        stop_sampling();
        session.close();
        session.disk.wait_until_finished();
        #[cfg(feature = "symbols")]
        session.naming.finish(session);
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
        let plan = PLAN.get().or_else(|| Some(Box::leak(Box::new(launch::plan(false)?))))?;
        if PLAN.get().is_none() {
            triggers::listen(&plan.settings);
        }
        watch_process();
        Some(start_session(plan))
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

fn start_session(plan: &'static Plan) -> &'static Session {
    let session: &'static Session = Box::leak(Box::new(Session::new(plan)));
    let writer_ended = || session.disk.writer_ended();
    match &plan.settings.output {
        Some(path) if !spawn(session, c"vramtrace-disk", move || write(session, path), writer_ended) => {
            return session;
        }
        Some(_) => {}
        None => writer_ended(),
    }
    spawn(session, c"vramtrace", move || Collector::run(session), || session.disk.no_more_batches());
    session.triggers.start(session);
    session
}

/// Runs `work` on a thread of the recorder's own. `afterwards` runs whatever becomes of it.
/// False if it could not be started.
pub(super) fn spawn(
    session: &'static Session,
    name: &'static CStr,
    work: impl FnOnce() + Send + 'static,
    afterwards: impl Fn() + Copy + Send + 'static,
) -> bool {
    let spawned = os::spawn_without_signals(name, move || {
        caller::never_record_this_thread();
        if os::contain_panic(work).is_none() {
            session.abandon("an internal error");
        }
        afterwards();
    });
    let give_up = |error| {
        session.abandon(format_args!("cannot start a thread: {error}"));
        afterwards();
    };
    spawned.map_err(give_up).is_ok()
}

fn write(session: &'static Session, path: &Path) {
    let plan = session.plan;
    let give_up = |problem: std::fmt::Arguments<'_>| match plan.origin {
        Origin::Launcher => session.abandon(problem),
        // Budgets and metrics need no file.
        Origin::Program { .. } => {
            os::say(format_args!("the file ends here, and the program and its live figures go on: {problem}"))
        }
    };
    let mut output = match plan.open(path) {
        Ok(output) => output,
        Err(error) => return give_up(format_args!("cannot create {path:?}: {error}")),
    };
    #[cfg(feature = "symbols")]
    if matches!(plan.origin, Origin::Program { .. }) {
        session.naming.start(session, output.path().to_owned());
    }
    let roller = plan.cap().map(|cap| Roller::new(cap, path.to_owned()));
    if let Err(error) = session.disk.write_all(&mut output, path, roller) {
        give_up(format_args!("cannot write {:?}: {error}", output.path()));
    }
}
