//! One step of unwinding, from a frame to its caller, and the stack memory that it reads.

#![allow(unsafe_code)]

use std::ops::Range;

use super::registers::Registers;

/// Drops the signature that aarch64's pointer authentication puts in a return address.
const CODE_ADDRESS_MASK: u64 = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { u64::MAX };

const SMALLEST_PAGE_BYTES: u64 = 4096;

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
    pub fn take(&self, registers: Registers, memory: &StackMemory) -> Option<Registers> {
        let base = if self.from_fp { registers.fp } else { registers.sp };
        let sp = base.wrapping_add(self.caller_sp_offset.into());
        let saved = |depth: u32| memory.read(sp.wrapping_sub(depth.into()));
        let fp = if self.saved_fp_depth == 0 { registers.fp } else { saved(self.saved_fp_depth)? };
        Some(Registers { ip: saved(self.return_address_depth)? & CODE_ADDRESS_MASK, sp, fp })
    }
}

/// The words that a walk depended on, in its order, as offsets from where it began.
#[derive(PartialEq)]
pub struct Slots {
    /// If a page has an odd number of words, its last word is listed twice.
    pairs: Vec<[u32; 2]>,
    /// The index of each pair that begins a new page, counting from the stack pointer's page.
    page_turns: Vec<u32>,
    highest: u32,
    /// The walk also depended on the frame pointer register.
    pub needs_frame_pointer: bool,
}

impl Slots {
    /// Takes `steps` from `registers` again, and notes what they read.
    pub fn of(steps: &[UnwindStep], mut registers: Registers, memory: &StackMemory) -> Option<Self> {
        let (mut offsets, mut needs_frame_pointer) = (Vec::with_capacity(steps.len()), false);
        // Most code keeps data in the frame pointer, so a saved one counts only if a step uses it.
        let mut frame_pointer_slot = None;
        for step in steps {
            if step.from_fp {
                needs_frame_pointer |= frame_pointer_slot.is_none();
                offsets.extend(frame_pointer_slot);
            }
            registers = step.take(registers, memory)?;
            let offset = |depth: u32| {
                u32::try_from(registers.sp.wrapping_sub(depth.into()).wrapping_sub(memory.start)).ok()
            };
            offsets.push(offset(step.return_address_depth)?);
            if step.saved_fp_depth > 0 {
                frame_pointer_slot = Some(offset(step.saved_fp_depth)?);
            }
        }
        let address = |offset: &u32| memory.start + u64::from(*offset);
        if offsets.iter().any(|offset| address(offset) % 8 != 0) {
            return None;
        }
        let page = |offset: &u32| address(offset) / SMALLEST_PAGE_BYTES;
        let (mut pairs, mut page_turns) = (Vec::new(), Vec::new());
        for on_page in offsets.chunk_by(|first, second| page(first) == page(second)) {
            if !pairs.is_empty() || page(&on_page[0]) != page(&0) {
                page_turns.push(pairs.len() as u32);
            }
            pairs.extend(on_page.chunks(2).map(|pair| [pair[0], pair[pair.len() - 1]]));
        }
        Some(Self { pairs, page_turns, highest: offsets.into_iter().max()?, needs_frame_pointer })
    }

    pub fn size_bytes(&self) -> usize {
        8 * self.pairs.capacity() + 4 * self.page_turns.capacity()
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

    /// The NH hash of the words: with random keys, two lists agree with a chance of 2⁻⁶⁴.
    ///
    /// The slots may be another stack's, and a frame may hold a guard page. So before each new page,
    /// `is_known` is asked whether a stack with these slots began with the words hashed so far.
    #[inline]
    pub fn hash(
        &self,
        slots: &Slots,
        frame_pointer: u64,
        keys: &[[u64; 2]],
        mut is_known: impl FnMut(u128) -> bool,
    ) -> Option<u128> {
        let (first_keys, keys) = keys.split_first()?;
        if u64::from(slots.highest) > self.last_word_offset || slots.pairs.len() > keys.len() {
            return None;
        }
        // SAFETY: Each is aligned and within the stack. It is on the stack pointer's page, or on that
        // of the word which the frames before it lead to, and so which the program itself has written.
        let read = |offset: u32| unsafe { ((self.start + u64::from(offset)) as *const u64).read() };
        let product = |words: [u64; 2], keys: &[u64; 2]| {
            u128::from(words[0].wrapping_add(keys[0])) * u128::from(words[1].wrapping_add(keys[1]))
        };
        let add = |sum, page: Range<usize>| {
            let keyed = slots.pairs[page.clone()].iter().zip(&keys[page]);
            keyed
                .map(|(pair, keys)| product([read(pair[0]), read(pair[1])], keys))
                .fold(sum, u128::wrapping_add)
        };
        let mut sum = product([if slots.needs_frame_pointer { frame_pointer } else { 0 }, 0], first_keys);
        let mut start = 0;
        for turn in slots.page_turns.iter().map(|turn| *turn as usize) {
            (sum, start) = (add(sum, start..turn), turn);
            if !is_known(sum) {
                return None;
            }
        }
        Some(add(sum, start..slots.pairs.len()))
    }

    #[inline]
    fn read(&self, address: u64) -> Option<u64> {
        let in_bounds = address.wrapping_sub(self.start) <= self.last_word_offset;
        // SAFETY: It is within the thread's stack, where a verified step says that a live frame saved it.
        in_bounds.then(|| unsafe { (address as *const u64).read_unaligned() })
    }
}
