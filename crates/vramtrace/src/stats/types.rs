//! The live figures, as plain data.

/// The figures at one moment. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// They come from vramtrace's simulator, and not from a GPU.
    pub is_simulated: bool,
    /// Those that the process has used so far, which may be none. See [`device`](Self::device).
    pub devices: Vec<DeviceStats>,
    /// Those that have reported a block.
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
    /// As NVML spells it.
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
    /// What no process has taken, by NVML.
    pub free_bytes: Option<u64>,
    /// The card's memory, by the driver.
    pub total_bytes: Option<u64>,
    /// The successful allocations so far.
    pub allocations: u64,
    /// The successful frees so far.
    pub frees: u64,
    /// The allocations that the driver has refused so far.
    pub failed_allocations: u64,
    /// In the order of their first use. A block counts under each of its tags.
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
    /// The tag's value. `(other)` stands for those beyond the key's limit. If there is a
    /// `(dropped)`, there were too many combinations of tags, and the key's other values are unknown.
    pub value: String,
    /// The requested bytes of the live ones.
    pub allocated_bytes: u64,
    /// The number of live ones.
    pub blocks: u64,
    /// The most that `allocated_bytes` has ever been. [`reset_peak`](crate::reset_peak) leaves it.
    pub peak_bytes: u64,
}

/// One [`SubAllocator`](crate::SubAllocator).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SubAllocatorStats {
    /// Its name.
    pub name: String,
    /// The bytes that it has handed out.
    pub allocated_bytes: u64,
    /// The number of its live blocks.
    pub blocks: u64,
    /// The most that `allocated_bytes` has been since the start, or since [`reset_peak`](crate::reset_peak).
    pub peak_bytes: u64,
    /// The bytes of its live slabs. `None` if it has not pointed any out.
    pub slab_bytes: Option<u64>,
    /// As for a device.
    pub tags: Vec<TagStats>,
}
