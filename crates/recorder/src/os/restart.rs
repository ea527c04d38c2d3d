//! Starts the program again with one variable changed, before any of its code has run.

use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

const OWN_BINARY: &str = "/proc/self/exe";
const VARIABLE: &str = "GLIBC_TUNABLES";
const TUNABLE: &str = "glibc.rtld.optional_static_tls=";
/// The tunable's default. It is left over for libraries that are loaded later.
const DEFAULT_ROOM: usize = 512;
/// glibc keeps this much more in any case, of which libc itself takes about 150 bytes.
const SPARE_ROOM: usize = 512;

static NEEDED: AtomicUsize = AtomicUsize::new(0);

/// Puts `library` back at the end of `LD_PRELOAD`, if a wrapper has overwritten that.
///
/// Call only while the libraries that a program starts with are being mapped. May not return.
pub fn require_preload(library: &CStr) {
    let (list, library) = (std::env::var_os("LD_PRELOAD").unwrap_or_default(), library.to_bytes());
    if !list.as_bytes().split(|byte| b": ".contains(byte)).any(|entry| entry == library) {
        let separator: &[u8] = if list.is_empty() { b"" } else { b":" };
        restart_with("LD_PRELOAD", &[list.as_bytes(), separator, library].concat());
    }
}

/// Makes room for large initial-exec thread-locals, such as jemalloc's or a sanitizer's.
///
/// Under `LD_AUDIT`, glibc fixes the size of static TLS before it loads the program's libraries,
/// and refuses to start a program whose libraries then do not fit. Reserving plenty for every
/// program would come out of each thread's stack. So a program that needs more gets just that.
///
/// Call only while the libraries that a program starts with are being mapped. May not return.
pub fn require_static_tls(bytes: usize) {
    let needed = NEEDED.fetch_add(bytes, Ordering::Relaxed) + bytes;
    let tunables = std::env::var(VARIABLE).unwrap_or_default();
    let room = tunables.rsplit(':').find_map(|tunable| tunable.strip_prefix(TUNABLE)?.parse().ok());
    if needed + DEFAULT_ROOM > room.unwrap_or(DEFAULT_ROOM) + SPARE_ROOM {
        let others =
            tunables.split(':').filter(|tunable| !tunable.is_empty() && !tunable.starts_with(TUNABLE));
        let others: String = others.flat_map(|tunable| [tunable, ":"]).collect();
        restart_with(VARIABLE, format!("{others}{TUNABLE}{}", needed + DEFAULT_ROOM).as_bytes());
    }
}

fn restart_with(variable: &str, value: &[u8]) -> Option<()> {
    let (program, arguments) = own_command()?;
    let inherited = std::env::vars_os().filter(|(name, _)| name != variable);
    let environment = inherited
        .chain([(variable.into(), OsStr::from_bytes(value).to_owned())])
        .map(|(name, value)| OsString::from_iter([name, "=".into(), value]).into_vec());

    let strings = [arguments, environment.collect()]
        .map(|list: Vec<_>| list.into_iter().flat_map(CString::new).collect::<Vec<_>>());
    let [arguments, environment] = strings
        .each_ref()
        .map(|list| list.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>());
    // SAFETY: Both lists end with a null, and their strings outlive the call.
    unsafe { libc::execve(program.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
    None
}

/// The path and the arguments that this process was started with. The path gives the process its name, so
/// that of a link or a script is preferred to the binary's own.
fn own_command() -> Option<(CString, Vec<Vec<u8>>)> {
    let command_line = std::fs::read("/proc/self/cmdline").ok()?;
    let mut arguments: Vec<_> =
        command_line.strip_suffix(&[0])?.split(|byte| *byte == 0).map(<[u8]>::to_vec).collect();
    // SAFETY: The entry is zero, or a string that lives as long as the process.
    let path =
        unsafe { (libc::getauxval(libc::AT_EXECFN) as *const c_char).as_ref().map(|at| CStr::from_ptr(at)) }?;
    let as_given = Path::new(OsStr::from_bytes(path.to_bytes()));
    let inode = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let is_own_binary =
        |path: &Path| inode(path).is_some_and(|given| Some(given) == inode(OWN_BINARY.as_ref()));
    if is_own_binary(as_given) {
        return Some((path.to_owned(), arguments));
    }
    // The kernel has put a script's interpreter, which may itself be a script, before the script's path.
    let script = arguments.iter().position(|argument| argument == path.to_bytes());
    if let Some(script) = script.filter(|_| is_script(as_given)) {
        return Some((path.to_owned(), arguments.split_off(script)));
    }
    // A binary in a `memfd`, or one that has been deleted, has no other path.
    let binary =
        std::env::current_exe().ok().filter(|binary| is_own_binary(binary)).unwrap_or(OWN_BINARY.into());
    Some((CString::new(binary.into_os_string().into_vec()).ok()?, arguments))
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"#!"
}
