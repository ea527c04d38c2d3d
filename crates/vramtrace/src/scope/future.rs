//! A future that has scopes of its own.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::Scope;
use super::thread::{self, Entries, Ticket};

pin_project_lite::pin_project! {
    /// A future in a [`Scope`], from [`Scope::wrap`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Scoped<F> {
        // First, so that a cancelled future frees its blocks before its step ends.
        #[pin]
        future: F,
        // Its scope, then those that it has entered. Empty if nothing was recording.
        entries: Entries,
        was_polled: bool,
    }
}

impl<F> Scoped<F> {
    pub(super) fn new(scope: Scope, future: F) -> Self {
        let entries = if scope.0.is_some() { vec![(Ticket::Future, scope)] } else { Vec::new() };
        Self { future, entries, was_polled: false }
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let Some((_, own)) = this.entries.first_mut() else { return this.future.poll(context) };
        if !std::mem::replace(this.was_polled, true) {
            *own = own.clone().inside(thread::innermost().as_ref());
        }
        let outcome = thread::with_entries(this.entries, || this.future.poll(context));
        if outcome.is_ready() {
            this.entries.clear();
        }
        outcome
    }
}
