//! The one state machine over events: the live set, totals by stack, tag and step, the peak with
//! its holders, the readings, and a coarse history of each. The recorder and the analysis both run
//! it, so they cannot disagree. It says which block each event began or ended, so nobody else keeps
//! a live set.
//!
//! Work per event is constant. Memory follows the live blocks and the stacks, not the events.

mod backing;
mod block;
mod code;
mod edge_pages;
mod fullest;
mod history;
mod instant;
mod levels;
mod live;
mod managed;
mod marks;
mod place;
mod pools;
mod readings;
mod share;
mod shortage;
mod slabs;
mod stack;
mod stacks;
mod steps;
mod stretches;
mod tags;
mod tally;
mod windows;
mod work;

pub use backing::reserved;
pub use block::{Block, BlockNumber, Change, is_counted};
pub use code::MAX_CODE_PIECE_BYTES;
pub use place::PlaceTally;
pub use slabs::SlabTally;
pub use tally::Tally;
