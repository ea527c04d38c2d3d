//! Logs of `nvidia-smi`, `gpustat` and `vramtrace monitor`, as people save them.
//!
//! `reader` picks the parser for a log's form. Each makes rows of lines, and `samples` makes items of rows.

mod cells;
mod columns;
mod delimited;
mod doubts;
mod error;
mod foreign;
mod gpus;
mod gpustat;
mod header;
mod json;
mod labels;
mod lines;
mod options;
mod parser;
mod query;
mod query_text;
mod query_xml;
mod reader;
mod rows;
mod samples;
mod smi_table;
mod stamps;
mod suggestion;
mod turns;

pub use columns::Column;
pub use error::LogError;
pub use options::LogOptions;
pub use samples::read;
pub use stamps::utc_offset_minutes;
