//! The libraries whose tensors a recording can see, and whether it did.

use serde::{Deserialize, Serialize};

use crate::{Address, Api, DeviceIndex, SubAllocatorId};

/// A library that takes slabs from the driver, and divides them among its tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Framework {
    PyTorch,
    Cubecl,
    Ggml,
    OnnxRuntime,
}

/// The IDs below this one are the program's own sub-allocators.
const FIRST_HEAP_ID: u32 = 64;
const HEAPS_PER_FRAMEWORK: u32 = 32;
/// Keeps a tensor apart from the slab that starts at the same address.
const TENSOR_MARK: u64 = 0xc << 60;

impl Framework {
    /// In the order of their codes.
    pub const ALL: [Self; 4] = [Self::PyTorch, Self::Cubecl, Self::Ggml, Self::OnnxRuntime];

    /// The name of its heaps in the JSON and in metrics.
    pub fn code(self) -> &'static str {
        match self {
            Self::PyTorch => "pytorch",
            Self::Cubecl => "cubecl",
            Self::Ggml => "ggml",
            Self::OnnxRuntime => "onnxruntime",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PyTorch => "PyTorch",
            Self::Cubecl => "cubecl",
            Self::Ggml => "ggml",
            Self::OnnxRuntime => "ONNX Runtime",
        }
    }

    /// Whether its tensors' uses are recorded. cubecl's are reported after their work has been queued, and
    /// ggml's are never freed.
    pub fn has_uses(self) -> bool {
        matches!(self, Self::PyTorch | Self::OnnxRuntime)
    }

    /// What the recorder's hook files its tensors under.
    pub fn api(self) -> Api {
        match self {
            Self::PyTorch => Api::TorchTensor,
            Self::Cubecl => Api::CubeclTensor,
            Self::Ggml => Api::GgmlTensor,
            Self::OnnxRuntime => Api::OnnxRuntimeBlock,
        }
    }

    #[inline]
    pub fn of(api: Api) -> Option<Self> {
        match api {
            Api::TorchTensor => Some(Self::PyTorch),
            Api::CubeclTensor => Some(Self::Cubecl),
            Api::GgmlTensor => Some(Self::Ggml),
            Api::OnnxRuntimeBlock => Some(Self::OnnxRuntime),
            _ => None,
        }
    }

    /// The heap of its tensors on one GPU. The ID says whose it is, so it needs no definition.
    pub fn heap_on(self, device: DeviceIndex) -> Option<SubAllocatorId> {
        let first = FIRST_HEAP_ID + self as u32 * HEAPS_PER_FRAMEWORK;
        (device.0 < HEAPS_PER_FRAMEWORK).then(|| SubAllocatorId((first + device.0) as u8))
    }

    /// The reverse of [`heap_on`](Self::heap_on).
    pub fn with_heap(id: SubAllocatorId) -> Option<(Self, DeviceIndex)> {
        let number = u32::from(id.0).checked_sub(FIRST_HEAP_ID)?;
        let framework = *Self::ALL.get((number / HEAPS_PER_FRAMEWORK) as usize)?;
        Some((framework, DeviceIndex(number % HEAPS_PER_FRAMEWORK)))
    }
}

impl Address {
    /// Turns the address of a tensor into the key that its events have, and back.
    #[inline]
    pub fn toggle_tensor_mark(self) -> Self {
        Self(self.0 ^ TENSOR_MARK)
    }
}

/// The state of the recorder's hook in a framework. A later one replaces an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub framework: Framework,
    /// Why it stood down. Its tensors so far are then not to be trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<HookProblem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookProblem {
    /// The library is not one whose layout the hook knows.
    UnknownVersion,
    /// What the hook saw did not add up to the framework's own totals.
    Mismatch,
    /// The recording joined a running process, and the hook has to see the framework's buffers from the first on.
    Joined,
    /// The hook could not be put in place.
    #[serde(other)]
    NotInstalled,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heaps_id_gives_back_its_framework_and_device() {
        for framework in Framework::ALL {
            assert_eq!(Framework::of(framework.api()), Some(framework));
            for device in [0, 1, 31].map(DeviceIndex) {
                let id = framework.heap_on(device).unwrap();
                assert_eq!(Framework::with_heap(id), Some((framework, device)));
            }
            assert_eq!(framework.heap_on(DeviceIndex(32)), None);
        }
        assert_eq!(Framework::with_heap(SubAllocatorId(63)), None);
    }
}
