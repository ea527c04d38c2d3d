//! The process-wide simulator: starting it, entering it, and what a fork and the exit do to it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::error::{Error, Result};
use crate::model::{Books, Simulator};

static SIMULATOR: OnceLock<Result<Mutex<Simulator>>> = OnceLock::new();

/// CUDA is unusable in the child of a process that has initialised it.
static FORKED: AtomicBool = AtomicBool::new(false);

/// Runs an export's body, and returns its `CUresult`.
pub fn call(name: &'static str, body: impl FnOnce() -> Result) -> u32 {
    keep_distinct(name);
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => error as u32,
        Err(_) => Error::Unknown as u32,
    }
}

/// Gives an export code of its own: rustc would merge equal functions into one address.
#[inline(always)]
pub fn keep_distinct(name: &'static str) {
    std::hint::black_box(name);
}

pub fn initialise() -> Result {
    extern "C" fn in_child() {
        FORKED.store(true, Ordering::Relaxed);
    }
    let started = SIMULATOR.get_or_init(|| {
        // SAFETY: The handler sets an atomic, and this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        Simulator::start().map(Mutex::new)
    });
    started.as_ref().map_err(|error| *error)?;
    simulator()?.books.init_calls += 1;
    Ok(())
}

pub fn simulator() -> Result<MutexGuard<'static, Simulator>> {
    match SIMULATOR.get() {
        Some(Ok(simulator)) if !FORKED.load(Ordering::Relaxed) => {
            simulator.lock().map_err(|_| Error::Unknown)
        }
        _ => Err(Error::NotInitialized),
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static PUBLISH_BOOKS: extern "C" fn() = {
    extern "C" fn publish() {
        // A signal handler may be exiting while its thread holds the simulator's lock.
        if !Books::are_wanted() {
            return;
        }
        call("exit", || {
            simulator()?.publish_books(super::nvml::LISTINGS.load(Ordering::Relaxed)).map_err(|error| {
                eprintln!("vramtrace simulator: cannot write the books: {error}");
                Error::OperatingSystem
            })
        });
    }
    publish
};
