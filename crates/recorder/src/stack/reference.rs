//! The slow, portable unwinder, which the fast path has to agree with.

#![allow(unsafe_code)]

use super::registers::Registers;

pub const MAX_DEPTH: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TracedFrame {
    pub return_address: u64,
    pub sp: u64,
}

#[derive(Default)]
pub struct Trace {
    pub frames: Vec<TracedFrame>,
    pub truncated: bool,
}

/// The frames above the function that took `registers`.
pub fn trace(registers: &Registers) -> Trace {
    let mut trace = Trace::default();
    let visit = |frame: &backtrace::Frame| {
        let frame = TracedFrame { return_address: frame.ip() as u64, sp: frame.sp() as u64 };
        let is_ours = trace.frames.is_empty() && frame.sp <= registers.sp;
        if is_ours || frame.return_address == 0 {
            return is_ours;
        }
        trace.truncated = trace.frames.len() == MAX_DEPTH;
        trace.frames.extend((!trace.truncated).then_some(frame));
        !trace.truncated
    };
    // SAFETY: On Linux this is `_Unwind_Backtrace`, which is thread-safe. The synchronised form
    // would share a lock with the program's own, slow, symbolising backtraces.
    unsafe { backtrace::trace_unsynchronized(visit) };
    trace
}
