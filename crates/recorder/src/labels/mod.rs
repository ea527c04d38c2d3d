//! The labels that a program puts on its allocations, as small IDs that a hook can copy.
//!
//! The tables here are bounded, and last as long as the process and so across sessions.

pub mod in_force;
pub mod step_names;
pub mod sub_allocators;
pub mod tags;
