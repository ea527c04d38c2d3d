//! Safe wrappers around libc and the dynamic loader.

#![allow(unsafe_code)]

mod cpu;
mod elf;
mod leaked;
mod loader;
mod process;
mod restart;
mod signal;
mod slot;
mod thread;

pub use cpu::{prefetch, prefetch_once, since_boot};
pub use elf::{LinkMap, LoadedObject};
pub use leaked::LeakedSlot;
pub use loader::{
    find_symbol, for_each_object, load_among_program_libraries, load_library, own_module, pin_own_module,
    unload_count,
};
#[cfg(feature = "symbols")]
pub use process::trim_heaps;
pub use process::{ForkBlocker, before_driver_exits, contain_panic, on_exit, on_fork, say};
pub use restart::require_static_tls;
pub use signal::{listen_for, take_signal};
pub use slot::ThreadSlot;
pub use thread::{
    NoCancel, SavedErrno, only_own_threads_remain, spawn_without_signals, stack_bounds, thread_id,
    thread_name,
};

/// Locks without caring for poison: after a panic the recorder only winds down.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
