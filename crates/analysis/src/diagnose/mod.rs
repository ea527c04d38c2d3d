//! Looks through a report's figures for what is worth a [`Finding`](crate::Finding).

mod all;
mod contexts;
mod evidence;
mod failures;
mod growth;
mod host;
mod idle;
mod logs;
mod no_leaks;
mod objects;
mod one_cause;
mod peak;
mod pools;
mod slabs;
mod unexplained;

pub use all::findings;
pub use evidence::lacks;
pub use one_cause::fold;
pub use peak::above_its_floor;
