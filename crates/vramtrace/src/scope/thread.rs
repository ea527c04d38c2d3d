//! The scopes that a thread has entered.

use std::cell::{Cell, RefCell};
use std::panic::Location;

use vramtrace_format::{StepId, TagSetId};

use super::Scope;

pub type CallSite = &'static Location<'static>;

/// What a scope puts on an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Labels {
    pub tags: TagSetId,
    pub step: StepId,
}

/// Tells one entry into a scope from the others, so that they can be left in any order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ticket {
    Guard(u64),
    /// A wrapped future's own scope.
    Future,
    #[cfg(feature = "tracing")]
    Span(u64),
}

/// Innermost last.
pub type Entries = Vec<(Ticket, Scope)>;

thread_local! {
    static ENTRIES: RefCell<Entries> = const { RefCell::new(Vec::new()) };
    static GUARDS: Cell<u64> = const { Cell::new(0) };
    // The hooks read only these two, which have no destructor.
    static LABELS: Cell<Labels> = const { Cell::new(Labels { tags: TagSetId::NONE, step: StepId::NONE }) };
    static CALL_SITE: Cell<Option<CallSite>> = const { Cell::new(None) };
}

#[inline]
pub fn in_force() -> (Labels, Option<CallSite>) {
    (LABELS.get(), CALL_SITE.get())
}

/// Has the calls in `work` recorded as made at `site`.
pub fn called_from<T>(site: CallSite, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<CallSite>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CALL_SITE.set(self.0);
        }
    }
    let _restore = Restore(CALL_SITE.replace(Some(site)));
    work()
}

pub fn innermost() -> Option<Scope> {
    ENTRIES.try_with(|entries| Some(entries.borrow().last()?.1.clone())).ok()?
}

pub fn enter_with_guard(scope: Scope) -> Ticket {
    let ticket = Ticket::Guard(GUARDS.replace(GUARDS.get() + 1));
    enter(ticket, scope);
    ticket
}

pub fn enter(ticket: Ticket, scope: Scope) {
    change(|entries| {
        let scope = scope.inside(entries.last().map(|(_, outer)| outer));
        entries.push((ticket, scope));
    });
}

pub fn leave(ticket: Ticket) {
    change(|entries| Some(entries.remove(entries.iter().rposition(|(entered, _)| *entered == ticket)?)));
}

/// Gives an entered scope new tags.
#[cfg(feature = "tracing")]
pub fn replace(ticket: Ticket, scope: Scope) {
    change(|entries| {
        let (_, entered) = entries.iter_mut().rfind(|(entered, _)| *entered == ticket)?;
        Some(std::mem::replace(entered, scope.inside(Some(entered))))
    });
}

/// Runs `work` with `own` in place of the thread's entries, and keeps what it leaves entered.
pub fn with_entries<T>(own: &mut Entries, work: impl FnOnce() -> T) -> T {
    struct SwapBack<'a>(&'a mut Entries);
    impl Drop for SwapBack<'_> {
        fn drop(&mut self) {
            change(|entries| std::mem::swap(entries, self.0));
        }
    }
    change(|entries| std::mem::swap(entries, own));
    let _swap_back = SwapBack(own);
    work()
}

/// Does nothing on a thread that is ending. The result is dropped last, as that may end a step.
fn change<T>(change: impl FnOnce(&mut Entries) -> T) {
    let removed = ENTRIES.try_with(|entries| {
        let mut entries = entries.borrow_mut();
        let removed = change(&mut entries);
        LABELS.set(entries.last().map_or(Labels::default(), |(_, scope)| scope.labels()));
        removed
    });
    drop(removed);
}
