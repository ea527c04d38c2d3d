//! What the user says of a log.

use vramtrace_format::Nanos;

use super::columns::Column;

/// What a log may not say of itself.
#[derive(Clone, Debug, Default)]
pub struct LogOptions {
    /// They take the place of any header.
    pub columns: Vec<Column>,
    /// It takes the place of any timestamps.
    pub interval: Option<Nanos>,
    /// How many GPUs take turns, in a log that does not name them.
    pub gpus: Option<u32>,
    /// How far its local times are ahead of UTC.
    pub utc_offset_minutes: Option<i32>,
}
