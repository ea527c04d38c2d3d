//! What the program asks the recorder.

use std::path::Path;

use vramtrace_format::{Holding, Place, PlaceSummary, Source, StackSummary, StepId, Tag, TagId};
use vramtrace_tally::{PlaceTally, Tally};

use crate::measure::{Measured, Reach};
use crate::scope::table;
use crate::session::{Observer, Session, lifecycle};
use crate::{
    DeviceStats, SnapshotError, Stats, SubAllocatorStats, TagStats, Unavailable, driver, recording,
    sub_allocator,
};

fn session() -> Result<&'static Session, Unavailable> {
    if recording::is_on() { lifecycle::session().ok_or(Unavailable::Stopped) } else { Err(Unavailable::Off) }
}

/// The session, if it has seen every call.
fn exact_session() -> Result<&'static Session, Unavailable> {
    match session()? {
        session if session.started_late() => Err(Unavailable::StartedLate),
        _ if driver::unhooked_functions().next().is_some() => Err(Unavailable::MissesCalls),
        session => Ok(session),
    }
}

/// Words to put beside a figure in a message.
pub fn origin() -> &'static str {
    if driver::source() == Source::Simulator { " on the simulator" } else { "" }
}

pub fn stats() -> Result<Stats, Unavailable> {
    let session = exact_session()?;
    session.sampling.demand();
    session.query(|observer, tally| {
        let of_device = |place| device_stats(session, observer, tally, place);
        let of_sub_allocator = |place| sub_allocator_stats(observer, tally, place);
        Stats {
            is_simulated: driver::source() == Source::Simulator,
            devices: tally.places().iter().filter_map(of_device).collect(),
            sub_allocators: tally.places().iter().filter_map(of_sub_allocator).collect(),
            pinned_host_bytes: tally.find_place(Place::PinnedHost).map_or(0, |place| place.live().bytes.0),
        }
    })
}

fn device_stats(
    session: &Session,
    observer: &Observer,
    tally: &Tally,
    place: &PlaceTally,
) -> Option<DeviceStats> {
    let Place::Device(index) = place.place() else { return None };
    let description =
        session.watch.devices().find(|device| device.index == index).map(|device| &device.description);
    let card = place.latest_sample().and_then(|sample| sample.card);
    Some(DeviceStats {
        index: index.0,
        uuid: description.and_then(|device| device.uuid.clone()),
        name: description.and_then(|device| device.name.clone()),
        allocated_bytes: place.live().bytes.0,
        blocks: place.live().count,
        peak_bytes: observer.peak_since_reset(place.place()).0,
        reserved_bytes: place.reserved().map(|bytes| bytes.0),
        free_bytes: card.map(|card| (card.total - card.used - card.reserved).0),
        total_bytes: description.and_then(|device| device.capacity).map(|bytes| bytes.0),
        allocations: place.allocated().count,
        frees: place.freed().count,
        failed_allocations: place.failed_allocations(),
        tags: tag_stats(tally, place),
    })
}

