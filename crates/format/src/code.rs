//! The code that a process has loaded, as far as it bears on memory.

use serde::{Deserialize, Serialize};

use crate::{Address, Bytes, StackId};

/// Equal for two loads of one image into one context. It means nothing outside its recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Code {
    /// False in a recording that does not say what its modules hold.
    pub has_fingerprints: bool,
    /// The live ones.
    pub modules: Vec<LoadedModule>,
    /// For each stack that has made surplus copies, the most that were live at once.
    pub most_surplus: Vec<(StackId, u64)>,
    pub kernels: Kernels,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadedModule {
    pub module: Address,
    pub stack: StackId,
    pub fingerprint: Fingerprint,
    /// The same code was already live twice when it was loaded.
    pub is_surplus: bool,
}

/// Counts of kernels that have been launched. Which module each is from is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kernels {
    /// As of the latest sample.
    pub ever: u64,
    /// Those taken to be still loaded, and the part of them that came after the latest module.
    pub loaded: u64,
    pub of_latest_module: u64,
    pub has_unloaded_since_sample: bool,
}

/// What one device's readings have charged to code. A piece is a module or a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeCharges {
    pub pieces: u64,
    pub most_pieces: u64,
    pub most: Bytes,
    /// What the pieces that came just before the latest reading may take, if they have taken nothing yet.
    pub allowance: Option<Bytes>,
}
