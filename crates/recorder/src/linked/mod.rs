//! The recorder as the public API uses it, inside a program that links `vramtrace`.

mod figures;
mod lines;
mod start;

pub use figures::{
    Probe, follows, has_joined, is_simulated, live_figures, read_tally, reset_peak, snapshot, state,
};
pub use lines::{lines_from_compiler, lines_from_debug_information};
pub use start::{Owner, is_on, start};
