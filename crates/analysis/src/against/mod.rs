//! An estimate beside a GPU's peak, by component, with the lines that make up the excess.

mod excess;
mod lifetimes;
mod overhead;
mod partition;
mod row;
mod table;

pub use row::{Basis, Line, Meaning, Remark, Row, RowName};
pub use table::{Against, Note, Refusal};
