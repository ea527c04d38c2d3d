//! A recording in other tools' formats. Each is written as the recording is read again.

mod csv;
mod export;
mod formats;
mod json;
mod perfetto;
mod pprof;
mod protobuf;
mod pytorch;
mod segments;
mod span;

pub use export::{Export, ExportError};
pub use formats::Format;
pub use pprof::Profile;
pub use span::{NotInRecording, span_between};
