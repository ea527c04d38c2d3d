//! Takes entries from the program's threads, and puts them in one order for the collector.

mod clock;
mod position;
mod queue;
mod raw;
mod ring;
mod work;

pub use position::{Moment, Position};
pub use queue::Intake;
#[cfg(test)]
pub use queue::PendingFree;
pub use raw::{Queue, RawCall, RawUse, Touch};
pub use ring::{Entry, Taken};
pub use work::WorkKind;
