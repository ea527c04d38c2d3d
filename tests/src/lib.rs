//! Finds the `vramtrace` command and the example programs, for tests and benchmarks.
//!
//! Cargo does not build one package's programs for another package's tests. So the first call here
//! runs `cargo build`, which does nothing when they are up to date, and no test runs a stale one.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

/// The root of the checkout.
pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The `vramtrace` command, built from the sources as they are now.
pub fn vramtrace() -> &'static Path {
    program("vramtrace")
}

/// An example or a test program, by the name of its cargo target.
pub fn program(name: &str) -> &'static Path {
    static BUILT: LazyLock<Option<HashMap<String, PathBuf>>> = LazyLock::new(build);
    let programs = BUILT.as_ref().expect("cargo could not build the command and the examples");
    programs.get(name).unwrap_or_else(|| panic!("the workspace has no program called {name}"))
}

/// This process's `PATH`, with the command and the examples in front.
pub fn search_path() -> String {
    let [commands, examples] =
        [vramtrace(), program("linked")].map(|path| path.parent().expect("a file has a folder").display());
    format!("{commands}:{examples}:{}", env::var("PATH").unwrap_or_default())
}

/// Returns each program's path. Cargo's progress and errors go straight to standard error.
fn build() -> Option<HashMap<String, PathBuf>> {
    let mut cargo = Command::new(env!("CARGO"));
    // `--examples` brings in the dev-dependencies' features, as `cargo test --workspace` does, so
    // the two commands share every library that they compile.
    cargo
        .current_dir(REPOSITORY)
        .args(["build", "--workspace", "--bins", "--examples", "--message-format=json-render-diagnostics"])
        .args(["--profile", env!("BUILD_PROFILE"), "--target-dir", env!("BUILD_TARGET_DIR")]);
    if !env!("BUILD_TARGET").is_empty() {
        cargo.args(["--target", env!("BUILD_TARGET")]);
    }
    let output = cargo.stderr(Stdio::inherit()).output().expect("cannot run cargo");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    output
        .status
        .success()
        .then(|| messages.flatten().filter_map(|message| built_program(&message)).collect())
}

fn built_program(message: &Value) -> Option<(String, PathBuf)> {
    let target = &message["target"];
    let is_program = matches!(target["kind"][0].as_str()?, "bin" | "example");
    let (name, path) = (target["name"].as_str()?, message["filenames"][0].as_str()?);
    is_program.then(|| (name.to_owned(), path.into()))
}
