//! libc's heap.

/// Gives free heap pages back to the system.
pub fn trim_heaps() {
    // SAFETY: Has no precondition, and moves no live block.
    unsafe { libc::malloc_trim(0) };
}
