//! The calling thread.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;

use vramtrace_format::ThreadId;

/// How many of the process's threads are the recorder's.
pub(super) static OWN_THREADS: AtomicUsize = AtomicUsize::new(0);

/// Restores `errno` when dropped.
pub struct SavedErrno(i32);

impl SavedErrno {
    #[inline]
    pub fn new() -> Self {
        // SAFETY: libc returns the calling thread's own `errno`.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for SavedErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: As in `new`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

pub fn thread_id() -> ThreadId {
    // SAFETY: Takes no argument and cannot fail. Older glibc has no `gettid` wrapper.
    ThreadId(unsafe { libc::syscall(libc::SYS_gettid) } as u32)
}

/// Tells the running threads apart, without a system call or a thread-local.
pub fn thread_handle() -> usize {
    // SAFETY: Takes no argument and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

pub fn thread_name() -> Option<String> {
    let mut name = [0u8; 17];
    // SAFETY: The kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    let name = CStr::from_bytes_until_nul(&name).ok().filter(|name| !name.is_empty())?;
    Some(name.to_string_lossy().into_owned())
}

/// The addresses of the calling thread's stack. Empty if libc cannot tell.
pub fn stack_bounds() -> Range<u64> {
    let mut attributes = MaybeUninit::uninit();
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: `attributes` is read and destroyed only after libc has initialised it.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    low as u64..low as u64 + size as u64
}

/// Defers `pthread_cancel` until it is dropped. The recorder's slow paths read files and sleep,
/// and a cancellation there would abort the process.
pub struct NoCancel(c_int);

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

impl NoCancel {
    pub fn new() -> Self {
        const PTHREAD_CANCEL_DISABLE: c_int = 1;
        let mut previous = 0;
        // SAFETY: Writes one integer.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous) };
        Self(previous)
    }
}

impl Drop for NoCancel {
    fn drop(&mut self) {
        // SAFETY: Writes one integer.
        unsafe { pthread_setcancelstate(self.0, &mut 0) };
    }
}
