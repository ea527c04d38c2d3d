//! A future that has scopes of its own.

use std::pin::Pin;
use std::task::{Context, Poll};

use vramtrace_recorder::capture::scope::{FutureScopes, ScopeState};

pin_project_lite::pin_project! {
    /// A future that runs in a [`Scope`](crate::Scope). See [`Scope::wrap`](crate::Scope::wrap).
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Scoped<F> {
        // Dropped first, so that a cancelled future frees its blocks before its step ends.
        #[pin]
        future: F,
        scopes: FutureScopes,
    }
}

impl<F> Scoped<F> {
    pub(crate) fn new(scope: Option<ScopeState>, future: F) -> Self {
        Self { future, scopes: FutureScopes::new(scope) }
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let Some(polling) = this.scopes.begin_poll() else { return this.future.poll(context) };
        let outcome = this.future.poll(context);
        drop(polling);
        if outcome.is_ready() {
            this.scopes.finish();
        }
        outcome
    }
}
