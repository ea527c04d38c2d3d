//! What the recorder keeps for each of the program's threads, in order to say who made a call.

use std::ops::Range;

use vramtrace_format::{Call, Parts, Thread, ThreadId};

use crate::labels::in_force::{self, Labels};
use crate::lifecycle;
use crate::os::{self, ThreadSlot};
use crate::session::{Session, SessionId};
use crate::stack::{Loan, Registers, StackCache, Work};

static CALLER: ThreadSlot<Option<Caller>> = ThreadSlot::new();

/// Fills in a call's time, thread, stack, tags and step. Returns true if its stack was new to the thread.
#[inline(always)]
pub fn stamp(session: &'static Session, call: &mut Call, registers: &Registers) -> bool {
    with_caller(session, |caller| caller.stamp(session, call, registers)).unwrap_or(false)
}

/// Has whoever does `work` borrow the calling thread's stack, tags and step.
pub fn lend(session: &'static Session, work: Work, registers: &Registers) {
    with_caller(session, |caller| {
        let mut call = Call::default();
        caller.stamp(session, &mut call, registers);
        let loan = Loan { stack: call.stack, labels: Labels { tags: call.tags, step: call.step } };
        session.stacks().lend(work, caller.thread, loan, caller.loan);
    });
}

/// Until it says otherwise, the calling thread's calls are made for `work`.
pub fn work_on(session: &'static Session, work: Work) {
    with_caller(session, |caller| caller.loan = session.stacks().loan_for(work, caller.thread));
}

/// `None` on a new thread once memory has run out, which ends the recording.
#[inline(always)]
fn with_caller<T>(session: &'static Session, work: impl FnOnce(&mut Caller) -> T) -> Option<T> {
    CALLER.with(|caller| {
        // After a fork or a restart, the state belongs to an earlier session.
        caller.take_if(|caller| caller.session != session.id());
        if caller.is_none() {
            *caller = Caller::new(session);
        }
        caller.as_mut().map(work)
    })
}

struct Caller {
    session: SessionId,
    thread: ThreadId,
    stack_bounds: Range<u64>,
    stacks: StackCache,
    loan: Option<Loan>,
}

impl Caller {
    /// The one call below a hook. Each further level would push one of the program's frames out of the CPU's
    /// return predictor.
    #[inline(never)]
    fn stamp(&mut self, session: &Session, call: &mut Call, registers: &Registers) -> bool {
        let (table, definitions) = (&session.stacks().table, session.new_definitions());
        let native = self.stacks.capture(registers, &self.stack_bounds, table, definitions);
        call.stack = self.stacks.with_python(native, table, definitions);
        let (mut labels, site) = in_force::get();
        if let Some(loan) = self.loan {
            call.stack = self.stacks.of_parts(
                Parts::Nested { inner: call.stack, outer: loan.stack },
                table,
                definitions,
            );
            labels = if labels == Labels::default() { loan.labels } else { labels };
        }
        if let Some(site) = site {
            call.stack = self.stacks.with_caller(call.stack, site, table, definitions);
        }
        (call.tags, call.step) = (labels.tags, labels.step);
        (call.thread, call.time) = (self.thread, session.intake().now());
        self.stacks.take_has_met_new_code()
    }

    #[cold]
    fn new(session: &'static Session) -> Option<Self> {
        let _undisturbed = os::Undisturbed::new();
        if os::is_short_of_memory() {
            return None;
        }
        let thread = Thread { id: os::thread_id(), name: os::thread_name() };
        let stacks = session.stacks().take_cache();
        let caller = Self {
            session: session.id(),
            thread: thread.id,
            stack_bounds: os::stack_bounds(),
            stacks,
            loan: None,
        };
        let threads = &mut os::lock(session.new_definitions()).threads;
        if threads.last() != Some(&thread) {
            threads.push(thread);
        }
        Some(caller)
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if let Some(session) = lifecycle::running().filter(|session| session.id() == self.session) {
            session.stacks().return_cache(std::mem::take(&mut self.stacks));
        }
    }
}
