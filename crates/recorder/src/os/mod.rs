//! Safe wrappers around libc and the dynamic loader.

#![allow(unsafe_code)]

mod cpu;
mod elf;
mod exit;
mod fork;
mod kept_file;
mod leaked;
mod limits;
mod loader;
mod memory;
mod panic;
mod patches;
mod restart;
mod retirable;
mod signal;
mod slot;
mod stderr;
mod thread;
mod undisturbed;
mod vtable;
mod wait;
mod worker;

pub use cpu::{cpu_ticks, prefetch, prefetch_once, process_started, since_boot};
pub use elf::{LinkMap, LoadedObject};
pub use exit::{before_driver_exits, on_exit};
pub use fork::{ForkBlocker, Inherited, on_fork};
pub use kept_file::KeptFile;
pub use leaked::LeakedSlot;
#[cfg(feature = "symbols")]
pub use limits::memory_left;
pub use limits::{has_free_descriptor, max_file_bytes};
pub use loader::{
    AUDITED_UNLOADS, find_symbol, for_each_object, load_among_program_libraries, load_count, load_library,
    own_module, pin_own_module, undo_patches, unload_count,
};
#[cfg(feature = "symbols")]
pub use memory::trim_heaps;
pub use memory::{OwnHeap, is_short_of_memory, memory_suffices, memory_suffices_to_grow, watch_memory};
pub use panic::{contain_panic, lock};
pub use patches::remember_patches;
pub use restart::{require_preload, require_static_tls};
pub use retirable::{Held, Retirable, Retired};
pub use signal::{HeldSignals, listen_for, take_signal};
pub use slot::ThreadSlot;
pub use stderr::{divert_messages, say, take_messages};
pub use thread::{NoCancel, SavedErrno, stack_bounds, thread_handle, thread_id, thread_name};
pub use undisturbed::Undisturbed;
pub use vtable::{VirtualTable, find_text};
pub use wait::{poll_until, sleep_while, wake};
pub use worker::{Worker, as_own_thread, only_own_threads_remain};
