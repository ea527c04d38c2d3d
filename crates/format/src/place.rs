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

    const fn from_code(code: u64) -> Self {
        const LAST_OBJECT_CODE: u64 = Place::FIRST_OBJECT_CODE + ObjectKind::ALL.len() as u64 - 1;
        const LAST_SUB_ALLOCATOR_CODE: u64 = Place::FIRST_SUB_ALLOCATOR_CODE + u8::MAX as u64;
        match code {
            1 => Self::PinnedHost,
            2 => Self::Imported,
            Self::FIRST_OBJECT_CODE..=LAST_OBJECT_CODE => {
                Self::Objects(ObjectKind::ALL[(code - Self::FIRST_OBJECT_CODE) as usize])
            }
            Self::FIRST_DEVICE_CODE..Self::FIRST_SUB_ALLOCATOR_CODE => {
                Self::Device(DeviceIndex((code - Self::FIRST_DEVICE_CODE) as u32))
            }
            Self::FIRST_SUB_ALLOCATOR_CODE..=LAST_SUB_ALLOCATOR_CODE => {
                Self::SubAllocator(SubAllocatorId((code - Self::FIRST_SUB_ALLOCATOR_CODE) as u8))
            }
            _ => Self::Unknown,
        }
    }
}

impl From<Place> for u64 {
    #[inline]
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
    #[inline(always)]
    fn from(code: u64) -> Self {
        // Indexing takes no branch, where a call's place is hard to predict.
        const FIRST_PLACES: [Place; 32] = {
            let (mut places, mut code) = ([Place::Unknown; _], 0);
            while code < places.len() {
                places[code] = Place::from_code(code as u64);
                code += 1;
            }
            places
        };
        if code < FIRST_PLACES.len() as u64 { FIRST_PLACES[code as usize] } else { Self::from_code(code) }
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
    /// Those that events have, in the order of their codes.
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
