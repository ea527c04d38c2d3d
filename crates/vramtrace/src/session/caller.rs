//! What the recorder keeps for each of the program's threads.

use std::cell::Cell;
use std::ops::Range;

use vramtrace_format::{Call, Thread, ThreadId};

use super::{Session, lifecycle};
use crate::os::{self, SavedErrno, ThreadSlot};
use crate::scope;
use crate::stack::{Registers, StackCache};

const MAX_SPARE_CACHES: usize = 8;

thread_local! {
    static INSIDE_RECORDER: Cell<bool> = const { Cell::new(false) };
}

static CALLER: ThreadSlot<Option<Caller>> = ThreadSlot::new();

/// Marks a thread of the recorder's own, whose calls are never recorded.
pub fn never_record_this_thread() {
    INSIDE_RECORDER.set(true);
}

/// The time that a thread spends in a hook. A call made meanwhile, as by a driver that forwards
/// to a second one, is passed through, so that nothing counts twice.
pub struct Entered(&'static Session);

impl Entered {
    /// `None` if this call is not to be recorded.
    #[inline]
    pub fn new() -> Option<Self> {
        Self::enter(lifecycle::session)
    }

    /// A forked child that only runs its parent's destructors gets no file for that.
    #[inline]
    pub fn for_release() -> Option<Self> {
        Self::enter(lifecycle::session_for_release)
    }

    #[inline]
    fn enter(find: impl FnOnce() -> Option<&'static Session>) -> Option<Self> {
        if INSIDE_RECORDER.replace(true) {
            return None;
        }
        let entered = find().map(Self);
        INSIDE_RECORDER.set(entered.is_some());
        entered
    }

    #[inline]
    pub fn session(&self) -> &'static Session {
        self.0
    }

    /// Runs the recorder's code so that the program sees neither a panic nor a changed `errno`.
    #[inline]
    pub fn run<T>(&self, work: impl FnOnce(&'static Session) -> T) -> Option<T> {
        let _errno = SavedErrno::new();
        let outcome = os::contain_panic(|| work(self.0));
        if outcome.is_none() {
            self.0.abandon("an internal error");
        }
        outcome
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        INSIDE_RECORDER.set(false);
    }
}

impl Session {
    /// Fills in a call's time, thread, stack, tags and step.
    #[inline]
    pub fn stamp(&'static self, call: &mut Call, registers: &Registers) {
        CALLER.with(|caller| {
            // After a fork or a restart, the state belongs to an earlier session.
            caller.take_if(|caller| !std::ptr::eq(caller.session, self));
            let caller = caller.get_or_insert_with(|| Caller::new(self));
            call.stack =
                caller.stacks.capture(registers, &caller.stack_bounds, &self.stacks, &self.definitions);
            let (labels, site) = scope::in_force();
            if let Some(site) = site {
                call.stack = caller.stacks.with_caller(call.stack, site, &self.stacks, &self.definitions);
            }
            (call.tags, call.step) = (labels.tags, labels.step);
            (call.thread, call.time) = (caller.thread, self.now());
        });
    }
}

struct Caller {
    session: &'static Session,
    thread: ThreadId,
    stack_bounds: Range<u64>,
    stacks: StackCache,
}

impl Caller {
    #[cold]
    fn new(session: &'static Session) -> Self {
        let _no_cancel = os::NoCancel::new();
        let thread = Thread { id: os::thread_id(), name: os::thread_name() };
        let stacks = os::lock(&session.spare_caches).pop().unwrap_or_default();
        let caller = Self { session, thread: thread.id, stack_bounds: os::stack_bounds(), stacks };
        let threads = &mut os::lock(&session.definitions).threads;
        if threads.last() != Some(&thread) {
            threads.push(thread);
        }
        caller
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        // In a forked child, the lock may be held by a thread that no longer exists.
        if let Ok(mut spares) = self.session.spare_caches.try_lock()
            && spares.len() < MAX_SPARE_CACHES
        {
            spares.push(std::mem::take(&mut self.stacks).for_another_thread());
        }
    }
}
