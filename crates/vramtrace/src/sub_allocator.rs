//! Blocks inside a slab, as a program's own allocator reports them.

use std::panic::Location;
use std::sync::Once;

use vramtrace_format::{self as format, Api, Bytes, CallResult, Tag};
use vramtrace_recorder::capture::reports;
use vramtrace_recorder::labels::in_force::CalledFrom;
use vramtrace_recorder::labels::sub_allocators::{self, MAX_NAMES};
use vramtrace_recorder::linked::is_on;
use vramtrace_recorder::say;

use crate::scope::tag;

/// Reports the blocks that a paged KV cache or an arena hands out of its slabs.
///
/// The driver sees only the slabs, so a leak of pages would never show. Reported blocks get a peak,
/// tags, steps and leak verdicts of their own. They are not added to their device's totals, which
/// have the slabs already.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// const PAGE_BYTES: u64 = 4096;
/// let pages = vramtrace::SubAllocator::new("kv-cache");
/// let slab = pages.slab(|| stream.alloc_zeros::<u8>(100 * 4096))?;
///
/// pages.allocated(7, PAGE_BYTES);
/// pages.allocated(8, PAGE_BYTES);
/// pages.freed(7);
///
/// let stats = vramtrace::stats()?;
/// assert_eq!(stats.sub_allocators[0].allocated_bytes, PAGE_BYTES);
/// assert_eq!(stats.devices[0].allocated_bytes, 100 * PAGE_BYTES);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Dropping a `SubAllocator` counts as freeing all its blocks. Report a block while holding the lock
/// that guards it, so that the reports come in the order in which things happened.
#[derive(Debug)]
pub struct SubAllocator(
    /// `None` if there were too many sub-allocators to record this one.
    Option<format::SubAllocator>,
);

impl SubAllocator {
    /// Creates a sub-allocator. If another one has the same name, the new one gets a number, as in
    /// `kv-cache #2`. If the other one has been dropped, the new one continues its history. A process
    /// can use 64 names.
    pub fn new(name: &str) -> Self {
        static WARNED: Once = Once::new();
        let found = sub_allocators::register(name);
        if found.is_none() && is_on() {
            WARNED.call_once(|| {
                say(format_args!(
                    "the sub-allocator {name:?} is not recorded: a process can use {MAX_NAMES} names for them"
                ))
            });
        }
        Self(found)
    }

    /// Counts what `allocate` takes from the driver, on this thread, as this allocator's slabs. The
    /// report can then say how full they are.
    #[inline]
    pub fn slab<T>(&self, allocate: impl FnOnce() -> T) -> T {
        let _entered = self.0.as_ref().map(|own| tag(Tag::SLAB, &own.name).enter());
        allocate()
    }

    /// Reports that a block was handed out. `id` is any number that distinguishes it from the other
    /// live blocks, such as its page number or its address.
    ///
    /// A block of zero bytes counts in no figure, and may share its `id` with another block.
    /// [`freed`](Self::freed) then ends the newest block with that `id`.
    #[inline]
    #[track_caller]
    pub fn allocated(&self, id: u64, bytes: u64) {
        self.report(Api::SubAllocate, id, bytes, CallResult::SUCCESS);
    }

    /// Reports that a block was freed.
    #[inline]
    #[track_caller]
    pub fn freed(&self, id: u64) {
        self.report(Api::SubFree, id, 0, CallResult::SUCCESS);
    }

    /// Reports that there was no room for a block. Without this report, slabs that a leak has filled
    /// look the same as a cache that is merely full.
    #[inline]
    #[track_caller]
    pub fn refused(&self, bytes: u64) {
        self.report(Api::SubAllocate, 0, bytes, CallResult::OUT_OF_MEMORY);
    }

    #[inline]
    #[track_caller]
    fn report(&self, api: Api, id: u64, bytes: u64, result: CallResult) {
        if is_on()
            && let Some(own) = &self.0
        {
            let _site = CalledFrom::new(Location::caller());
            reports::sub_allocation(own, api, id, Bytes(bytes), result);
        }
    }
}

impl Drop for SubAllocator {
    fn drop(&mut self) {
        let Some(own) = &self.0 else { return };
        if is_on() {
            reports::sub_allocation(own, Api::SubAllocatorDrop, 0, Bytes(0), CallResult::SUCCESS);
        }
        sub_allocators::release(own.id);
    }
}
