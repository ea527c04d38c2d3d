//! Predicts the peak of a large request from a recording of small ones. `docs/plan.md` gives the method.

mod answer;
mod curve;
mod forecast;
mod model;
mod samples;

pub use answer::{CardLimits, Forecast, Grower, HeldOut, Limit, Plan, Refusal, Sizes, Term, Variable};
pub use forecast::{Question, plan};
pub use samples::{Measurements, Measuring};
