//! Memory straight from the kernel.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// Linux maps nothing above this, unless it is asked to.
pub const ADDRESS_BITS: u32 = 48;

/// The address of fresh zeros, which take no real memory until they are touched.
pub fn map(bytes: usize) -> Option<usize> {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: The kernel picks addresses that are not in use.
    let address = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0) };
    (address != libc::MAP_FAILED).then_some(address as usize)
}

/// # Safety
///
/// The pages must be the caller's, and no longer in use.
pub unsafe fn unmap(pages: Range<usize>) {
    // SAFETY: Passed on from the caller. An empty range is refused.
    unsafe { libc::munmap(pages.start as _, pages.len()) };
}

/// # Safety
///
/// The pages must be the caller's. Unless this fails, only the returned address may be used afterwards.
pub unsafe fn resize(pages: Range<usize>, bytes: usize) -> Option<usize> {
    // SAFETY: Passed on from the caller.
    let address = unsafe { libc::mremap(pages.start as _, pages.len(), bytes, libc::MREMAP_MAYMOVE) };
    (address != libc::MAP_FAILED).then_some(address as usize)
}

/// Unused memory, which any thread can take pieces of. Its start and length share one word, as multiples
/// of `UNIT`.
pub struct Stock<const UNIT: usize>(AtomicU64);

impl<const UNIT: usize> Stock<UNIT> {
    const LENGTH_BITS: u32 = u64::BITS - ADDRESS_BITS + UNIT.ilog2();

    pub const fn empty() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn len(&self) -> usize {
        Self::unpack(self.0.load(Acquire)).len()
    }

    pub fn take(&self, bytes: usize) -> Option<usize> {
        let units = bytes.div_ceil(UNIT);
        let shorten = |word| (Self::unpack(word).len() / UNIT >= units).then(|| word - units as u64);
        let before = self.0.fetch_update(AcqRel, Acquire, shorten).ok()?;
        Some(Self::unpack(before).end - units * UNIT)
    }

    /// Returns what was left. Of `memory`, only whole units are used.
    pub fn replace(&self, memory: Range<usize>) -> Range<usize> {
        let start = memory.start.div_ceil(UNIT);
        let units = (memory.end / UNIT).saturating_sub(start).min((1 << Self::LENGTH_BITS) - 1);
        Self::unpack(self.0.swap((start << Self::LENGTH_BITS | units) as u64, AcqRel))
    }

    fn unpack(word: u64) -> Range<usize> {
        let start = (word >> Self::LENGTH_BITS) as usize * UNIT;
        start..start + word as usize % (1 << Self::LENGTH_BITS) * UNIT
    }
}
