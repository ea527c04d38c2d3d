//! What a report opens with: short sentences with numbers, each with a next step.

mod all;
mod code;
mod failures;
mod growth;
mod idle;
mod objects;
mod out_of_memory;
mod peak;
mod pools;
mod summary;
mod unproven;
mod untraced;
mod wording;

pub use all::finding;
pub use wording::Wording;
