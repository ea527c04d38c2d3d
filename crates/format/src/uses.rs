//! What a call did with a block. Only a recording that was asked for uses has these.

use serde::{Deserialize, Serialize};

use crate::{Address, StackId, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Use {
    /// As in the block's allocation. Zero with [`Access::Unknown`].
    pub block: Address,
    pub access: Access,
    pub thread: ThreadId,
    pub stack: StackId,
}

/// The discriminants are the codes in the file. The last six are told once for a block, and hold for all
/// of its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// The call may have used any live block.
    Unknown,
    /// A kernel's argument pointed into it.
    Kernel,
    /// It was the source of a copy.
    Read,
    /// It was filled, or the destination of a copy.
    Write,
    /// A graph that had captured its address was launched.
    Replay,
    /// A kernel was given a small block in which an earlier kernel could have stored its address.
    Indirect,
    /// It was used on another stream than its own.
    OtherStream,
    /// Its address was copied to the GPU.
    Uploaded,
    /// A kernel could have stored its address in a block whose later uses are not followed.
    Stored,
    /// A tensor map or a texture has its address.
    Described,
    /// Another process or device was given a handle to it.
    Exported,
    /// A graph has its address.
    Captured,
}

impl Access {
    const ALL: [Self; 12] = [
        Self::Unknown,
        Self::Kernel,
        Self::Read,
        Self::Write,
        Self::Replay,
        Self::Indirect,
        Self::OtherStream,
        Self::Uploaded,
        Self::Stored,
        Self::Described,
        Self::Exported,
        Self::Captured,
    ];

    /// A code from a later version is `Unknown`, which keeps advice safe.
    #[inline]
    pub fn from_code(code: u64) -> Self {
        usize::try_from(code).ok().and_then(|code| Self::ALL.get(code)).copied().unwrap_or(Self::Unknown)
    }
}
