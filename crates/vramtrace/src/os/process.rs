//! Living in somebody else's process: its standard error, its forks and its exit.

use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::LeakedSlot;

const MAX_FORK_DELAY: Duration = Duration::from_millis(200);

/// Writes one line to standard error. Unlike `eprintln!` it takes no lock and cannot panic.
pub fn say(message: impl Display) {
    let _no_cancel = super::NoCancel::new();
    let line = format!("vramtrace: {message}\n");
    // SAFETY: The pointer and length are those of a live string.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// Keeps a bug of the recorder from unwinding into C. `None` if `work` panicked.
#[inline]
pub fn contain_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Gives free heap pages back to the system.
#[cfg(feature = "symbols")]
pub fn trim_heaps() {
    // SAFETY: Has no precondition, and moves no live block.
    unsafe { libc::malloc_trim(0) };
}

static FORKS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
static FORK_BLOCKERS: AtomicUsize = AtomicUsize::new(0);
static IN_CHILD: LeakedSlot<fn()> = LeakedSlot::empty();

/// Holds back `fork` while the recorder holds the dynamic loader's lock. glibc does not release
/// that lock in the child, whose next `dlopen` would hang.
pub struct ForkBlocker(());

impl ForkBlocker {
    pub fn new() -> Self {
        wait_until(|| {
            FORK_BLOCKERS.fetch_add(1, SeqCst);
            let clear = FORKS_UNDER_WAY.load(SeqCst) == 0;
            if !clear {
                FORK_BLOCKERS.fetch_sub(1, SeqCst);
            }
            clear
        })
        .unwrap_or_else(|| _ = FORK_BLOCKERS.fetch_add(1, SeqCst));
        Self(())
    }
}

impl Drop for ForkBlocker {
    fn drop(&mut self) {
        FORK_BLOCKERS.fetch_sub(1, SeqCst);
    }
}

fn wait_until(mut done: impl FnMut() -> bool) -> Option<()> {
    let mut since = None;
    while !done() {
        if since.get_or_insert_with(Instant::now).elapsed() > MAX_FORK_DELAY {
            return None;
        }
        std::thread::yield_now();
    }
    Some(())
}

/// Runs `in_child` in the child of every later fork. It may only touch atomics.
pub fn on_fork(in_child: &'static fn()) {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    extern "C" fn before() {
        FORKS_UNDER_WAY.fetch_add(1, SeqCst);
        wait_until(|| FORK_BLOCKERS.load(SeqCst) == 0);
    }
    extern "C" fn parent() {
        FORKS_UNDER_WAY.fetch_sub(1, SeqCst);
    }
    extern "C" fn child() {
        FORKS_UNDER_WAY.store(0, SeqCst);
        FORK_BLOCKERS.store(0, SeqCst);
        super::thread::OWN_THREADS.store(0, SeqCst);
        IN_CHILD.get().inspect(|in_child| in_child());
    }
    IN_CHILD.set(Some(in_child));
    if !REGISTERED.swap(true, SeqCst) {
        // SAFETY: The handlers touch only atomics, and their module is never unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
    }
}

/// Runs `handler` at exit, before the handlers that an initialised driver has registered.
pub fn before_driver_exits(handler: extern "C" fn()) {
    // SAFETY: The handler's module is never unloaded.
    unsafe { libc::atexit(handler) };
}

static AT_EXIT: LeakedSlot<fn()> = LeakedSlot::empty();

/// Runs `last` when the process exits, after the destructors of the program and all its
/// libraries, which may still free memory.
pub fn on_exit(last: &'static fn()) {
    AT_EXIT.set(Some(last));
    std::hint::black_box(&FINALISER);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static FINALISER: extern "C" fn() = {
    unsafe extern "C" {
        fn __cxa_atexit(
            handler: extern "C" fn(*mut c_void),
            argument: *mut c_void,
            module: *mut c_void,
        ) -> c_int;
    }
    extern "C" fn run(_: *mut c_void) {
        AT_EXIT.get().and_then(contain_panic);
    }
    // Libraries are finalised inside one exit handler. A handler registered from within it runs
    // when all of them are done.
    extern "C" fn finalise() {
        let null = std::ptr::null_mut();
        // SAFETY: `run` ignores its argument, and this module stays loaded once `AT_EXIT` is set.
        if AT_EXIT.get().is_some() && unsafe { __cxa_atexit(run, null, null) } != 0 {
            run(null);
        }
    }
    finalise
};
