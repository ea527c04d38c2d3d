//! Compares two recordings, or two moments of one.

mod heaps;
mod sites;
mod steps;

pub use heaps::{Compared, NotComparable, compare, moments_to_compare};
pub(crate) use sites::difference;
pub use sites::{Comparison, Side, SiteChange, TagChange};
pub(crate) use steps::steps;
pub use steps::{StepChange, StepPeaks, of_steps};
