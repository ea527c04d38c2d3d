//! The files that a recording makes, and the cap on the disk that they take together.

mod cap;
mod copy;
mod earlier;
mod family;
mod output;
mod revive;

pub use cap::{Cap, Roller};
pub use copy::{Contents, write_automatic_snapshot, write_requested_snapshot};
pub use family::{Reason, is_automatic_snapshot, is_in_use, is_sibling, set_aside};
pub use output::{Output, follow_links};
pub use revive::revive;
