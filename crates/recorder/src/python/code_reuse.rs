//! Says when a code object that was on a recorded stack has been freed.
//!
//! Stacks are remembered by the addresses of their code objects, and generated code nearly always gets the
//! address of the code before it. Comparing contents at every call would cost more than all the rest of
//! the hook, so the type's destructor is wrapped instead.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// `tp_dealloc` in a type object, in every version.
const DESTRUCTOR: usize = 48;

static GENERATION: AtomicU64 = AtomicU64::new(0);
/// One bit for each hash of an address that a cache may know.
static WATCHED: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];
static REAL_DESTRUCTOR: AtomicUsize = AtomicUsize::new(0);

/// While this stays the same, every watched address holds the code object that it held.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(SeqCst)
}

/// Read the generation before calling this.
pub fn watch(code: usize) {
    let (word, bit) = bit_of(code);
    word.fetch_or(bit, SeqCst);
}

/// # Safety
///
/// `code_type` must be `PyCode_Type`, and this must be called only once.
pub unsafe fn install(code_type: usize) {
    // SAFETY: A static type object is writable, and the slot is aligned.
    let slot = unsafe { AtomicUsize::from_ptr((code_type + DESTRUCTOR) as *mut usize) };
    REAL_DESTRUCTOR.store(slot.load(SeqCst), SeqCst);
    slot.store(destroy as *const () as usize, SeqCst);
}

/// Python may end a daemon thread from inside a destructor, by unwinding its stack.
unsafe extern "C-unwind" fn destroy(code: usize) {
    let (word, bit) = bit_of(code);
    if word.fetch_and(!bit, SeqCst) & bit != 0 {
        GENERATION.fetch_add(1, SeqCst);
    }
    // SAFETY: This is the function that was in the slot.
    unsafe {
        std::mem::transmute::<usize, unsafe extern "C-unwind" fn(usize)>(REAL_DESTRUCTOR.load(SeqCst))(code)
    }
}

fn bit_of(code: usize) -> (&'static AtomicU64, u64) {
    let hash = (code as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
    (&WATCHED[(hash / 64) as usize], 1 << (hash % 64))
}
