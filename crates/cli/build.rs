//! Builds the preload library and the simulator, which the command carries inside itself because
//! `cargo install` installs only executables.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const LIBRARIES: [&str; 2] = ["preload", "sim"];
const TOOLKIT: &str = "toolkit";
const VERSIONS: &str = "toolkit-versions.map";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    let out_dir = PathBuf::from(variable("OUT_DIR"));
    if cfg!(clippy) {
        // Clippy links nothing and has an output folder of its own, so empty files will do.
        for name in LIBRARIES.into_iter().chain([TOOLKIT]) {
            fs::write(out_dir.join(file_name(name)), []).expect("cannot write to the output folder");
        }
        return;
    }
    build_libraries(&out_dir);
    link_toolkit_stand_in(&out_dir);
}

fn build_libraries(out_dir: &Path) {
    let (target, target_dir) = (variable("TARGET"), shared_target_dir(out_dir));
    let status = Command::new(variable("CARGO"))
        .args(["build", "--locked", "--profile", "embedded", "--target", &target])
        .args(LIBRARIES.map(|name| format!("--package=vramtrace-{name}")))
        .arg("--target-dir")
        .arg(&target_dir)
        // Under a coverage tool, the libraries are still built plainly.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .status()
        .expect("cannot run cargo");
    assert!(status.success(), "cannot build the preload library and the simulator");

    for name in LIBRARIES.map(file_name) {
        let built = target_dir.join(&target).join("embedded").join(&name);
        fs::copy(&built, out_dir.join(name)).expect("cannot copy a library that was just built");
        rerun_if_sources_change(&built);
    }
}

/// Watches the sources that cargo lists beside `library`, and the manifests and lock file above them.
fn rerun_if_sources_change(library: &Path) {
    let rule = fs::read_to_string(library.with_extension("d")).expect("cargo lists a library's sources");
    // The list is a rule for make, so a space in a path has a backslash before it.
    let rule = rule.trim_end().replace("\\ ", "\0");
    let sources = rule.split(' ').skip(1).map(|word| PathBuf::from(word.replace('\0', " ")));
    let mut watched = BTreeSet::new();
    for source in sources {
        let manifests =
            source.ancestors().flat_map(|dir| ["Cargo.toml", "Cargo.lock"].map(|name| dir.join(name)));
        watched.extend(manifests.filter(|manifest| manifest.is_file()));
        watched.insert(source);
    }
    for path in watched {
        println!("cargo::rerun-if-changed={}", path.display());
    }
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
        .arg(out_dir.join(file_name("sim")))
        .arg("-o")
        .arg(out_dir.join(file_name(TOOLKIT)))
        .status()
        .expect("cannot run the C compiler");
    assert!(status.success(), "cannot link the stand-in for the CUDA toolkit's libraries");
}

/// One folder beside `debug` and `release`, so that the libraries are built once for all profiles.
fn shared_target_dir(out_dir: &Path) -> PathBuf {
    let build_dir = out_dir.ancestors().find(|dir| dir.ends_with("build"));
    build_dir.and_then(|dir| dir.ancestors().nth(2)).unwrap_or(out_dir).join("embedded-libraries")
}

fn file_name(library: &str) -> String {
    format!("libvramtrace_{library}.so")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
