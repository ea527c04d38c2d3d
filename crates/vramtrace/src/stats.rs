//! The figures of the running program.

use std::cmp::Reverse;
use std::fmt;

use vramtrace_format::Bytes;
use vramtrace_text::words;

use crate::{Unavailable, linked};

const TAGS_IN_TABLE: usize = 20;

/// The figures now. They include every call that has returned, on any thread.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// drop(stream.alloc_zeros::<u8>(3000)?);
/// let kept = stream.alloc_zeros::<u8>(1000)?;
///
/// let stats = vramtrace::stats()?;
/// assert_eq!(stats.device(0).map(|gpu| (gpu.allocated_bytes, gpu.peak_bytes)), Some((1000, 3000)));
/// println!("{stats}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// | PyTorch | Here |
/// |---|---|
/// | `memory_allocated()` | [`DeviceStats::allocated_bytes`] |
/// | `memory_reserved()` | [`DeviceStats::reserved_bytes`] |
/// | `max_memory_allocated()` | [`DeviceStats::peak_bytes`] |
/// | `reset_peak_memory_stats()` | [`reset_peak`] |
/// | `mem_get_info()` | [`DeviceStats::free_bytes`], [`DeviceStats::total_bytes`] |
/// | `memory_summary()` | `stats()?.to_string()` |
///
/// It waits for a fresh reading of the pools and the card, which takes up to a few milliseconds.
/// A loop that would spend over 5% of its time on that gets readings up to 250 ms old.
///
/// # Errors
///
/// If nothing is recording, or the figures could be wrong.
pub fn stats() -> Result<Stats, Unavailable> {
    linked::stats()
}

/// Lowers `peak_bytes` to what is allocated now, on every device and in every sub-allocator. The
/// recording keeps the peak of the whole run.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// drop(stream.alloc_zeros::<u8>(3000)?);
/// vramtrace::reset_peak();
/// assert_eq!(vramtrace::stats()?.devices[0].peak_bytes, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn reset_peak() {
    linked::reset_peak();
}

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
    /// The most that `allocated_bytes` has been since the start, or since [`reset_peak`].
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
    /// The most that `allocated_bytes` has ever been. [`reset_peak`] leaves it.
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
    /// The most that `allocated_bytes` has been since the start, or since [`reset_peak`].
    pub peak_bytes: u64,
    /// The bytes of its live slabs. `None` if it has not pointed any out.
    pub slab_bytes: Option<u64>,
    /// As for a device.
    pub tags: Vec<TagStats>,
}

impl fmt::Display for Stats {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        lines
            .extend(self.is_simulated.then(|| "SIMULATED: these figures do not come from a GPU.".to_owned()));
        lines.extend(self.devices.is_empty().then(|| "No GPU has been used.".to_owned()));
        for device in &self.devices {
            let title =
                format!("GPU {}: {}", device.index, device.name.as_deref().unwrap_or("unknown model"));
            table(
                &mut lines,
                title,
                [device.allocated_bytes, device.peak_bytes, device.blocks],
                &device.tags,
            );
            let [reserved, free, total] =
                [device.reserved_bytes, device.free_bytes, device.total_bytes].map(size);
            let [allocations, frees, failed] =
                [device.allocations, device.frees, device.failed_allocations].map(words::count);
            lines.push(format!("  Reserved: {reserved}. Free on the card: {free} of {total}."));
            lines
                .push(format!("  Allocations: {allocations}. Frees: {frees}. Failed allocations: {failed}."));
        }
        for inner in &self.sub_allocators {
            let title = format!("Sub-allocator {} (slabs: {})", inner.name, size(inner.slab_bytes));
            table(&mut lines, title, [inner.allocated_bytes, inner.peak_bytes, inner.blocks], &inner.tags);
        }
        lines.extend(
            (self.pinned_host_bytes > 0)
                .then(|| format!("Pinned host memory: {}", size(Some(self.pinned_host_bytes)))),
        );
        formatter.write_str(&lines.into_iter().map(words::inert).collect::<Vec<_>>().join("\n"))
    }
}

fn table(lines: &mut Vec<String>, title: String, totals: [u64; 3], tags: &[TagStats]) {
    let row = |[allocated, peak, blocks]: [u64; 3], what: &str| {
        format!("{:>13}{:>13}{:>9}  {what}", size(Some(allocated)), size(Some(peak)), words::count(blocks))
    };
    lines.extend([title, format!("{:>13}{:>13}{:>9}", "Allocated", "Peak", "Blocks"), row(totals, "in all")]);
    let mut tags: Vec<_> = tags.iter().collect();
    tags.sort_by_key(|tag| Reverse((tag.allocated_bytes, tag.peak_bytes)));
    for tag in tags.iter().take(TAGS_IN_TABLE) {
        lines.push(row(
            [tag.allocated_bytes, tag.peak_bytes, tag.blocks],
            &format!("{}={}", tag.key, tag.value),
        ));
    }
    if tags.len() > TAGS_IN_TABLE {
        lines.push(format!("{:37}{}", "", words::counted((tags.len() - TAGS_IN_TABLE) as u64, "more tag")));
    }
}

fn size(bytes: Option<u64>) -> String {
    bytes.map_or("unknown".to_owned(), |bytes| words::bytes(Bytes(bytes)))
}
