//! What the recorder keeps for each of the program's threads, in order to say who made a call.

use std::ops::Range;

use vramtrace_format::{Call, Thread, ThreadId};

use crate::labels::in_force;
use crate::os::{self, ThreadSlot};
use crate::session::Session;
use crate::stack::{Registers, StackCache};

static CALLER: ThreadSlot<Option<Caller>> = ThreadSlot::new();

/// Fills in a call's time, thread, stack, tags and step.
#[inline]
pub fn stamp(session: &'static Session, call: &mut Call, registers: &Registers) {
    CALLER.with(|caller| {
        // After a fork or a restart, the state belongs to an earlier session.
        caller.take_if(|caller| !std::ptr::eq(caller.session, session));
        let caller = caller.get_or_insert_with(|| Caller::new(session));
        let (table, definitions) = (&session.stacks().table, session.new_definitions());
        call.stack = caller.stacks.capture(registers, &caller.stack_bounds, table, definitions);
        let (labels, site) = in_force::get();
        if let Some(site) = site {
            call.stack = caller.stacks.with_caller(call.stack, site, table, definitions);
        }
        (call.tags, call.step) = (labels.tags, labels.step);
        (call.thread, call.time) = (caller.thread, session.intake().now());
    });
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
        let stacks = session.stacks().take_cache();
        let caller = Self { session, thread: thread.id, stack_bounds: os::stack_bounds(), stacks };
        let threads = &mut os::lock(session.new_definitions()).threads;
        if threads.last() != Some(&thread) {
            threads.push(thread);
        }
        caller
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.session.stacks().return_cache(std::mem::take(&mut self.stacks));
    }
}