fn sub_allocator_stats(observer: &Observer, tally: &Tally, place: &PlaceTally) -> Option<SubAllocatorStats> {
    let Place::SubAllocator(id) = place.place() else { return None };
    let name = sub_allocator::name_of(id)?;
    let slab_tag = tally.tags().find(&Tag::new(Tag::SLAB, &name));
    let in_memory =
        tally.places().iter().filter(|place| matches!(place.place(), Place::Device(_) | Place::PinnedHost));
    let slabs = in_memory.filter_map(|place| Some(place.tag(slab_tag?)?.live.bytes.0));
    Some(SubAllocatorStats {
        allocated_bytes: place.live().bytes.0,
        blocks: place.live().count,
        peak_bytes: observer.peak_since_reset(place.place()).0,
        slab_bytes: slabs.reduce(u64::saturating_add),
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
    // A value that some blocks have lost would count too little.
    let lossy: Vec<_> =
        all.iter().filter(|tag| tag.value == Tag::DROPPED).map(|tag| tag.key.clone()).collect();
    let is_lossy = |tag: &TagStats| lossy.iter().any(|key| *key == tag.key || key == Tag::DROPPED);
    all.retain(|tag| !is_lossy(tag) || tag.value == Tag::DROPPED || table::is_pinned(&tag.key, &tag.value));
    all
}

pub fn reset_peak() {
    // Whoever reads the peak next hears why there is none.
    let _ = session().and_then(|session| session.query(|observer, tally| observer.reset_peaks(tally)));
}

/// Who holds a tag's blocks on a device. `None` if `fits` accepts their bytes.
#[cfg(feature = "cudarc")]
pub fn holders_unless(
    device: vramtrace_format::DeviceIndex,
    tag: &Tag,
    fits: impl FnOnce(vramtrace_format::Bytes) -> bool,
) -> Result<Option<Vec<crate::Holder>>, Unavailable> {
    let (session, place) = (exact_session()?, Place::Device(device));
    let parts = session.query(|_, tally| {
        let (tags, id) = (tally.tags(), tally.tags().find(tag));
        let held = id.and_then(|id| tally.find_place(place)?.tag(id)).map(|figures| figures.live.bytes);
        if fits(held.unwrap_or_default()) {
            return None;
        }
        let mut parts = foldhash::HashMap::<_, Holding>::default();
        for block in tally.blocks().filter(|block| block.place == place) {
            if tags.members(block.tags).zip(id).is_some_and(|(members, id)| members.contains(&id)) {
                *parts.entry((block.stack, block.tags)).or_default() += Holding::block(block.size);
            }
        }
        let name = |set| tags.of(set).find(|tag| tag.key == Tag::NAME).map(|tag| tag.value.clone());
        Some(parts.into_iter().map(|((stack, set), holding)| (stack, name(set), holding)).collect::<Vec<_>>())
    })?;
    Ok(parts.map(|parts| super::lines::by_callers(session, parts)))
}

pub fn snapshot(path: &Path) -> Result<(), SnapshotError> {
    let session = session()?;
    let written = session
        .contents("snapshot")
        .and_then(|contents| vramtrace_store::write::write_requested_snapshot(contents, path));
    session.name_snapshot(
        &written.map_err(|cause| SnapshotError::CannotWrite { path: path.to_owned(), cause })?,
    );
    Ok(())
}

/// A measurement under way.
pub struct Probe {
    session: &'static Session,
    step: StepId,
}

impl Probe {
    pub fn begin(step: StepId, reach: Reach) -> Result<Self, Unavailable> {
        let session = exact_session()?;
        session.query(|observer, _| {
            observer.add_probe(step, (reach == Reach::Scope).then(crate::os::thread_id))
        })?;
        Ok(Self { session, step })
    }

    pub fn finish(self) -> Result<Measured, Unavailable> {
        exact_session()?;
        let tally =
            self.session.query(|observer, _| observer.take_probe(self.step))?.ok_or(Unavailable::Stopped)?;
        let (on_devices, in_slabs): (Vec<_>, Vec<_>) =
            tally.summary().places.into_iter().partition(|place| matches!(place.place, Place::Device(_)));
        let holders = |places: &[PlaceSummary], pick: fn(&StackSummary) -> Holding| {
            let stacks = places.iter().flat_map(|place| &place.stacks);
            stacks.map(|stack| (stack.stack, pick(stack))).filter(|(_, holding)| holding.count > 0).collect()
        };
        let measured = Measured {
            at_peak: holders(&on_devices, |stack| stack.at_peak),
            left: holders(&on_devices, |stack| stack.live),
            left_in_slabs: holders(&in_slabs, |stack| stack.live),
        };
        std::mem::forget(self);
        Ok(measured)
    }
}

/// For a closure that panics.
impl Drop for Probe {
    fn drop(&mut self) {
        let _ = self.session.query(|observer, _| observer.take_probe(self.step));
    }
}
