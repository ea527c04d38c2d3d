//! When a session begins and ends: at the first CUDA call, in a forked child, and at exit.
//!
//! Everything global here is atomic, because a forked child inherits locks but not the threads that
//! hold them.
//!
//! A session that begins before CUDA is used is never freed, so a hook pays nothing to use it. One that joins a
//! running process may be the thousandth, so its users are counted and it is freed after the last.
//!
//! `exit` may be called by a signal handler that has interrupted `malloc` or a hook. So on the way out, the
//! exiting thread takes no lock and allocates nothing, and each of its waits is bounded. It uses no thread-local
//! either, since libc may allocate those on first use.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::handover;
use crate::os::{self, Held, Inherited, LeakedSlot, Retirable, Retired, SavedErrno};
use crate::phase::{Ended, Phase};
use crate::session::{CatchUp, EmptyRecording, Plan, Session, listen_for_signals};

/// How long a call waits for another thread to begin the session.
const MAX_START_WAIT: Duration = Duration::from_secs(5);
/// How long an exit waits for that.
const MAX_EXIT_WAIT: Duration = Duration::from_secs(1);

/// How long the end of a joined session waits for its last users. If they stay, a later one frees it.
const MAX_RETIREMENT_WAIT: Duration = Duration::from_millis(200);

static PHASE: Phase = Phase::ready();
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);
static PLAN: LeakedSlot<Plan> = LeakedSlot::empty();
static SESSION: LeakedSlot<Session> = LeakedSlot::empty();
static JOINED: Retirable<Session> = Retirable::empty();
static RETIRED: Mutex<Vec<Retired<Session>>> = Mutex::new(Vec::new());
/// Takes the driver's hooks out in a forked child of a process that was joined.
static UNHOOK: LeakedSlot<fn()> = LeakedSlot::empty();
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
    PHASE.reset(true);
}

/// Begins a session at once, in a process that uses CUDA already. Its forked children cannot, so they get
/// none, and `unhook` is called in them. It may only touch atomics.
pub fn join(plan: Plan, unhook: &'static fn()) -> Option<Held<Session>> {
    let _undisturbed = os::Undisturbed::new();
    PHASE.reset(false);
    SESSION.set(None);
    PLAN.set(None);
    UNHOOK.set(Some(unhook));
    watch_process();
    listen_for_signals(&plan.settings);
    JOINED.set(has_memory().then(|| Session::start(Box::leak(Box::new(plan))))?);
    JOINED.hold()
}

/// Completes the recording of the session that [`join`] began, and frees it.
pub fn leave() {
    let Some(session) = JOINED.hold().filter(|session| session.belongs_to_this_process()) else { return };
    session.finish();
    drop(session);
    let (retired, undisturbed) = (JOINED.retire(), os::Undisturbed::new());
    os::lock(&RETIRED).extend(retired);
    drop(undisturbed);
    free_left_sessions(MAX_RETIREMENT_WAIT);
}

/// Waits up to `limit` for the calls that still use one.
#[allow(unsafe_code)]
pub fn free_left_sessions(limit: Duration) {
    os::poll_until(limit, || {
        let _undisturbed = os::Undisturbed::new();
        let mut waiting = os::lock(&RETIRED);
        waiting.retain_mut(|retired| {
            let unused = retired.if_unused().filter(|session| !session.has_threads());
            // SAFETY: `join` leaked the plan. Nobody holds the session, so nobody can start a thread of it either.
            unused.map(|session| unsafe { Session::free(session) }).is_none()
        });
        waiting.is_empty()
    });
}

/// Leaves the recording to another copy of this library. False if this copy has already begun.
pub fn stand_down() -> bool {
    PHASE.stand_down()
}

pub fn is_recording() -> bool {
    !PHASE.is_off() && !SESSION.get().is_some_and(|session| session.intake().is_closed())
        || running().is_some_and(|session| session.is_joined())
}

/// The session that a call is to be recorded in.
#[inline]
pub fn session() -> Option<Held<Session>> {
    SESSION
        .get()
        .or_else(begin)
        .map(Held::for_good)
        .or_else(|| JOINED.hold())
        .filter(|session| !session.intake().is_closed())
}

