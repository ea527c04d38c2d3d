//! From a file's items to a [`Recording`], by way of the tally.

mod flaw;
mod heap;
mod keeper;
mod moment;
mod player;
mod recording;
mod use_log;
pub mod walk;

pub use flaw::Flaw;
pub use heap::{Heap, HeapName, Owner};
pub use moment::{MissingMoment, Moment, Occurrence, When, WhyMissing};
pub(crate) use player::Listener;
pub use player::{NothingIntact, Replay};
pub use recording::{Extent, Recording};
pub use use_log::{HeapLog, Unlogged, Unseen, UseLog, Used};
pub(crate) use use_log::{Life, Position};
