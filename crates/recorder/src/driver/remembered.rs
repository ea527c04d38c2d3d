//! The driver's latest answers to each thread. A handle keeps its context and device for as long as it
//! lives, so they hold until some context or stream is destroyed.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use vramtrace_format::{Address, Place};

/// A context's key and device.
pub type Whereabouts = (Address, Place);

#[derive(Clone, Copy)]
pub enum Asked {
    Context,
    Stream,
}

#[derive(Clone, Copy)]
struct Answer {
    handle: usize,
    generation: u64,
    whereabouts: Whereabouts,
}

static GENERATION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static LATEST: [Cell<Option<Answer>>; 2] = const { [const { Cell::new(None) }; 2] };
}

/// Call this before a context or a stream is destroyed, since its handle can then be used again.
pub fn forget_handles() {
    GENERATION.fetch_add(1, Ordering::AcqRel);
}

/// It changes whenever a handle may have come to stand for something else.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Acquire)
}

#[inline]
pub fn or_ask(asked: Asked, handle: usize, ask: impl FnOnce() -> Option<Whereabouts>) -> Option<Whereabouts> {
    let generation = generation();
    LATEST.with(|latest| {
        let latest = &latest[asked as usize];
        let known = latest.get().filter(|answer| (answer.handle, answer.generation) == (handle, generation));
        known.map(|answer| answer.whereabouts).or_else(|| {
            let whereabouts = ask()?;
            latest.set(Some(Answer { handle, generation, whereabouts }));
            Some(whereabouts)
        })
    })
}
