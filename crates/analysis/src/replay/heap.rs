//! The one model of memory. A heap is a set of blocks, perhaps inside the blocks of a parent: the
//! driver's on one GPU, PyTorch's tensors, a paged KV cache.

use vramtrace_format::{Coverage, DeviceIndex, Framework, Place, SubAllocatorId, Summary, Tag};
use vramtrace_sites::Catalog;

#[derive(Clone, Debug, PartialEq)]
pub struct Heap {
    /// What its events are filed under in this recording.
    pub place: Place,
    pub name: HeapName,
    pub owner: Owner,
    /// The GPU that it is on, if it is known to be on just one.
    pub device: Option<DeviceIndex>,
    /// The heaps whose blocks hold its own, as far as the recording sees them.
    pub parents: Vec<Place>,
}

/// What people call a heap. It also pairs the heaps of two recordings, whose places may differ.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeapName {
    /// A framework's heap inside the driver's. It comes first wherever heaps are listed.
    Tensors(Framework, DeviceIndex),
    /// The outermost heap that the recording sees on a GPU: the driver's, or else a framework's.
    Gpu(DeviceIndex),
    PinnedHost,
    /// Other processes' memory that this one has mapped.
    Imported,
    /// The calls had no current context.
    UnknownDevice,
    /// A heap inside another, with its name if the recording has that.
    SubAllocator(Option<String>),
}

/// Who hands out a heap's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Driver,
    Framework(Framework),
    Program,
}

impl HeapName {
    /// The GPU that it stands for, or has the tensors of.
    pub fn gpu_or_tensors(&self) -> Option<DeviceIndex> {
        if let Self::Gpu(index) | Self::Tensors(_, index) = self { Some(*index) } else { None }
    }
}

impl Heap {
    pub(super) fn new(place: Place, catalog: &Catalog, coverage: &Coverage, summary: &Summary) -> Self {
        let of_driver =
            |name, device| Self { place, name, owner: Owner::Driver, device, parents: Vec::new() };
        match place {
            Place::Device(index) => of_driver(HeapName::Gpu(index), Some(index)),
            Place::PinnedHost => of_driver(HeapName::PinnedHost, None),
            Place::Imported => of_driver(HeapName::Imported, None),
            Place::Unknown | Place::Objects(_) => of_driver(HeapName::UnknownDevice, None),
            Place::SubAllocator(id) => Self::above_driver(id, catalog, coverage, summary),
        }
    }

    /// The GPU that this heap stands for in a report.
    pub fn gpu(&self) -> Option<DeviceIndex> {
        if let HeapName::Gpu(index) = self.name { Some(index) } else { None }
    }

    /// The same, or the GPU that it has the tensors of.
    pub fn gpu_or_tensors(&self) -> Option<DeviceIndex> {
        self.name.gpu_or_tensors()
    }

    pub fn has_tensors_in_slabs(&self) -> bool {
        matches!(self.name, HeapName::Tensors(..))
    }

    /// Whether its blocks are counted again in another heap of the report.
    pub fn is_nested(&self) -> bool {
        matches!(self.name, HeapName::SubAllocator(_) | HeapName::Tensors(..))
    }

    /// NVML sees what the driver takes from a card, and nothing above that.
    pub fn has_ledger(&self) -> bool {
        self.owner == Owner::Driver && self.device.is_some()
    }

    fn above_driver(id: SubAllocatorId, catalog: &Catalog, coverage: &Coverage, summary: &Summary) -> Self {
        let definition = catalog.sub_allocator(id);
        let stated = definition.map(|definition| definition.framework.zip(definition.device));
        if let Some((framework, device)) = stated.unwrap_or_else(|| Framework::with_heap(id)) {
            return Self {
                place: Place::SubAllocator(id),
                name: if coverage.sees_driver {
                    HeapName::Tensors(framework, device)
                } else {
                    HeapName::Gpu(device)
                },
                owner: Owner::Framework(framework),
                device: Some(device),
                parents: Vec::from_iter(coverage.sees_driver.then_some(Place::Device(device))),
            };
        }
        let parents =
            definition.map_or(Vec::new(), |definition| places_with_slabs(summary, &definition.name));
        let mut gpus = parents.iter().filter_map(|parent| match parent {
            Place::Device(index) => Some(*index),
            _ => None,
        });
        Self {
            place: Place::SubAllocator(id),
            name: HeapName::SubAllocator(definition.map(|definition| definition.name.clone())),
            owner: Owner::Program,
            device: gpus.next().filter(|_| gpus.next().is_none()),
            parents,
        }
    }
}

fn places_with_slabs(summary: &Summary, sub_allocator: &str) -> Vec<Place> {
    let slab = summary.tags.find(&Tag::new(Tag::SLAB, sub_allocator));
    let in_memory = summary.places.iter().filter(|place| !matches!(place.place, Place::Objects(_)));
    let with_slabs = in_memory.filter(|place| place.tags.iter().any(|figures| Some(figures.tag) == slab));
    with_slabs.map(|place| place.place).collect()
}
