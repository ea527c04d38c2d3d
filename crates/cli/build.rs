//! Builds the preload library and the simulator, which the command carries inside itself because
//! `cargo install` installs only executables.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const LIBRARIES: [&str; 2] = ["preload", "sim"];
const VERSIONS: &str = "toolkit-versions.map";
/// The crates that those libraries are built from.
const SOURCES: [&str; 10] =
    ["preload", "sim", "vramtrace", "device", "format", "sites", "store", "symbols", "tally", "text"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    for path in
        SOURCES.map(|name| format!("crates/{name}")).iter().chain(&["Cargo.toml".into(), "Cargo.lock".into()])
    {
        println!("cargo::rerun-if-changed={}", workspace.join(path).display());
    }

    let (out_dir, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let target_dir = shared_target_dir(&out_dir);
    let status = Command::new(variable("CARGO"))
        .current_dir(&workspace)
        .args(["build", "--locked", "--profile", "embedded", "--target", &target])
        .args(LIBRARIES.map(|name| format!("--package=vramtrace-{name}")))
        .arg("--target-dir")
        .arg(&target_dir)
        // Under clippy or a coverage tool, the libraries are still built plainly.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .status()
        .expect("cannot run cargo");
    assert!(status.success(), "cannot build the preload library and the simulator");

    for name in LIBRARIES.map(|name| format!("libvramtrace_{name}.so")) {
        let built = target_dir.join(&target).join("embedded").join(&name);
        std::fs::copy(built, out_dir.join(name)).expect("cannot copy a library that was just built");
    }
    link_toolkit_stand_in(&out_dir);
}

/// A library with no code, which has the toolkit's symbol versions and depends on the simulator.
/// Without them the loader warns about each, and rustc cannot give a cdylib any.
fn link_toolkit_stand_in(out_dir: &Path) {
    println!("cargo::rerun-if-changed={VERSIONS}");
    let status = cc::Build::new()
        .get_compiler()
        .to_command()
        .args(["-shared", "-nostdlib", "-s", "-w", "-x", "c", "/dev/null", "-x", "none"])
        .arg(format!("-Wl,--no-as-needed,--version-script={VERSIONS}"))
        .arg(out_dir.join("libvramtrace_sim.so"))
        .arg("-o")
        .arg(out_dir.join("libvramtrace_toolkit.so"))
        .status()
        .expect("cannot run the C compiler");
    assert!(status.success(), "cannot link the stand-in for the CUDA toolkit's libraries");
}

/// One folder beside `debug` and `release`, so that the libraries are built once for all profiles.
fn shared_target_dir(out_dir: &Path) -> PathBuf {
    let build_dir = out_dir.ancestors().find(|dir| dir.ends_with("build"));
    build_dir.and_then(|dir| dir.ancestors().nth(2)).unwrap_or(out_dir).join("embedded-libraries")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
