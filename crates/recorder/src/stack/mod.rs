//! Takes stacks without frame pointers, and gives each distinct one an ID.
//!
//! The first time a thread meets a stack, `backtrace` takes it. framehop's rule for each frame is
//! checked against that result and remembered. The next time, those rules lead through the same return
//! addresses, several frames at a time, and their hash names the stack. A frame whose rule does not
//! reproduce the reference is left to `backtrace` for good.

mod cache;
mod frames;
mod hash;
mod modules;
mod python;
mod reference;
mod registers;
mod rules;
mod runs;
mod shared;
mod table;
#[cfg(test)]
mod tests;
mod unwind;

pub use cache::StackCache;
pub use registers::Registers;
pub use shared::{Loan, SharedStacks, Work};
