//! What `ulimit` leaves the process. Nothing here allocates.

use std::fs::File;
use std::io::Read;

/// The bytes that can still be mapped under `ulimit -v` and `ulimit -d`. `None` if there is no limit, or no
/// telling.
pub fn memory_left() -> Option<u64> {
    /// Fields of `statm`.
    const MAPPED: usize = 0;
    const DATA: usize = 5;
    let limits = [(MAPPED, limit(libc::RLIMIT_AS)), (DATA, limit(libc::RLIMIT_DATA))];
    limits.iter().find_map(|(_, limit)| *limit)?;
    let mut text = [0; 160];
    let length = File::open("/proc/thread-self/statm").and_then(|mut file| file.read(&mut text)).ok()?;
    let fields = str::from_utf8(&text[..length]).ok()?;
    // SAFETY: Has no precondition.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let left = |(field, limit): (usize, Option<u64>)| {
        let pages: u64 = fields.split_whitespace().nth(field)?.parse().ok()?;
        Some(limit?.saturating_sub(pages * page_bytes))
    };
    limits.into_iter().filter_map(left).min()
}

pub fn has_memory_limit() -> bool {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|resource| limit(resource).is_some())
}

/// Writing a longer file raises `SIGXFSZ`.
pub fn max_file_bytes() -> u64 {
    limit(libc::RLIMIT_FSIZE).unwrap_or(u64::MAX)
}

pub fn has_free_descriptor() -> bool {
    !File::open("/").is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)))
}

fn limit(resource: libc::__rlimit_resource_t) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: Writes one `rlimit`.
    unsafe { libc::getrlimit(resource, &mut limit) };
    Some(limit.rlim_cur).filter(|limit| *limit != libc::RLIM_INFINITY)
}
