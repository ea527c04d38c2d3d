//! Reads the live figures from the recorder's tally.

use vramtrace_format::{Framework, Place, Tag, TagId};
use vramtrace_recorder::labels::{sub_allocators, tags};
use vramtrace_recorder::{LiveFigures, linked};
use vramtrace_tally::{PlaceTally, Tally};

use super::types::{DeviceStats, Stats, SubAllocatorStats, TagStats};
use crate::errors::Unavailable;

/// Returns the current figures. They include every call that has returned, on any thread.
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
/// The call waits for a fresh reading of the memory pools and the card, which takes up to a few
/// milliseconds. If a loop would spend over 5% of its time waiting, it gets readings up to 250 ms old
/// instead.
///
/// # Errors
///
/// If nothing is recording, or the figures could be wrong.
pub fn stats() -> Result<Stats, Unavailable> {
    let stats = linked::live_figures(|figures| {
        let places = || figures.tally.places().iter();
        Stats {
            is_simulated: linked::is_simulated(),
            has_earlier_memory: linked::has_joined(),
            devices: places().filter_map(|place| device_stats(figures, place)).collect(),
            sub_allocators: places().filter_map(|place| sub_allocator_stats(figures, place)).collect(),
            pinned_host_bytes: figures
                .tally
                .find_place(Place::PinnedHost)
                .map_or(0, |place| place.live().bytes.0),
        }
    });
    stats.map_err(Unavailable::new)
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

fn device_stats(figures: &LiveFigures<'_>, place: &PlaceTally) -> Option<DeviceStats> {
    let Place::Device(index) = place.place() else { return None };
    let description = figures.devices.iter().find(|device| device.index == index);
    let card = place.latest_sample().and_then(|sample| sample.card);
    Some(DeviceStats {
        index: index.0,
        uuid: description.and_then(|device| device.uuid.clone()),
        name: description.and_then(|device| device.name.clone()),
        allocated_bytes: place.live().bytes.0,
        blocks: place.live().count,
        peak_bytes: peak_bytes(figures, place),
        reserved_bytes: place.reserved().filter(|_| !linked::has_joined()).map(|bytes| bytes.0),
        free_bytes: card.map(|card| (card.total - card.used - card.reserved).0),
        total_bytes: description.and_then(|device| device.capacity).map(|bytes| bytes.0),
        allocations: place.allocated().count,
        frees: place.freed().count,
        failed_allocations: place.failed_allocations(),
        tags: tag_stats(figures.tally, place),
    })
}

fn sub_allocator_stats(figures: &LiveFigures<'_>, place: &PlaceTally) -> Option<SubAllocatorStats> {
    let Place::SubAllocator(id) = place.place() else { return None };
    let (tally, tensors) = (figures.tally, Framework::with_heap(id));
    let name = match tensors {
        Some((framework, _)) => linked::follows(framework).then(|| framework.code().to_owned())?,
        None => sub_allocators::name_of(id)?,
    };
    let slab_tag = tally.tags().find(&Tag::new(Tag::SLAB, &name));
    let in_memory =
        tally.places().iter().filter(|place| matches!(place.place(), Place::Device(_) | Place::PinnedHost));
    let slabs = in_memory.filter_map(|place| Some(place.tag(slab_tag?)?.live.bytes.0));
    Some(SubAllocatorStats {
        allocated_bytes: place.live().bytes.0,
        blocks: place.live().count,
        peak_bytes: peak_bytes(figures, place),
        slab_bytes: place
            .slabs()
            .map(|slabs| slabs.reserved().0)
            .or(slabs.reduce(u64::saturating_add))
            .filter(|_| !linked::has_joined()),
        device: tensors.map(|(_, device)| device.0),
        tags: tag_stats(tally, place),
        name,
    })
}

fn tag_stats(tally: &Tally, place: &PlaceTally) -> Vec<TagStats> {
    let stats = |(Tag { key, value }, id): (&Tag, u32)| {
        let figures = place.tag(TagId(id))?;
        Some(TagStats {
            key: key.clone(),
            value: value.clone(),
            allocated_bytes: figures.live.bytes.0,
            blocks: figures.live.count,
            peak_bytes: figures.most.0,
        })
    };
    let mut all: Vec<_> = tally.tags().list.iter().zip(0..).filter_map(stats).collect();
    // Once some blocks have had a key's value dropped, the figures for its other values are too low.
    let lossy: Vec<_> =
        all.iter().filter(|tag| tag.value == Tag::DROPPED).map(|tag| tag.key.clone()).collect();
    let is_lossy = |tag: &TagStats| lossy.iter().any(|key| *key == tag.key || key == Tag::DROPPED);
    all.retain(|tag| !is_lossy(tag) || tag.value == Tag::DROPPED || tags::is_pinned(&tag.key, &tag.value));
    all
}

fn peak_bytes(figures: &LiveFigures<'_>, place: &PlaceTally) -> u64 {
    figures.peaks_since_reset.iter().find(|(other, _)| *other == place.place()).map_or(0, |(_, peak)| peak.0)
}
