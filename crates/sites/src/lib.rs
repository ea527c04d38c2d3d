//! From a stack to the user's own line. The report and the library's assertions both use it, so
//! they name the same lines.

mod caching;
mod catalog;
mod function_name;
mod ggml;
mod ownership;
mod pytorch;
mod site;
mod whole_stack;

pub use caching::CachingAllocator;
pub use catalog::Catalog;
pub use ownership::{OwnershipRules, file_name};
pub use site::{Attribution, Site, SiteKey, StackLine};
pub use whole_stack::WholeStack;
