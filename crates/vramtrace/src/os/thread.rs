//! The calling thread, and threads of the recorder's own.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::thread::Thread;

use vramtrace_format::ThreadId;

const STACK_BYTES: usize = 2 << 20;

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

/// Starts a thread that no signal meant for the program can land on. That also turns the
/// `SIGPIPE` and `SIGXFSZ` of its own writes into plain errors.
pub fn spawn_without_signals(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let (mut all, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` initialises `previous`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
    }
    let spawned = std::thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(body);
    // SAFETY: `previous` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut()) };
    Ok(spawned?.thread().clone())
}
