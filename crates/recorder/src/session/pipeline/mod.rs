//! The way from the intake, through the tally, to the file.

mod collector;
mod definitions;
mod disk;
mod schedule;
mod stages;

pub use collector::Collector;
pub use stages::Pipeline;
