//! What the recorder keeps for each of the program's threads.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use vramtrace_format::{Call, Thread, ThreadId};

use super::{Session, lifecycle};
use crate::os::{self, SavedErrno};
use crate::stack::{Registers, StackCache};

const MAX_SPARE_CACHES: usize = 8;

thread_local! {
    static INSIDE_RECORDER: Cell<bool> = const { Cell::new(false) };
    static CALLER: RefCell<Option<Caller>> = const { RefCell::new(None) };
}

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
        if INSIDE_RECORDER.replace(true) {
            return None;
        }
        let entered = lifecycle::session().map(Self);
        INSIDE_RECORDER.set(entered.is_some());
        entered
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
    /// A call with its time, thread and stack filled in.
    #[inline]
    pub fn caller(&'static self, registers: &Registers) -> Call {
        let from_state = CALLER.try_with(|caller| {
            let mut caller = caller.borrow_mut();
            // After a fork or a restart, the state belongs to an earlier session.
            caller.take_if(|caller| !std::ptr::eq(caller.session, self));
            caller.get_or_insert_with(|| Caller::new(self)).call(registers)
        });
        // The state is gone by the time that the thread's other destructors run.
        from_state.unwrap_or_else(|_| Caller::new(self).call(registers))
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
        let thread = Thread { id: os::thread_id(), name: os::thread_name() };
        let stacks = os::lock(&session.spare_caches).pop().unwrap_or_default();
        let caller = Self { session, thread: thread.id, stack_bounds: os::stack_bounds(), stacks };
        let threads = &mut os::lock(&session.definitions).threads;
        if threads.last() != Some(&thread) {
            threads.push(thread);
        }
        caller
    }

    #[inline]
    fn call(&mut self, registers: &Registers) -> Call {
        let session = self.session;
        let stack = self.stacks.capture(registers, &self.stack_bounds, &session.stacks, &session.definitions);
        Call { time: session.now(), thread: self.thread, stack, ..Call::default() }
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        // In a forked child, the lock may be held by a thread that no longer exists.
        if let Ok(mut spares) = self.session.spare_caches.try_lock()
            && spares.len() < MAX_SPARE_CACHES
        {
            spares.push(std::mem::take(&mut self.stacks));
        }
    }
}
