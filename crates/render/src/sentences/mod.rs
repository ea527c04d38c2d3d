//! The wording of each answer. Write what an engineer would say to a colleague: name the subject, and
//! use only the terms that `docs/glossary.md` defines.

pub mod against;
pub mod caveats;
pub mod check;
mod findings;
pub mod ledger;
pub mod live;
pub mod logs;
pub mod moments;
pub mod phrases;
pub mod plan;
pub mod savings;

pub use findings::{Wording, finding};
