//! Keeps all of this library's allocations out of the program's `malloc`.
//!
//! zstd is C, so the linker sends its `malloc` and the like here. Otherwise each thread that
//! compresses would also get an arena from glibc, which takes 64 MiB of address space.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use vramtrace_recorder::launch::OwnHeap;

#[global_allocator]
static HEAP: OwnHeap = OwnHeap;

/// Comes before each block and holds its layout. It is as long as `malloc`'s alignment.
const HEADER_BYTES: usize = 16;

/// zstd holds a few blocks at a time. They are listed because `free` also gets blocks that libc has made,
/// such as the result of `realpath`.
static BLOCKS: [AtomicPtr<c_void>; 64] = [const { AtomicPtr::new(null_mut()) }; _];

unsafe extern "C" {
    safe fn __real_calloc(count: usize, size: usize) -> *mut c_void;
    fn __real_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __real_free(block: *mut c_void);
}

// The program may have wrappers of the same names.
std::arch::global_asm!(".hidden __wrap_malloc, __wrap_calloc, __wrap_realloc, __wrap_free");

#[unsafe(no_mangle)]
extern "C" fn __wrap_malloc(size: usize) -> *mut c_void {
    __wrap_calloc(1, size)
}

#[unsafe(no_mangle)]
extern "C" fn __wrap_calloc(count: usize, size: usize) -> *mut c_void {
    let whole = count.saturating_mul(size).saturating_add(HEADER_BYTES);
    let Ok(layout) = Layout::from_size_align(whole, HEADER_BYTES) else { return null_mut() };
    // SAFETY: The layout is not empty, and has room for the header.
    unsafe {
        let header = HEAP.alloc_zeroed(layout);
        if !header.is_null() {
            header.cast::<Layout>().write(layout);
            let block = header.add(HEADER_BYTES).cast();
            if replace_in_list(null_mut(), block) {
                return block;
            }
            HEAP.dealloc(header, layout);
        }
    }
    __real_calloc(count, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: A block in the list has its layout before it. Any other is libc's.
    unsafe {
        if block.is_null() || !replace_in_list(block, block) {
            return __real_realloc(block, size);
        }
        let moved = __wrap_malloc(size);
        if !moved.is_null() {
            let old = block.byte_sub(HEADER_BYTES).cast::<Layout>().read();
            moved.copy_from_nonoverlapping(block, size.min(old.size() - HEADER_BYTES));
            __wrap_free(block);
        }
        moved
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_free(block: *mut c_void) {
    // SAFETY: A block in the list has its layout before it. Any other is libc's.
    unsafe {
        if block.is_null() {
        } else if replace_in_list(block, null_mut()) {
            let header = block.cast::<u8>().sub(HEADER_BYTES);
            HEAP.dealloc(header, header.cast::<Layout>().read());
        } else {
            __real_free(block);
        }
    }
}

/// Under `LD_AUDIT`, glibc would `malloc` this library's thread-locals on each thread that first uses one.
/// A single initial-exec reference, whether or not it is run, gives them a place beside the thread's stack.
/// On AArch64 they get that place without asking.
pub fn ask_for_static_tls() {
    // SAFETY: Reads the offset of a thread-local of its own into a scratch register.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!(
            ".pushsection .tbss, \"awT\", @nobits",
            "2: .zero 1",
            ".popsection",
            "movq 2b@GOTTPOFF(%rip), {}",
            out(reg) _,
            options(att_syntax, nostack, preserves_flags),
        );
    }
}

fn replace_in_list(old: *mut c_void, new: *mut c_void) -> bool {
    BLOCKS.iter().any(|entry| entry.compare_exchange(old, new, AcqRel, Acquire).is_ok())
}
