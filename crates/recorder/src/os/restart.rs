//! Makes room for large initial-exec thread-locals, such as jemalloc's or a sanitizer's.
//!
//! Under `LD_AUDIT`, glibc fixes the size of static TLS before it loads the program's libraries,
//! and refuses to start a program whose libraries then do not fit. Reserving plenty for every
//! program would come out of each thread's stack. So a program that needs more is started again
//! with just that, before any of its code has run.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicUsize, Ordering};

const VARIABLE: &str = "GLIBC_TUNABLES";
const TUNABLE: &str = "glibc.rtld.optional_static_tls=";
/// The tunable's default. It is left over for libraries that are loaded later.
const DEFAULT_ROOM: usize = 512;
/// glibc keeps this much more in any case, of which libc itself takes about 150 bytes.
const SPARE_ROOM: usize = 512;

static NEEDED: AtomicUsize = AtomicUsize::new(0);

/// Call only while the libraries that a program starts with are being mapped. May not return.
pub fn require_static_tls(bytes: usize) {
    let needed = NEEDED.fetch_add(bytes, Ordering::Relaxed) + bytes;
    let tunables = std::env::var(VARIABLE).unwrap_or_default();
    let room = tunables.rsplit(':').find_map(|tunable| tunable.strip_prefix(TUNABLE)?.parse().ok());
    if needed + DEFAULT_ROOM > room.unwrap_or(DEFAULT_ROOM) + SPARE_ROOM {
        let others =
            tunables.split(':').filter(|tunable| !tunable.is_empty() && !tunable.starts_with(TUNABLE));
        let others: String = others.flat_map(|tunable| [tunable, ":"]).collect();
        restart_with(format!("{VARIABLE}={others}{TUNABLE}{}", needed + DEFAULT_ROOM));
    }
}

fn restart_with(setting: String) -> Option<()> {
    let program = CString::new(std::env::current_exe().ok()?.into_os_string().into_vec()).ok()?;
    let command_line = std::fs::read("/proc/self/cmdline").ok()?;
    let arguments = command_line.strip_suffix(&[0])?.split(|byte| *byte == 0).map(<[u8]>::to_vec).collect();
    let inherited = std::env::vars_os().filter(|(name, _)| name != VARIABLE);
    let environment =
        inherited.map(|(name, value)| OsString::from_iter([name, "=".into(), value]).into_vec());

    let strings = [arguments, environment.chain([setting.into_bytes()]).collect::<Vec<_>>()]
        .map(|list: Vec<_>| list.into_iter().flat_map(CString::new).collect::<Vec<_>>());
    let [arguments, environment] = strings
        .each_ref()
        .map(|list| list.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>());
    // SAFETY: Both lists end with a null, and their strings outlive the call.
    unsafe { libc::execve(program.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
    None
}
