//! Decides whether a stopped thread can call `pthread_create`, which takes libc's locks and calls `malloc`.
//!
//! It can if it holds none of those, and its whole stack has to prove that: it has no frame of the dynamic
//! loader, of an allocator or of a signal's handler, and libc is only at its start or in a plain wait or call at its end.

use std::ffi::c_long;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Unwinder};

use crate::image::Image;
use crate::process::Mapping;
use crate::system_calls::{FRAGILE_WAITS, LONG_WAITS, PLAIN_CALLS, SHORT_WAITS};
use crate::target::Target;
use crate::tracee::{ShortCount, Tracee};

const MAX_FRAMES: usize = 2000;
/// `pthread_create` and the allocator run below what the thread has in use.
const STACK_ROOM_BYTES: u64 = 32 << 10;
/// What a signal's handler returns to: `mov $15, %rax; syscall`.
const SIGNAL_RETURN: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
/// `_start` calls into libc within this many bytes.
const START_BYTES: u64 = 64;
/// `start_thread` and `clone`, or the two halves of `__libc_start_main`. Any more are of an exit.
const OUTERMOST_LIBC_FRAMES: usize = 2;

pub enum Verdict {
    Safe,
    /// To follow "the thread".
    Unsafe(&'static str),
    /// The same, of a thread that was waiting there. It will be no safer for as long as it waits.
    UnsafeWait(&'static str),
    /// The stop may have cut a transfer short, and the next could too.
    InTransfer(ShortCount),
    /// The stack has code at this address that has to be learned first. That takes too long to keep the thread waiting.
    Unknown(u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Code {
    Libc,
    Loader,
    Allocator,
    /// The program, with an allocator of its own that cannot be told from the rest.
    ProgramWithAllocator,
    Other,
    Unreadable,
}

#[derive(Default)]
pub struct Judge {
    known: Vec<(Image, Code)>,
    unwinder: UnwinderX86_64<Vec<u8>>,
}

impl Judge {
    /// False if there is no binary at `address`.
    pub fn learn(&mut self, target: &Target, address: u64) -> bool {
        let Some(image) = target.image_at(address) else { return false };
        let has_malloc = image.exports(&target.memory).map(|exports| exports.find("malloc").is_some());
        let code = match (
            image.unwind_tables(&target.memory).map(|tables| self.unwinder.add_module(tables)),
            has_malloc,
        ) {
            _ if image.mapping.is_loader() => Code::Loader,
            (None, _) | (_, None) => Code::Unreadable,
            _ if image.mapping.is_libc() => Code::Libc,
            (_, Some(true)) if image.has_code_at(target.entry_point) => Code::ProgramWithAllocator,
            (_, Some(true)) => Code::Allocator,
            (_, Some(false)) => Code::Other,
        };
        self.known.push((image, code));
        true
    }

    pub fn judge(&self, target: &Target, tracee: &Tracee) -> Verdict {
        let stack = tracee.registers.rsp;
        let has_room = |mapping: &Mapping| {
            // The kernel grows the first thread's stack as needed.
            mapping.is_writable
                && mapping.range.contains(&stack)
                && (mapping.path == "[stack]" || stack - mapping.range.start >= STACK_ROOM_BYTES)
        };
        if let Some(count) = tracee.short_count() {
            return Verdict::InTransfer(count);
        } else if !target.mappings.iter().any(has_room) {
            return Verdict::Unsafe("had too little stack left");
        } else if tracee.sequence_marker().is_some_and(|marker| target.memory.word(marker) != Some(0)) {
            return Verdict::Unsafe("was in a restartable sequence");
        }
        self.frames(target, tracee)
            .and_then(|frames| Self::check(&frames, tracee).map_err(Verdict::Unsafe))
            .err()
            .unwrap_or(Verdict::Safe)
    }

    /// From the innermost to the last of libc's.
    fn frames(&self, target: &Target, tracee: &Tracee) -> Result<Vec<Code>, Verdict> {
        let libc::user_regs_struct { rip, rsp, rbp, .. } = tracee.registers;
        let (mut registers, mut cache) = (UnwindRegsX86_64::new(rip, rsp, rbp), CacheX86_64::new());
        let (mut frames, mut next) = (Vec::new(), Some(FrameAddress::from_instruction_pointer(rip)));
        while let Some(frame) = next {
            let (address, inside) = (frame.address(), frame.address_for_lookup());
            if frames.last() == Some(&Code::Libc)
                && (target.entry_point..target.entry_point + START_BYTES).contains(&inside)
            {
                break;
            }
            let &(_, code) = self
                .known
                .iter()
                .find(|(image, _)| image.has_code_at(inside))
                .ok_or(Verdict::Unknown(inside))?;
            if target
                .memory
                .bytes(address..address + SIGNAL_RETURN.len() as u64)
                .is_some_and(|bytes| bytes == SIGNAL_RETURN)
            {
                return Err(Verdict::Unsafe("was in a signal's handler"));
            }
            match code {
                Code::Loader => return Err(Verdict::Unsafe("was in the dynamic loader")),
                Code::Allocator => return Err(Verdict::Unsafe("was in the memory allocator")),
                _ => frames.push(code),
            }
            let read = &mut |address| target.memory.word(address).ok_or(());
            let caller = self.unwinder.unwind_frame(frame, &mut registers, &mut cache, read).ok();
            let caller = caller.filter(|_| code != Code::Unreadable && frames.len() < MAX_FRAMES);
            next = caller.ok_or(Verdict::Unsafe(UNREADABLE))?.and_then(FrameAddress::from_return_address);
        }
        Ok(frames)
    }

    fn check(frames: &[Code], tracee: &Tracee) -> Result<(), &'static str> {
        let is_libc = |code: &&Code| **code == Code::Libc;
        let (inner, outer) =
            (frames.iter().take_while(is_libc).count(), frames.iter().rev().take_while(is_libc).count());
        let is_in = |calls: &[c_long]| tracee.waiting_in().is_some_and(|call| calls.contains(&call));
        let waits_long = is_in(&LONG_WAITS) || is_in(&FRAGILE_WAITS);
        // libc's own locks use another operation than condition variables, semaphores and joins do.
        let is_at_a_lock = is_in(&[libc::SYS_futex])
            && tracee.registers.rsi as i32 & libc::FUTEX_CMD_MASK != libc::FUTEX_WAIT_BITSET;
        let is_in_a_wrapper = inner == 1 && PLAIN_CALLS.contains(&(tracee.registers.orig_rax as c_long));
        if outer == 0 {
            Err(UNREADABLE)
        } else if inner == frames.len()
            || outer > OUTERMOST_LIBC_FRAMES
            || frames[inner..frames.len() - outer].contains(&Code::Libc)
        {
            Err("was in a function that libc had called")
        } else if !waits_long && frames.contains(&Code::ProgramWithAllocator) {
            Err("may have been in the program's own memory allocator")
        } else if inner > 0 && !waits_long && !is_in_a_wrapper && (!is_in(&SHORT_WAITS) || is_at_a_lock) {
            Err("was in libc, which may hold a lock there")
        } else {
            Ok(())
        }
    }
}

pub const UNREADABLE: &str = "had a stack that cannot be followed to its start";
