//! The scopes that a thread has entered.

use std::cell::{Cell, RefCell};

use super::state::ScopeState;
use crate::labels::in_force::{self, Labels};

/// Identifies one entry into a scope, so that scopes can be left in any order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ticket {
    Guard(u64),
    /// A wrapped future's own scope.
    Future,
    /// The ID of a `tracing` span.
    Span(u64),
}

/// Innermost last.
pub(super) type Entries = Vec<(Ticket, ScopeState)>;

thread_local! {
    static ENTRIES: RefCell<Entries> = const { RefCell::new(Vec::new()) };
    static GUARDS: Cell<u64> = const { Cell::new(0) };
}

pub fn innermost() -> Option<ScopeState> {
    ENTRIES.try_with(|entries| Some(entries.borrow().last()?.1.clone())).ok()?
}

pub fn enter_with_guard(scope: ScopeState) -> Ticket {
    let ticket = Ticket::Guard(GUARDS.replace(GUARDS.get() + 1));
    enter(ticket, scope);
    ticket
}

pub fn enter(ticket: Ticket, mut scope: ScopeState) {
    change(|entries| {
        scope.inherit(entries.last().map(|(_, outer)| outer));
        entries.push((ticket, scope));
    });
}

pub fn leave(ticket: Ticket) {
    change(|entries| Some(entries.remove(entries.iter().rposition(|(entered, _)| *entered == ticket)?)));
}

/// Gives an entered scope new tags.
pub fn replace(ticket: Ticket, mut scope: ScopeState) {
    change(|entries| {
        let (_, entered) = entries.iter_mut().rfind(|(entered, _)| *entered == ticket)?;
        scope.inherit(Some(entered));
        Some(std::mem::replace(entered, scope))
    });
}

/// Exchanges all that the thread has entered for `other`.
#[inline]
pub(super) fn swap_entries(other: &mut Entries) {
    change(|entries| std::mem::swap(entries, other));
}

/// Does nothing on a thread that is ending. The result is dropped after the borrow, because dropping a
/// scope may end a step.
fn change<T>(change: impl FnOnce(&mut Entries) -> T) {
    let removed = ENTRIES.try_with(|entries| {
        let mut entries = entries.borrow_mut();
        let removed = change(&mut entries);
        in_force::set_labels(entries.last().map_or(Labels::default(), |(_, scope)| scope.labels()));
        removed
    });
    drop(removed);
}