#[inline]
pub fn session_for_release() -> Option<Held<Session>> {
    if IS_FORKED_CHILD.load(Ordering::Relaxed) { running() } else { session() }
}

#[inline]
pub fn may_be_capturing() -> bool {
    running().is_some_and(|session| session.watch().may_be_capturing())
}

pub fn demand_sample() {
    let _errno = SavedErrno::new();
    running().inspect(|session| session.demand_sample());
}

/// The driver must not be asked while it is being torn down.
pub fn stop_sampling_at_exit(session: &Session) {
    static IS_REGISTERED_FOR_JOINED: AtomicBool = AtomicBool::new(false);
    extern "C" fn stop() {
        running()
            .filter(|session| session.belongs_to_this_process())
            .inspect(|session| session.stop_sampling());
    }
    if !session.is_joined() || !IS_REGISTERED_FOR_JOINED.swap(true, Ordering::AcqRel) {
        os::before_driver_exits(stop);
    }
}

#[inline]
pub fn running() -> Option<Held<Session>> {
    latest().filter(|session| !session.intake().is_closed())
}

/// The session, even if it has ended, unless it has been left.
#[inline]
pub fn latest() -> Option<Held<Session>> {
    SESSION.get().map(Held::for_good).or_else(|| JOINED.hold())
}

pub fn before_finish(work: fn()) {
    CATCH_UP.set(work);
}

/// Completes the file at the program's request, with a bounded wait.
pub fn finish() {
    if running().is_some_and(|session| session.belongs_to_this_process()) {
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
    if latest().is_some_and(|session| session.belongs_to_this_process()) {
        exit();
    }
}

fn exit() {
    if running().is_some_and(|session| session.belongs_to_this_process()) {
        CATCH_UP.run_on_another_thread();
    }
    JOINED.hold().filter(|session| session.belongs_to_this_process()).inspect(|session| session.finish());
    if end() == Ended::Unused
        && let Some((plan, empty)) = PLAN.get().zip(EMPTY_RECORDING.get())
    {
        empty.write(plan);
    }
}

fn end() -> Ended {
    let ended = PHASE.end(MAX_EXIT_WAIT);
    if let Some(session) =
        SESSION.get().filter(|session| ended == Ended::Session && session.belongs_to_this_process())
    {
        session.finish();
    }
    ended
}

#[cold]
fn begin() -> Option<&'static Session> {
    if PHASE.is_off() {
        return SESSION.get();
    }
    let _unchanged = (SavedErrno::new(), os::NoCancel::new());
    // This comes first, or a child that is forked meanwhile would be left starting.
    watch_process();
    PHASE.begin(MAX_START_WAIT, start);
    SESSION.get()
}

/// False if there is to be no session.
fn start() -> bool {
    let _undisturbed = os::Undisturbed::new();
    let session = os::contain_panic(|| {
        has_memory().then_some(())?;
        let plan = PLAN.get().or_else(|| Some(Box::leak(Box::new(handover::plan(false)?))))?;
        if PLAN.get().is_none() {
            listen_for_signals(&plan.settings);
        }
        Some(Session::start(plan))
    });
    SESSION.set(session.flatten());
    session.flatten().is_some()
}

fn has_memory() -> bool {
    static STOP: fn() = || _ = latest().inspect(|session| session.stop_for_lack_of_memory());
    let has_room = os::watch_memory(&STOP);
    if !has_room {
        os::say("not recording: the process has too little host memory left. The program keeps running");
    }
    has_room
}

fn watch_process() {
    static IN_CHILD: fn(Inherited) = |inherited| {
        SESSION.set(None);
        JOINED.forget();
        UNHOOK.get().inspect(|unhook| unhook());
        IS_FORKED_CHILD.store(true, Ordering::Relaxed);
        PHASE.reset(!PHASE.is_off() && inherited == Inherited::Sound);
    };
    static AT_EXIT: fn() = exit;
    os::on_fork(&IN_CHILD);
    os::on_exit(&AT_EXIT);
}
