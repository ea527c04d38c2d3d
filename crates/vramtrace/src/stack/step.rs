//! One step from a frame to its caller.

#![allow(unsafe_code)]

use std::ops::Range;

use super::Registers;

/// Drops the signature that aarch64's pointer authentication puts in a return address.
const CODE_ADDRESS_MASK: u64 = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { u64::MAX };

#[derive(Clone, Copy)]
pub struct Step {
    /// The caller's stack pointer is counted from the frame pointer, not the stack pointer.
    pub from_fp: bool,
    pub caller_sp_offset: u32,
    /// How far below the caller's stack pointer the return address is.
    pub return_address_depth: u32,
    /// The same for the caller's frame pointer. Zero if the frame leaves it in its register.
    pub saved_fp_depth: u32,
}

impl Step {
    #[inline]
    pub fn take(&self, registers: Registers, memory: &StackMemory) -> Option<Registers> {
        let base = if self.from_fp { registers.fp } else { registers.sp };
        let sp = base.wrapping_add(self.caller_sp_offset.into());
        let saved = |depth: u32| memory.read(sp.wrapping_sub(depth.into()));
        let fp = if self.saved_fp_depth == 0 { registers.fp } else { saved(self.saved_fp_depth)? };
        Some(Registers { ip: saved(self.return_address_depth)? & CODE_ADDRESS_MASK, sp, fp })
    }
}

/// The words that a walk depended on, as offsets from where it began.
#[derive(Default, PartialEq)]
pub struct Slots {
    /// An odd one out is there twice.
    pairs: Vec<[u32; 2]>,
    highest: u32,
    /// It also depended on the register.
    pub needs_frame_pointer: bool,
}

impl Slots {
    /// Takes `steps` from `registers` again, and notes what they read.
    pub fn of(steps: &[Step], mut registers: Registers, memory: &StackMemory) -> Option<Self> {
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
        let pairs = offsets.chunks(2).map(|pair| [pair[0], pair[pair.len() - 1]]).collect();
        Some(Self { pairs, highest: offsets.into_iter().max()?, needs_frame_pointer })
    }

    pub fn len(&self) -> usize {
        2 * self.pairs.len()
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

    /// `None` if some of them are beyond this stack.
    #[inline]
    pub fn gather(&self, slots: &Slots) -> Option<impl Iterator<Item = [u64; 2]>> {
        // SAFETY: As in `read`. No offset is above `highest`, which is checked before any is read.
        let read = |offset: u32| unsafe { ((self.start + u64::from(offset)) as *const u64).read_unaligned() };
        (u64::from(slots.highest) <= self.last_word_offset)
            .then(|| slots.pairs.iter().map(move |[first, second]| [read(*first), read(*second)]))
    }

    #[inline]
    fn read(&self, address: u64) -> Option<u64> {
        let in_bounds = address.wrapping_sub(self.start) <= self.last_word_offset;
        // SAFETY: Everything between a live frame and the top of its thread's stack is mapped.
        in_bounds.then(|| unsafe { (address as *const u64).read_unaligned() })
    }
}
