//! Noticing that host memory is running out, and a reserve that sees the recorder to a stop.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::pages::{self, Stock};
use crate::os::leaked::LeakedSlot;
use crate::os::limits::{has_memory_limit, memory_left};
use crate::os::wait::pause;
use crate::os::worker::is_own_thread;

/// Under a limit, recording stops when less than this is left.
const MARGIN: u64 = 16 << 20;
/// What a session takes at its start, most of it for the stacks of its threads.
const START_BYTES: u64 = 48 << 20;
/// Recording also stops unless this many times what the recorder holds is left. A table is copied when it
/// doubles, and the program needs room to grow too.
const GROWTH: u64 = 4;

/// Address space, and no real memory until it is used.
const RESERVE_BYTES: usize = 8 << 20;
/// The recorder's threads can wait for memory, so they leave the rest of the reserve to the program's.
const OWN_THREADS_SHARE: usize = 4 << 20;
const LARGEST_PAGE: usize = 64 << 10;
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const MAX_PROGRAM_WAIT: Duration = Duration::from_secs(5);

static RESERVE: Stock<LARGEST_PAGE> = Stock::empty();
static TAKEN_BY_OWN_THREADS: AtomicUsize = AtomicUsize::new(0);
/// `heap` is in use, and draws on the reserve. Any other allocator gets at it once it is unmapped.
static IS_DRAWN_ON: AtomicBool = AtomicBool::new(false);
static IS_SHORT: AtomicBool = AtomicBool::new(false);
static STOP: LeakedSlot<fn()> = LeakedSlot::empty();

/// For the start of a session. False if there is too little memory for one. Otherwise `stop` is called
/// once there no longer is enough, on any thread, and must neither lock nor allocate.
pub fn watch_memory(stop: &'static fn()) -> bool {
    let has_room = has_room_for(|| START_BYTES) && reserve(RESERVE_BYTES);
    STOP.set(Some(stop));
    IS_SHORT.store(!has_room, Ordering::Release);
    has_room
}

/// Whether the recorder may go on allocating. If not, it is stopped.
pub fn memory_suffices() -> bool {
    memory_suffices_to_grow(|| 0)
}

/// The same for tables that take `held_bytes` so far, which is asked only under a limit.
pub fn memory_suffices_to_grow(held_bytes: impl FnOnce() -> u64) -> bool {
    if STOP.get().is_some() && (is_short_of_memory() || !has_room_for(|| GROWTH * held_bytes())) {
        declare();
    }
    !is_short_of_memory()
}

/// Whether the margin would be left after taking `bytes`.
fn has_room_for(bytes: impl FnOnce() -> u64) -> bool {
    // The kernel's figure takes a descriptor. Without one, try the margin alone, which the program can spare.
    // SAFETY: Nobody has seen these pages.
    let give_back = |start| unsafe { pages::unmap(start..start + MARGIN as usize) };
    let has_margin = || pages::map(MARGIN as usize).map(give_back).is_some();
    !has_memory_limit() || memory_left().map_or_else(has_margin, |left| left >= MARGIN + bytes())
}

pub fn is_short_of_memory() -> bool {
    IS_SHORT.load(Ordering::Acquire)
}

/// Fresh pages. If the kernel has none, recording stops, and they come from the reserve or after a wait.
pub(super) fn map_somehow(bytes: usize) -> Option<usize> {
    IS_DRAWN_ON.store(true, Ordering::Relaxed);
    pages::map(bytes).inspect(|_| prepare_for_doubling(bytes)).or_else(|| map_in_shortage(bytes))
}

/// One of the program's threads cannot wait for memory. So the reserve has to hold the next size of any
/// table that such a thread has made.
pub(super) fn prepare_for_doubling(bytes: usize) {
    let is_large = 2 * bytes > RESERVE_BYTES - OWN_THREADS_SHARE;
    if is_large && !is_short_of_memory() && !is_own_thread() && !reserve(2 * bytes + OWN_THREADS_SHARE) {
        declare();
    }
}

#[cold]
fn map_in_shortage(bytes: usize) -> Option<usize> {
    declare();
    let share = bytes.next_multiple_of(LARGEST_PAGE);
    let within_share = |taken: usize| taken.checked_add(share).filter(|taken| *taken <= OWN_THREADS_SHARE);
    let may_take = !is_own_thread()
        || TAKEN_BY_OWN_THREADS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within_share).is_ok();
    let (mut found, since) = (may_take.then(|| RESERVE.take(bytes)).flatten(), Instant::now());
    // Nothing of the program's waits for long on one of the recorder's threads.
    while found.is_none() && (is_own_thread() || since.elapsed() < MAX_PROGRAM_WAIT) {
        pause(RETRY_PAUSE);
        found = pages::map(bytes);
    }
    found
}

/// The stop comes first, as the program may take the reserve too. Whoever finds the shortage declared still
/// releases the reserve, since the thread that declared it may not have got that far.
fn declare() {
    if !IS_SHORT.swap(true, Ordering::AcqRel) {
        STOP.get().inspect(|stop| stop());
    }
    if !IS_DRAWN_ON.load(Ordering::Relaxed) {
        // SAFETY: Nobody has taken these pages.
        unsafe { pages::unmap(RESERVE.replace(0..0)) };
    }
}

/// False if the reserve is smaller than `bytes`, and has to stay so.
fn reserve(bytes: usize) -> bool {
    let mapped = bytes + 2 * LARGEST_PAGE;
    // SAFETY: Nobody has taken the pages that were left.
    let replace = |start| unsafe { pages::unmap(RESERVE.replace(start..start + mapped)) };
    RESERVE.len() >= bytes || pages::map(mapped).map(replace).is_some()
}
