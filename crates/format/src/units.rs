//! Quantities and identifiers that must not be confused with each other.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use serde::{Deserialize, Serialize};

macro_rules! newtypes {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);
    )*};
}

newtypes! {
    /// An amount of memory.
    Bytes(u64);
    /// A time since the recording began, or a duration.
    Nanos(u64);
    /// A device or pinned host pointer.
    Address(u64);
    /// How many events came before, over the whole run.
    EventIndex(u64);
    /// A CUDA device ordinal, as the recorded process saw it.
    DeviceIndex(u32);
    /// The operating system's thread ID.
    ThreadId(u32);
    /// Names a [`Stack`](crate::Stack).
    StackId(u32);
    /// Names a [`Module`](crate::Module).
    ModuleId(u32);
    /// A [`Tag`](crate::Tag)'s position in a summary's list of them.
    TagId(u32);
    /// Names the tags that were in force together.
    TagSetId(u32);
    /// Names one request, batch or other step, for as long as it is open.
    StepId(u32);
    /// Names a [`SubAllocator`](crate::SubAllocator).
    SubAllocatorId(u8);
}

impl TagSetId {
    pub const NONE: Self = Self(0);
}

impl StepId {
    pub const NONE: Self = Self(0);
}

impl StackId {
    /// No stack could be taken.
    pub const UNKNOWN: Self = Self(0);
}

impl ModuleId {
    /// Code outside every module, such as a JIT compiler's output.
    pub const UNKNOWN: Self = Self(0);
}

impl Nanos {
    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

// The values come from files, so arithmetic saturates instead of panicking.
macro_rules! saturating_arithmetic {
    ($($name:ident),*) => {$(
        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }
        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }
        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }
        impl SubAssign for $name {
            fn sub_assign(&mut self, other: Self) {
                *self = *self - other;
            }
        }
        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
                values.fold(Self(0), Add::add)
            }
        }
    )*};
}

saturating_arithmetic!(Bytes, Nanos, EventIndex);
