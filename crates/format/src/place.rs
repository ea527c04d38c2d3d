//! Where a block is.

use serde::{Deserialize, Serialize};

use crate::{DeviceIndex, SubAllocatorId};

/// Where memory lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub enum Place {
    Device(DeviceIndex),
    PinnedHost,
    /// Memory that another process owns and this one has mapped.
    Imported,
    /// Driver objects, whose cost is hidden. Each is a block of size one.
    Objects(ObjectKind),
    /// Parts of slabs, which are themselves counted on their device.
    SubAllocator(SubAllocatorId),
    /// The call had no current context, or named a block that was never seen.
    #[default]
    Unknown,
}

impl Place {
    const FIRST_OBJECT_CODE: u64 = 3;
    const FIRST_DEVICE_CODE: u64 = 16;
    const FIRST_SUB_ALLOCATOR_CODE: u64 = 1 << 15;
}

impl From<Place> for u64 {
    fn from(place: Place) -> Self {
        match place {
            Place::Unknown => 0,
            Place::PinnedHost => 1,
            Place::Imported => 2,
            Place::Objects(kind) => Place::FIRST_OBJECT_CODE + kind as u64,
            Place::Device(index) => Place::FIRST_DEVICE_CODE + u64::from(index.0),
            Place::SubAllocator(id) => Place::FIRST_SUB_ALLOCATOR_CODE + u64::from(id.0),
        }
    }
}

impl From<u64> for Place {
    #[inline]
    fn from(code: u64) -> Self {
        match code {
            Self::FIRST_SUB_ALLOCATOR_CODE.. => u8::try_from(code - Self::FIRST_SUB_ALLOCATOR_CODE)
                .map_or(Self::Unknown, |id| Self::SubAllocator(SubAllocatorId(id))),
            Self::FIRST_DEVICE_CODE.. => Self::Device(DeviceIndex((code - Self::FIRST_DEVICE_CODE) as u32)),
            1 => Self::PinnedHost,
            2 => Self::Imported,
            _ => ObjectKind::ALL
                .into_iter()
                .map(Self::Objects)
                .find(|place| u64::from(*place) == code)
                .unwrap_or_default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ObjectKind {
    Context,
    GraphExecutable,
    Stream,
    Module,
    Event,
    GreenContext,
    /// A virtual memory handle that has been unmapped, and not released.
    UnmappedHandle,
    /// One that the program created. A device's default pool is not counted.
    MemoryPool,
    /// No event has this kind. It stands for imported blocks where they can only be counted.
    Import,
}

impl ObjectKind {
    /// Those that events have.
    pub const ALL: [Self; 8] = [
        Self::Context,
        Self::GraphExecutable,
        Self::Stream,
        Self::Module,
        Self::Event,
        Self::GreenContext,
        Self::UnmappedHandle,
        Self::MemoryPool,
    ];
    /// Those that a reading counts.
    pub const IN_READINGS: [Self; 4] = [Self::Context, Self::GraphExecutable, Self::Stream, Self::Module];
}
