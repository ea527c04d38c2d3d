//! Threads of the recorder's own.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::{Duration, Instant};

use super::loader::for_each_object;
use super::panic::contain_panic;
use super::signal::HeldSignals;
use super::thread::OWN_THREADS;
use super::wait::poll_until;

/// Threads that have used no CPU for this long are taken to be waiting for something that will not come.
const MAX_IDLE_TIME: Duration = Duration::from_secs(1);
/// As under the usual `ulimit -s`, which is what the driver and NVML can count on.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static IS_OWN_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// One thread, which can be waited for without a lock.
#[derive(Default)]
pub struct Worker {
    is_running: AtomicBool,
    /// The thread's CPU clock, or zero until the thread has begun.
    clock: AtomicI32,
}

impl Worker {
    pub const fn new() -> Self {
        Self { is_running: AtomicBool::new(false), clock: AtomicI32::new(0) }
    }

    /// Starts a thread that no signal meant for the program can land on. That also turns the
    /// `SIGPIPE` and `SIGXFSZ` of its own writes into plain errors.
    ///
    /// A thread from `std` would first wait for the dynamic loader's lock, which is held for as long as
    /// a library's constructor runs, and constructors use CUDA.
    pub fn spawn(&'static self, name: &'static CStr, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
        type Body = Box<dyn FnOnce()>;
        extern "C" fn run(body: *mut c_void) -> *mut c_void {
            // SAFETY: The pointer is the box made below, which this thread now owns.
            unsafe { Box::from_raw(body.cast::<Body>())() };
            OWN_THREADS.fetch_sub(1, Ordering::AcqRel);
            std::ptr::null_mut()
        }
        let body: Body = Box::new(move || {
            IS_OWN_THREAD.set(true);
            // SAFETY: `name` is a valid string, and the other call writes one integer.
            unsafe {
                let mut clock = 0;
                libc::prctl(libc::PR_SET_NAME, name.as_ptr());
                libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock);
                self.clock.store(clock, Ordering::Relaxed);
            }
            contain_panic(body);
            self.is_running.store(false, Ordering::Release);
        });
        let (_inherited, mut thread, mut attributes) = (HeldSignals::all(), 0, MaybeUninit::uninit());
        let stack_bytes = stack_bytes();
        self.is_running.store(true, Ordering::Release);
        // SAFETY: `run` takes the box over, the attributes are initialised first, and the thread is detached
        // only if it exists.
        unsafe {
            let body = Box::into_raw(Box::new(body)).cast();
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack_bytes);
            let error = libc::pthread_create(&mut thread, attributes.as_ptr(), run, body);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            if error != 0 {
                self.is_running.store(false, Ordering::Release);
                return Err(io::Error::from_raw_os_error(error));
            }
            OWN_THREADS.fetch_add(1, Ordering::AcqRel);
            libc::pthread_detach(thread);
        }
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Acquire)
    }

    /// Waits until `is_done`, for at most `limit`, and only while one of `workers` is working. They may be
    /// blocked on a lock that the caller held when a signal interrupted it.
    pub fn wait_for(workers: &[&Self], limit: Duration, mut is_done: impl FnMut() -> bool) {
        let (mut used, mut last_used) = (0, Instant::now());
        poll_until(limit, || {
            let now_used = workers.iter().map(|worker| worker.cpu_ns()).sum();
            if std::mem::replace(&mut used, now_used) != now_used {
                last_used = Instant::now();
            }
            is_done() || last_used.elapsed() > MAX_IDLE_TIME
        });
    }

    /// Zero unless the thread is running.
    fn cpu_ns(&self) -> u64 {
        let (clock, mut time) =
            (self.clock.load(Ordering::Relaxed), libc::timespec { tv_sec: 0, tv_nsec: 0 });
        if clock != 0 && self.is_running() {
            // SAFETY: Writes one `timespec`, or nothing if the thread has ended.
            unsafe { libc::clock_gettime(clock, &mut time) };
        }
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }
}

/// The program's default size may be tiny, and glibc takes a thread's thread-locals out of its stack.
fn stack_bytes() -> usize {
    let mut tls_bytes = 0;
    for_each_object(|object| {
        tls_bytes += object.tls_bytes().unwrap_or(0);
        ControlFlow::<()>::Continue(())
    });
    // After a restart, glibc reserves as much again for libraries that are loaded later.
    STACK_BYTES + 2 * tls_bytes
}

/// Runs `work` on a thread that somebody else started for the recorder.
pub fn as_own_thread(name: &CStr, work: impl FnOnce()) {
    IS_OWN_THREAD.set(true);
    // SAFETY: `name` is a valid string.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    OWN_THREADS.fetch_add(1, Ordering::AcqRel);
    contain_panic(work);
    OWN_THREADS.fetch_sub(1, Ordering::AcqRel);
}

pub(super) fn is_own_thread() -> bool {
    IS_OWN_THREAD.get()
}

/// True once `main` has called `pthread_exit` and the program's other threads have ended.
pub fn only_own_threads_remain() -> bool {
    // The link goes with the main thread. Reading it takes no descriptor from the program.
    if std::fs::read_link("/proc/self/exe").is_ok() {
        return false;
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    // The main thread stays in the count, as a zombie.
    field("State:").is_some_and(|state| state.starts_with('Z'))
        && field("Threads:").and_then(|count| count.parse().ok())
            == Some(OWN_THREADS.load(Ordering::Acquire) + 1)
}
