//! One step of unwinding, from a frame to its caller, and the stack memory that it reads.

#![allow(unsafe_code)]

use std::ops::Range;

use super::registers::Registers;

/// Drops the signature that aarch64's pointer authentication puts in a return address.
const CODE_ADDRESS_MASK: u64 = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { u64::MAX };

#[derive(Clone, Copy)]
pub struct UnwindStep {
    /// The caller's stack pointer is counted from the frame pointer, not the stack pointer.
    pub from_fp: bool,
    pub caller_sp_offset: u32,
    /// How far below the caller's stack pointer the return address is.
    pub return_address_depth: u32,
    /// The same for the caller's frame pointer. Zero if the frame leaves it in its register.
    pub saved_fp_depth: u32,
}

impl UnwindStep {
    #[inline]
    pub fn caller_sp(&self, registers: Registers) -> u64 {
        if self.from_fp { registers.fp } else { registers.sp }.wrapping_add(self.caller_sp_offset.into())
    }

    #[inline]
    pub fn take(&self, registers: Registers, memory: &StackMemory) -> Option<Registers> {
        let sp = self.caller_sp(registers);
        let saved = |depth: u32| memory.read(sp.wrapping_sub(depth.into()));
        let fp = if self.saved_fp_depth == 0 { registers.fp } else { saved(self.saved_fp_depth)? };
        Some(Registers { ip: saved(self.return_address_depth)? & CODE_ADDRESS_MASK, sp, fp })
    }
}

/// A word that a stack must hold, at an offset from some base.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Check {
    offset: u32,
    /// All ones if `value` counts from the base too, and else zero.
    base_mask: i32,
    value: u64,
}

impl Check {
    pub fn return_address(offset: u32, address: u64) -> Self {
        Self { offset, base_mask: 0, value: address }
    }

    pub fn pointer(offset: u32, to_offset: u32) -> Self {
        Self { offset, base_mask: -1, value: to_offset.into() }
    }

    pub fn is_of_return_address(&self) -> bool {
        self.base_mask == 0
    }

    pub fn offset(&self) -> u32 {
        self.offset
    }
}

/// A stretch of the stack that is known to be within its bounds.
pub struct Words {
    base: u64,
}

impl Words {
    /// # Safety
    ///
    /// As for [`Self::read`].
    #[inline]
    pub unsafe fn holds(&self, check: &Check) -> bool {
        let expected = check.value.wrapping_add(self.base & i64::from(check.base_mask) as u64);
        // SAFETY: Passed on from the caller.
        unsafe { self.return_address(check.offset) == expected }
    }

    /// The same in fewer instructions, for a check of a return address.
    ///
    /// # Safety
    ///
    /// As for [`Self::read`].
    #[inline]
    pub unsafe fn holds_return_address(&self, check: &Check) -> bool {
        // SAFETY: Passed on from the caller.
        unsafe { self.return_address(check.offset) == check.value }
    }

    /// # Safety
    ///
    /// As for [`Self::read`].
    #[inline]
    pub unsafe fn return_address(&self, offset: u32) -> u64 {
        // SAFETY: Passed on from the caller.
        unsafe { self.read(offset) & CODE_ADDRESS_MASK }
    }

    /// # Safety
    ///
    /// `offset` must be at most the one that the stretch was made for. A frame may hold a guard page, so the
    /// frames below must have led to this word too.
    #[inline]
    pub unsafe fn read(&self, offset: u32) -> u64 {
        // SAFETY: Passed on from the caller.
        unsafe { ((self.base + u64::from(offset)) as *const u64).read_unaligned() }
    }
}

/// The part of the calling thread's stack that is in use.
pub struct StackMemory {
    start: u64,
    last_word_offset: u64,
}

impl StackMemory {
    /// `None` on a coroutine's or a signal handler's stack, whose extent is not known.
    #[inline]
    pub fn above(registers: &Registers, bounds: &Range<u64>) -> Option<Self> {
        let last_word_offset = bounds.end.checked_sub(registers.sp)?.checked_sub(8)?;
        bounds.contains(&registers.sp).then_some(Self { start: registers.sp, last_word_offset })
    }

    /// From `base` up to the word at `highest_offset`.
    #[inline]
    pub fn words(&self, base: u64, highest_offset: u32) -> Option<Words> {
        let highest = base.wrapping_sub(self.start).checked_add(highest_offset.into())?;
        (highest <= self.last_word_offset).then_some(Words { base })
    }

    #[inline]
    fn read(&self, address: u64) -> Option<u64> {
        let in_bounds = address.wrapping_sub(self.start) <= self.last_word_offset;
        // SAFETY: It is within the thread's stack, where a verified step says that a live frame saved it.
        in_bounds.then(|| unsafe { (address as *const u64).read_unaligned() })
    }
}
