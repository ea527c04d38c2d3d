//! Changes to a program that would lower its peak, each tried by replaying the run. `docs/savings.md` gives the
//! method.

mod answer;
mod calls;
mod changes;
mod levels;
mod paths;
mod siblings;
mod spans;
mod variable;

pub use answer::{Saving, SavingKind, Savings, WhyWithheld, Withheld};
pub(crate) use changes::find;
