//! The live figures, as plain data.

/// The figures at one moment. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// Whether the figures come from vramtrace's simulator, and not from a GPU.
    pub is_simulated: bool,
    /// Whether CUDA was in use before the recording began. If so, the figures are of the blocks allocated since.
    pub has_earlier_memory: bool,
    /// The GPUs that the process has used so far, which may be none. See [`device`](Self::device).
    pub devices: Vec<DeviceStats>,
    /// The sub-allocators that have reported a block, and the frameworks whose tensors are seen.
    pub sub_allocators: Vec<SubAllocatorStats>,
    /// Page-locked host memory, which is not VRAM.
    pub pinned_host_bytes: u64,
}

impl Stats {
    /// The device with this CUDA ordinal, if the process has used it.
    pub fn device(&self, index: u32) -> Option<&DeviceStats> {
        self.devices.iter().find(|device| device.index == index)
    }
}

/// One GPU. `None` means unknown.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeviceStats {
    /// The CUDA ordinal.
    pub index: u32,
    /// The GPU's UUID, in NVML's format.
    pub uuid: Option<String>,
    /// The card's model.
    pub name: Option<String>,
    /// The requested bytes of the live blocks.
    pub allocated_bytes: u64,
    /// The number of live blocks.
    pub blocks: u64,
    /// The most that `allocated_bytes` has been since the start, or since [`reset_peak`](crate::reset_peak).
    pub peak_bytes: u64,
    /// What the blocks and the pools take from the card, with rounding and idle pool memory.
    pub reserved_bytes: Option<u64>,
    /// The card's free memory, according to NVML.
    pub free_bytes: Option<u64>,
    /// The card's total memory, according to the driver.
    pub total_bytes: Option<u64>,
    /// The successful allocations so far.
    pub allocations: u64,
    /// The successful frees so far.
    pub frees: u64,
    /// The allocations that the driver has refused so far.
    pub failed_allocations: u64,
    /// The figures for each tag, in order of first use. A block counts under each of its tags.
    pub tags: Vec<TagStats>,
}

impl DeviceStats {
    /// `None` if no block on this device has had that tag, or if its figures are unknown.
    pub fn tag(&self, key: &str, value: &str) -> Option<&TagStats> {
        self.tags.iter().find(|tag| tag.key == key && tag.value == value)
    }
}

/// The blocks with one tag.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TagStats {
    /// The tag's key.
    pub key: String,
    /// The tag's value. `(other)` stands for all values beyond the key's limit. `(dropped)` means that
    /// there were too many combinations of tags, and the figures for the key's other values are
    /// unknown.
    pub value: String,
    /// The requested bytes of the live blocks with this tag.
    pub allocated_bytes: u64,
    /// The number of live blocks with this tag.
    pub blocks: u64,
    /// The most that `allocated_bytes` has ever been. [`reset_peak`](crate::reset_peak) does not lower it.
    pub peak_bytes: u64,
}

/// One [`SubAllocator`](crate::SubAllocator), or one framework's tensors on one GPU.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SubAllocatorStats {
    /// The sub-allocator's name. A framework's is `pytorch`, `cubecl`, `ggml` or `onnxruntime`.
    pub name: String,
    /// For a framework's tensors, the CUDA ordinal of their GPU.
    pub device: Option<u32>,
    /// The bytes that it has handed out.
    pub allocated_bytes: u64,
    /// The number of its live blocks.
    pub blocks: u64,
    /// The most that `allocated_bytes` has been since the start, or since [`reset_peak`](crate::reset_peak).
    pub peak_bytes: u64,
    /// The bytes of its live slabs. `None` if it has never called [`slab`](crate::SubAllocator::slab).
    pub slab_bytes: Option<u64>,
    /// The figures for each tag, as for a device.
    pub tags: Vec<TagStats>,
}
