//! One module for each part of the window but the timeline.

pub mod address_map;
pub mod allocations;
pub mod answers;
pub mod attribution;
pub mod banners;
pub mod compare;
pub mod detail;
pub mod estimate;
mod flame;
pub mod help;
pub mod lanes;
pub mod leaks;
pub mod ledger;
pub mod savings;
pub mod toolbar;
pub mod welcome;
