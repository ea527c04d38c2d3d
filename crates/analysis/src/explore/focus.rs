//! What the panels are about.

use vramtrace_format::Nanos;

/// A moment, or a way to find one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Focus {
    #[default]
    Peak,
    At(Nanos),
    /// The fullest moment between two times.
    Range(Nanos, Nanos),
}
