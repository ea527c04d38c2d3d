//! Finds the command and the fixtures, and runs things on the simulator.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

/// Names a `vramtrace` to test in place of this checkout's.
pub const BINARY_VARIABLE: &str = "VRAMTRACE_PINS_BINARY";
/// Set in the copy of a test that runs on the simulator.
const SIMULATED_VARIABLE: &str = "VRAMTRACE_PINS_IS_SIMULATED";

pub fn repository() -> &'static Path {
    Path::new(vramtrace_tests::REPOSITORY)
}

pub fn fixtures() -> PathBuf {
    repository().join("tests/fixtures/release-1")
}

pub fn binary() -> PathBuf {
    env::var_os(BINARY_VARIABLE).map_or_else(|| vramtrace_tests::vramtrace().into(), PathBuf::from)
}

/// `vramtrace` with arguments that are split at spaces, in the folder of the fixtures.
pub fn vramtrace(arguments: &str) -> Command {
    let mut command = Command::new(binary());
    command.args(arguments.split_whitespace()).current_dir(fixtures());
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    for variable in ["CUDA_VISIBLE_DEVICES", "DISPLAY", "WAYLAND_DISPLAY", "COLUMNS"] {
        command.env_remove(variable);
    }
    command
}

pub struct Outcome {
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.exit_code, Some(0), "\n{}\n{}", self.stdout, self.stderr);
        self
    }
}

pub fn run(command: &mut Command) -> Outcome {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Outcome { exit_code: status.code(), stdout, stderr }
}

/// Runs the calling test again under `vramtrace simulate`, where `body` runs in an empty folder.
/// The commands that `body` starts see the same two simulated GPUs of 16 GiB.
pub fn on_simulator(variables: &[(&str, &str)], body: impl FnOnce()) {
    if env::var_os(SIMULATED_VARIABLE).is_some() {
        return body();
    }
    // Such as `pins::library::metrics::{{closure}}`.
    let (_crate, test) = std::any::type_name_of_val(&body).split_once("::").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut command = vramtrace("simulate --gpus 2 --card 16GiB --");
    command.arg(env::current_exe().unwrap()).args(["--exact", test.trim_end_matches("::{{closure}}")]);
    command.current_dir(&folder).env(SIMULATED_VARIABLE, "1").env(BINARY_VARIABLE, binary());
    command.env("VRAMTRACE_SIM_MACHINE", folder.path()).envs(variables.iter().copied());
    let outcome = run(&mut command).succeeded();
    assert!(outcome.stdout.contains("1 passed"), "{}", outcome.stdout);
}

/// A path in the current folder, which commands can find from the folder of the fixtures.
pub fn here(name: &str) -> PathBuf {
    env::current_dir().unwrap().join(name)
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// An object for each row, with the cells under the names of their columns. No cell may hold a comma.
pub fn csv_rows(text: &str) -> Value {
    let mut lines = text.lines().map(|line| line.split(','));
    let columns: Vec<_> = lines.next().unwrap().collect();
    let row = |cells| Value::from_iter(std::iter::zip(columns.iter().copied(), cells));
    // Programs read columns by position too.
    let positions: Value =
        columns.iter().enumerate().map(|(index, name)| (index.to_string(), *name)).collect();
    serde_json::json!({"columns": positions, "rows": lines.map(row).collect::<Value>()})
}

/// Prometheus text as metrics by name, each with its type, and the labels and value of each series.
pub fn metrics(text: &str) -> Value {
    let mut metrics = serde_json::json!({});
    for line in text.lines().filter(|line| !line.starts_with("# HELP")) {
        let (subject, last_word) = line.rsplit_once(' ').unwrap();
        if let Some(name) = subject.strip_prefix("# TYPE ") {
            metrics[name] = serde_json::json!({"type": last_word, "series": []});
            continue;
        }
        let (name, labels) = subject.trim_end_matches("\"}").split_once('{').unwrap_or((subject, ""));
        let mut series: Value = labels.split("\",").filter_map(|label| label.split_once("=\"")).collect();
        series["="] = last_word.parse::<f64>().unwrap().into();
        metrics[name]["series"].as_array_mut().unwrap().push(series);
    }
    metrics
}
