//! From a stack to the user's own line. The report and the library's assertions both use it, so
//! they name the same lines.

mod catalog;
mod function_name;
mod ownership;
mod pytorch;
mod site;

pub use catalog::Catalog;
pub use ownership::{OwnershipRules, file_name};
pub use site::{Attribution, Site, SiteKey, StackLine};
