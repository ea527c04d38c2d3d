//! Fits the code in `loader.s` to a process, and finds it a place there.

#![allow(unsafe_code)]

use std::time::Duration;

use crate::Error;
use crate::process::Mapping;
use crate::target::Target;

const FUNCTIONS: [&str; 8] = [
    "__errno_location",
    "pthread_create",
    "pthread_detach",
    "dlopen",
    "dlsym",
    "dlerror",
    "sprintf",
    "dprintf",
];
/// How long the new thread waits for a request, before it closes its files and ends.
pub const MAX_REQUEST_WAIT: Duration = Duration::from_secs(3);
const PAUSE_MS: u128 = 2;
/// What comes before the dynamic loader's message, if that is all that the spool gets.
pub const FAILURE_MARK: u8 = b'!';
/// `setuid` waits for every thread to have taken this signal.
const SIGSETXID: i32 = 33;

std::arch::global_asm!(
    include_str!("loader.s"),
    // x87, SSE, AVX, AVX-512 and APX. libc leaves the others alone.
    vector_state = const 0x8_00e7,
    blocked = const !(1i64 << (SIGSETXID - 1)),
    looks = const MAX_REQUEST_WAIT.as_millis() / PAUSE_MS,
    pause_ms = const PAUSE_MS,
    sig_setmask = const libc::SIG_SETMASK,
    seek_end = const libc::SEEK_END,
    mfd_cloexec = const libc::MFD_CLOEXEC,
    f_dupfd_cloexec = const libc::F_DUPFD_CLOEXEC,
    rtld_if_loaded = const libc::RTLD_NOW | libc::RTLD_NOLOAD,
    rtld_for_good = const libc::RTLD_NOW | libc::RTLD_NODELETE,
    sys_rt_sigprocmask = const libc::SYS_rt_sigprocmask,
    sys_rt_sigpending = const libc::SYS_rt_sigpending,
    sys_rt_sigaction = const libc::SYS_rt_sigaction,
    sig_ign = const libc::SIG_IGN,
    eintr = const libc::EINTR,
    sys_poll = const libc::SYS_poll,
    sys_lseek = const libc::SYS_lseek,
    sys_gettid = const libc::SYS_gettid,
    sys_memfd_create = const libc::SYS_memfd_create,
    sys_fcntl = const libc::SYS_fcntl,
    sys_close = const libc::SYS_close,
);

pub struct Loader {
    pub address: u64,
    pub words: Vec<u64>,
}

impl Loader {
    /// Its place is the padding after the code of a binary that stays loaded. The process is never without
    /// memory to run, as it would be between a remote `mmap` and what follows. A later `attach` uses the same.
    pub fn new(target: &Target) -> Result<Self, Error> {
        let libc = target.libc();
        let exports: Vec<_> = libc.iter().filter_map(|part| part.exports(&target.memory)).collect();
        let mut words = template().to_vec();
        for (word, name) in words.iter_mut().rev().zip(FUNCTIONS.into_iter().rev()) {
            *word = exports.iter().find_map(|part| part.find(name)).ok_or(Error::MissingFunction(name))?;
        }
        let bytes = size_of_val(&*words) as u64;
        // An `attach` that was killed may have written a part.
        let is_free = |start: &u64| {
            (*start..)
                .step_by(8)
                .zip(&words)
                .all(|(at, word)| target.memory.word(at).is_some_and(|found| found == 0 || found == *word))
        };
        let lasting = libc
            .into_iter()
            .chain(target.images(Mapping::is_loader))
            .chain(target.image_at(target.entry_point));
        let address = lasting
            .chain(target.images(|mapping| mapping.is_named("libcuda") || mapping.is_named("libm")))
            .find_map(|image| {
                image
                    .padding()
                    .filter(|padding| padding.end - padding.start >= bytes)
                    .map(|padding| padding.end - bytes)
                    .find(is_free)
            });
        Ok(Self { address: address.ok_or(Error::NoRoom)?, words })
    }
}

fn template() -> &'static [u64] {
    unsafe extern "C" {
        static vramtrace_loader_start: u64;
        static vramtrace_loader_end: u64;
    }
    // SAFETY: The two symbols are aligned, and are the ends of one constant.
    unsafe {
        let (start, end) = (&raw const vramtrace_loader_start, &raw const vramtrace_loader_end);
        std::slice::from_raw_parts(start, (end as usize - start as usize) / size_of::<u64>())
    }
}
