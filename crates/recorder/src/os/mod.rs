//! Safe wrappers around libc and the dynamic loader.

#![allow(unsafe_code)]

mod cpu;
mod elf;
mod exit;
mod fork;
#[cfg(feature = "symbols")]
mod heap;
mod leaked;
mod loader;
mod panic;
mod restart;
mod signal;
mod slot;
mod stderr;
mod thread;
mod vtable;

pub use cpu::{cpu_ticks, prefetch, prefetch_once, process_started, since_boot};
pub use elf::{LinkMap, LoadedObject};
pub use exit::{before_driver_exits, on_exit};
pub use fork::{ForkBlocker, on_fork};
#[cfg(feature = "symbols")]
pub use heap::trim_heaps;
pub use leaked::LeakedSlot;
pub use loader::{
    AUDITED_UNLOADS, find_symbol, for_each_object, load_among_program_libraries, load_count, load_library, own_module,
    pin_own_module, unload_count,
};
pub use panic::{contain_panic, lock};
pub use restart::require_static_tls;
pub use signal::{listen_for, take_signal};
pub use slot::ThreadSlot;
pub use stderr::say;
pub use thread::{
    NoCancel, SavedErrno, only_own_threads_remain, spawn_without_signals, stack_bounds, thread_id,
    thread_name,
};
pub use vtable::{VirtualTable, find_text};
