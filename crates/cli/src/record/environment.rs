//! The variables that load the recorder into a program, beside those that the user has set.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

pub fn add_recorder(command: &mut Command, preload: &Path, output: &Path) {
    ["LD_AUDIT", "LD_PRELOAD"].into_iter().for_each(|variable| add_library(command, variable, preload));
    // AddressSanitizer refuses to start behind any preloaded library, harmless or not.
    prepend(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    // The room for thread-locals that the library takes is not to be the program's loss.
    prepend(command, "GLIBC_TUNABLES", vramtrace_recorder::launch::STATIC_TLS_TUNABLE.as_ref());
    command.env(vramtrace_recorder::launch::OUTPUT_VARIABLE, output);
}

pub fn add_library(command: &mut Command, variable: &str, library: &Path) {
    // If this command runs under another `record`, the outer one's library is left out.
    let inherited =
        entries(variable).into_iter().filter(|entry| Path::new(entry).file_name() != library.file_name());
    command.env(variable, inherited.chain([library.into()]).collect::<Vec<_>>().join(OsStr::new(":")));
}

/// Puts `first` at the front of a list that is separated by colons.
pub fn prepend(command: &mut Command, variable: &str, first: &OsStr) {
    let inherited = std::env::var_os(variable).filter(|value| !value.is_empty());
    command.env(
        variable,
        [first.to_owned()].into_iter().chain(inherited).collect::<Vec<_>>().join(OsStr::new(":")),
    );
}

fn entries(variable: &str) -> Vec<OsString> {
    let value = std::env::var_os(variable).unwrap_or_default();
    let entries = value.as_bytes().split(|byte| *byte == b':').filter(|entry| !entry.is_empty());
    entries.map(|entry| OsStr::from_bytes(entry).to_owned()).collect()
}
