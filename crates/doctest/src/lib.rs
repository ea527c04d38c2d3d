//! Lets a documentation example use CUDA on a machine with no GPU.

use std::env;
use std::process::Command;

const MARKER: &str = "VRAMTRACE_DOCTEST_IS_SIMULATED";

/// Runs this program again under `vramtrace simulate`, in an empty folder, and exits as it does.
pub fn on_simulator() {
    if env::var_os(MARKER).is_some() {
        return;
    }
    // Cargo puts the folder of its build products on the library path.
    let library_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut commands =
        env::split_paths(&library_path).flat_map(|dir| [dir.join("vramtrace"), dir.join("../vramtrace")]);
    let command =
        commands.find(|path| path.is_file()).expect("the command is not built: run `cargo test --workspace`");
    let folder = tempfile::tempdir().expect("cannot create a folder");
    let status = Command::new(&command)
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
