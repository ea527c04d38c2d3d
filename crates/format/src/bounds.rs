//! How far a heap's peak may be from the true one, where calls overlapped.

use serde::{Deserialize, Serialize};

use crate::Bytes;

/// The true peak was from `lower` to `upper`, when the recorded one was `peak`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeakBounds {
    pub peak: Bytes,
    pub lower: Bytes,
    pub upper: Bytes,
}

impl PeakBounds {
    /// The bounds once the recorded peak has become `peak`, with no later note.
    pub fn given(self, peak: Bytes) -> Self {
        if peak == self.peak { self } else { Self { peak, lower: peak, upper: self.upper.max(peak) } }
    }

    pub fn is_exact(&self) -> bool {
        self.lower == self.upper
    }
}
