//! A verdict for each site that holds memory, with the evidence for those that grow.

mod by_steps;
mod by_uses;
mod circumstances;
mod clock;
mod evidence;
mod floor;
mod judge;
mod kept;
mod loops;
mod origin;
mod outcome;
mod pace;
mod turnover;
mod verdict;
mod verdicts;

pub(crate) use floor::lows;
pub use verdict::{Ages, Confirmation, Doubt, FreeSite, Leak, PerStep, Repetition, Reread, Settled, Verdict};
pub use verdicts::Verdicts;
