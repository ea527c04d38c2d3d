//! The figures of a recording, by heap and by site.

mod heap;
mod logs;
mod process;
mod whole;

pub(crate) use heap::KeptMoment;
pub use heap::{HeapReport, Held, MomentReport, OpenSlabs, UnknownSizes};
pub use logs::LogReport;
pub use process::{Creator, HostReport, ObjectReport};
pub use whole::Report;
