//! Takes stacks without frame pointers, and gives each distinct one an ID.
//!
//! The first time a thread meets a stack, `backtrace` takes it. framehop's rule for each frame is
//! checked against that result and remembered in a trie, so the next time costs a few loads a
//! frame, and after that it is recognised by its layout. A frame whose rule does not reproduce the
//! reference is left to `backtrace` for good.

mod cache;
mod layouts;
mod modules;
mod python;
mod reference;
mod registers;
mod rules;
mod shared;
mod table;
#[cfg(test)]
mod tests;
mod trie;
mod unwind;

pub use cache::StackCache;
pub use registers::Registers;
pub use shared::{Loan, SharedStacks, Work};
