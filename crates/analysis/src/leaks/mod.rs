//! A verdict for each site that holds memory, with the evidence for those that grow.

mod by_steps;
mod evidence;
mod floor;
mod growth;
mod verdict;
mod verdicts;

pub(crate) use floor::lows;
pub use verdict::{Ages, Confirmation, Doubt, FreeSite, Leak, PerStep, Settled, Verdict};
pub use verdicts::Verdicts;
