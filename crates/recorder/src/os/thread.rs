//! The calling thread, and threads of the recorder's own.

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use vramtrace_format::ThreadId;

use super::panic::contain_panic;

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

pub(super) static OWN_THREADS: AtomicUsize = AtomicUsize::new(0);

/// True once `main` has called `pthread_exit` and the program's other threads have ended.
pub fn only_own_threads_remain() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    // The main thread stays in the count, as a zombie.
    field("State:").is_some_and(|state| state.starts_with('Z'))
        && field("Threads:").and_then(|count| count.parse().ok())
            == Some(OWN_THREADS.load(Ordering::Acquire) + 1)
}

/// Starts a thread that no signal meant for the program can land on. That also turns the
/// `SIGPIPE` and `SIGXFSZ` of its own writes into plain errors.
///
/// A thread from `std` would first wait for the dynamic loader's lock, which is held for as long as
/// a library's constructor runs, and constructors use CUDA.
pub fn spawn_without_signals(name: &'static CStr, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    type Body = Box<dyn FnOnce()>;
    extern "C" fn run(body: *mut c_void) -> *mut c_void {
        // SAFETY: The pointer is the box made below, which this thread now owns.
        contain_panic(unsafe { *Box::from_raw(body.cast::<Body>()) });
        OWN_THREADS.fetch_sub(1, Ordering::AcqRel);
        std::ptr::null_mut()
    }
    let body: Body = Box::new(move || {
        // SAFETY: `name` is a valid string.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
        body();
    });
    let (mut all, mut previous, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` initialises `previous`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
        let error =
            libc::pthread_create(&mut thread, std::ptr::null(), run, Box::into_raw(Box::new(body)).cast());
        libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut());
        if error != 0 {
            return Err(io::Error::from_raw_os_error(error));
        }
        OWN_THREADS.fetch_add(1, Ordering::AcqRel);
        libc::pthread_detach(thread);
    }
    Ok(())
}
