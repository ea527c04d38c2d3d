//! Turns the intake's entries into events, and runs the tally over them.

mod contexts;
mod drain;
mod empty_blocks;
mod interpreter;
mod observer;
mod overlaps;
mod sequencer;
mod slabs;
mod unfollowed;
mod uses;

pub use drain::{Drain, Progress};
pub use observer::Observer;
