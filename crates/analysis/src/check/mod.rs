//! Holds a recording to limits. Each check passes, fails on proof, or is left undecided.

mod gate;
mod growth;
mod leaks;
mod limits;
mod logs;
mod outcome;
mod peak;
mod run;
mod steps;
mod suppressions;

pub use gate::Gate;
pub use limits::{Allowance, PeakLimit, StepLimit};
pub use outcome::{Check, Culprit, Gap, LogCheck, Outcome, PeakChange, PeakTrend, Reason, Status, TagCaveat};
pub use peak::TagPeak;
pub use run::Limits;
pub use suppressions::{BadSuppression, Suppressions};
