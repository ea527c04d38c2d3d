//! The recorder's share of host memory, and what happens when there is no more.
//!
//! In Rust a failed allocation aborts the process, so there are two defences. Under a limit, the recorder
//! stops while there is still room (`shortage`). And the preload library has a heap of its own, whose
//! allocations do not fail (`heap`). The library that programs link has only the first.

mod heap;
#[cfg(feature = "symbols")]
mod libc_heap;
mod pages;
mod shortage;

pub use heap::OwnHeap;
#[cfg(feature = "symbols")]
pub use libc_heap::trim_heaps;
pub use shortage::{is_short_of_memory, memory_suffices, memory_suffices_to_grow, watch_memory};
