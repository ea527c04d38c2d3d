//! The hooks on the CUDA driver's entry points, and how they get there.

#![allow(unsafe_code)]

mod abi;
mod arrays;
mod functions;
mod install;
mod intercept;
mod query;
#[cfg(test)]
mod signatures;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use vramtrace_format::Source;

use functions::Function;

pub use install::{ForeignHooks, InstallError, Recorder, install_in_running_process, is_driver_name};

/// A process can load several copies of the driver, such as a compatibility one beside the
/// system's. Each gets a slot, and a set of hooks that forwards to that slot.
const DRIVER_SLOTS: usize = 4;

/// All zeros at first, so the auditing copy can fill it in before its twin is relocated.
struct Drivers {
    slots: [Driver; DRIVER_SLOTS],
    simulator_seen: AtomicBool,
    /// For each function: the program was handed a variant of it that has no hook.
    unhooked: [AtomicBool; Function::COUNT],
}

static DRIVERS: Drivers = Drivers {
    slots: [const { Driver { bias: AtomicUsize::new(0), real: [const { AtomicUsize::new(0) }; _] } }; _],
    simulator_seen: AtomicBool::new(false),
    unhooked: [const { AtomicBool::new(false) }; _],
};

/// One loaded copy of the driver.
pub struct Driver {
    /// Where it is loaded. Zero while the slot is free.
    bias: AtomicUsize,
    /// The driver's own code for each function. Zero for one that it lacks.
    real: [AtomicUsize; Function::COUNT],
}

impl Driver {
    #[inline]
    fn real(&self, function: Function) -> usize {
        self.real[function as usize].load(Ordering::Acquire)
    }
}

/// `Simulator` as soon as the simulator has been loaded, whatever else was.
pub fn source() -> Source {
    if DRIVERS.simulator_seen.load(Ordering::Relaxed) { Source::Simulator } else { Source::Driver }
}

/// The functions that the program can call without being seen.
pub fn unhooked_functions() -> impl Iterator<Item = &'static str> {
    let unhooked = |function: &Function| DRIVERS.unhooked[*function as usize].load(Ordering::Relaxed);
    Function::ALL.into_iter().filter(unhooked).map(Function::base_name)
}
