//! A recording that can be asked about any moment, for the viewer.
//!
//! An [`Explorer`] takes a file's items, and hands out [`Exploration`]s. Those never change, and
//! share their bulk with it, so a file can be followed without locks. Of a large file an exploration has
//! the fullest moments, and the events of one part.

mod address_map;
mod call_tree;
mod detail;
mod digest;
mod exploration;
mod explorer;
mod focus;
mod holders;
mod indexer;
mod lens;
mod overview;
mod pages;
mod period;
mod rows;
mod sites;
mod stacking;
mod track;
mod uses;
mod zoom;

pub use address_map::{AddressMap, Pin, Region};
pub use call_tree::{CallNode, CallTree};
pub use detail::Detail;
pub use digest::{Digest, Flame};
pub use exploration::Exploration;
pub use explorer::Explorer;
pub use focus::Focus;
pub use holders::Holders;
pub use lens::Lens;
pub use period::Period;
pub use rows::{Column, Query, Rows};
pub use sites::{FEATURED, SiteId, Sites};
pub use stacking::{BANDS, Band, Grouping, Slice, Stacking};
pub use track::{Allocation, Origin};
