//! The preload library's heap.
//!
//! It shares nothing with the program's `malloc`, and has no lock. So whatever a signal or a fork has
//! interrupted, the recorder can go on allocating. Small blocks are kept for reuse, in a list for each
//! size. A large block is a mapping of its own.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use super::pages::{self, ADDRESS_BITS, Stock};
use super::shortage::{map_somehow, prepare_for_doubling};
use crate::os::thread::SavedErrno;

/// Small blocks are aligned to this, and a multiple of it long.
const UNIT: usize = 16;
const LARGE_BYTES: usize = 64 << 10;
const SMALLEST_PAGE: usize = 4 << 10;
/// Small blocks are cut from regions of this size.
const REGION_BYTES: usize = 256 << 10;
/// Eight for each doubling, so that at most an eighth of a block is wasted.
const CLASSES: usize = 80;

/// Serves the time before a session, when there is no reserve.
static FIRST_REGION: [AtomicU8; REGION_BYTES] = [const { AtomicU8::new(0) }; _];
static HAS_USED_FIRST_REGION: AtomicBool = AtomicBool::new(false);
static UNCUT: Stock<UNIT> = Stock::empty();
static FREE: [FreeList; CLASSES] = [const { FreeList(AtomicU64::new(0)) }; _];

pub struct OwnHeap;

// SAFETY: A small block is in one list or with one owner, and a large one is mapped for its owner alone.
// `Class::of` and the page size see to alignment.
unsafe impl GlobalAlloc for OwnHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let address = match Class::of(layout) {
            Some(class) => FREE[class.index].pop().or_else(|| cut(class.bytes)),
            None if layout.align() <= SMALLEST_PAGE => map(layout.size()),
            None => None,
        };
        address.unwrap_or(0) as *mut u8
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The layout is the caller's, and the block is that long. Fresh pages are zero already.
        unsafe {
            let block = self.alloc(layout);
            if !block.is_null() && Class::of(layout).is_some() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: The caller gives up a block that was allocated with this layout.
        unsafe {
            match Class::of(layout) {
                Some(class) => FREE[class.index].push(block as usize),
                None => pages::unmap(block as usize..block as usize + layout.size()),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: The caller vouches for the size, and for a block that was allocated with `old`.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            let without_a_copy = match (Class::of(old), Class::of(new)) {
                (Some(old), Some(new)) => (old.index == new.index).then_some(block as usize),
                (None, None) => {
                    let _errno = SavedErrno::new();
                    pages::resize(block as usize..block as usize + old.size(), size)
                        .inspect(|_| prepare_for_doubling(size))
                }
                _ => None,
            };
            if let Some(address) = without_a_copy {
                return address as *mut u8;
            }
            let moved = self.alloc(new);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, old.size().min(size));
                self.dealloc(block, old);
            }
            moved
        }
    }
}

fn map(bytes: usize) -> Option<usize> {
    let _errno = SavedErrno::new();
    map_somehow(bytes)
}

fn cut(bytes: usize) -> Option<usize> {
    loop {
        if let Some(block) = UNCUT.take(bytes) {
            return Some(block);
        }
        let is_first = !HAS_USED_FIRST_REGION.swap(true, Relaxed);
        let region = if is_first { FIRST_REGION.as_ptr() as usize } else { map(REGION_BYTES)? };
        // What was left of the last region is never touched, so it costs only addresses.
        UNCUT.replace(region..region + REGION_BYTES);
    }
}

struct Class {
    index: usize,
    bytes: usize,
}

impl Class {
    /// `None` for a block that gets pages of its own.
    #[inline]
    fn of(layout: Layout) -> Option<Self> {
        (layout.size() < LARGE_BYTES && layout.align() <= UNIT).then(|| {
            let last_unit = layout.size().saturating_sub(1) / UNIT;
            let doublings = (last_unit | 15).ilog2() as usize - 3;
            let step = last_unit >> doublings;
            Self { index: doublings * 8 + step, bytes: ((step + 1) << doublings) * UNIT }
        })
    }
}

/// A stack of blocks, each of which begins with the address of the next. The word has the first block's
/// address, in units, and above it a count of changes, which fails an exchange that has been overtaken.
struct FreeList(AtomicU64);

impl FreeList {
    const BLOCK_MASK: u64 = (1 << (ADDRESS_BITS - UNIT.ilog2())) - 1;

    fn first(word: u64) -> usize {
        (word & Self::BLOCK_MASK) as usize * UNIT
    }

    fn with_first(word: u64, block: usize) -> u64 {
        (word | Self::BLOCK_MASK).wrapping_add(1) | (block / UNIT) as u64 & Self::BLOCK_MASK
    }

    fn pop(&self) -> Option<usize> {
        let unlink = |word| {
            // SAFETY: A small block is never unmapped. If another thread has taken this one meanwhile, the
            // exchange fails and what was read is dropped.
            let link = unsafe { (Self::first(word) as *const AtomicU64).as_ref() }?;
            Some(Self::with_first(word, link.load(Relaxed) as usize))
        };
        self.0.fetch_update(AcqRel, Acquire, unlink).ok().map(Self::first)
    }

    /// # Safety
    ///
    /// The block must be of this list's size, and no longer in use.
    unsafe fn push(&self, block: usize) {
        // SAFETY: Passed on from the caller.
        let link = unsafe { &*(block as *const AtomicU64) };
        let _ = self.0.fetch_update(AcqRel, Acquire, |word| {
            link.store(Self::first(word) as u64, Relaxed);
            Some(Self::with_first(word, block))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_fits_its_sizes_closely_and_has_one_length() {
        let mut lengths = [None; CLASSES];
        for size in 1..LARGE_BYTES {
            let Class { index, bytes } = Class::of(Layout::from_size_align(size, 1).unwrap()).unwrap();
            assert!((size..size + UNIT.max(size / 8 + 1)).contains(&bytes), "{size} gets {bytes}");
            assert_eq!(*lengths[index].get_or_insert(bytes), bytes);
        }
    }

    #[test]
    fn blocks_keep_their_contents_while_threads_grow_and_reuse_them() {
        let churn = |mark: u8| {
            let mut held = Vec::new();
            for round in 0..6000usize {
                let large = if round % 97 == 0 { 1000 } else { 1 };
                let [size, new_size] = [round % 61, round * 7 % 199].map(|size| 1 + size * large);
                let layout =
                    |size| Layout::from_size_align(size, if round % 89 == 0 { 128 } else { 8 }).unwrap();
                // SAFETY: Each block is used within its size, and freed once with its layout.
                unsafe {
                    let is_all =
                        |block, size, byte| std::slice::from_raw_parts(block, size) == vec![byte; size];
                    let block = OwnHeap.alloc_zeroed(layout(size));
                    assert!(is_all(block, size, 0) && block.align_offset(layout(size).align()) == 0);
                    block.write_bytes(mark, size);
                    let block = OwnHeap.realloc(block, layout(size), new_size);
                    assert!(is_all(block, size.min(new_size), mark));
                    block.write_bytes(mark, new_size);
                    held.push((block, layout(new_size)));
                    if held.len() > 20 {
                        let (block, layout) = held.swap_remove(round % 20);
                        assert!(is_all(block, layout.size(), mark));
                        OwnHeap.dealloc(block, layout);
                    }
                }
            }
        };
        std::thread::scope(|threads| (1..=4).for_each(|mark| _ = threads.spawn(move || churn(mark))));
    }
}
