//! Lets a documentation example use CUDA on a machine with no GPU.

use std::env;
use std::process::Command;

const MARKER: &str = "VRAMTRACE_DOCTEST_IS_SIMULATED";

/// Runs this program again under `vramtrace simulate`, in an empty folder, and exits as it does.
pub fn on_simulator() {
    if env::var_os(MARKER).is_some() {
        return;
    }
    let command = vramtrace_tests::vramtrace();
    let folder = tempfile::tempdir().expect("cannot create a folder");
    let status = Command::new(command)
        .args(["simulate", "--"])
        .arg(env::current_exe().expect("cannot find this program"))
        .args(env::args_os().skip(1))
        .env(MARKER, "1")
        .env("XDG_CACHE_HOME", command.with_file_name("doctest-cache"))
        .env_remove("CUDA_VISIBLE_DEVICES")
        .current_dir(&folder)
        .status()
        .expect("cannot run the command");
    drop(folder);
    std::process::exit(status.code().unwrap_or(1));
}
