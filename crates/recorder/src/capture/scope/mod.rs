//! Scopes: which tags and which step are in force on each thread, and in each future.

mod future;
mod running_step;
mod state;
pub mod thread;

pub use future::FutureScopes;
pub use state::ScopeState;
