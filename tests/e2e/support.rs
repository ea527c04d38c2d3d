//! A folder to build and record test programs in.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use vramtrace_format::{Chunk, Event, Item, Reader};
pub use vramtrace_tests::REPOSITORY;

pub static SIMULATOR_DIR: LazyLock<String> = LazyLock::new(|| {
    let search_path = Lab::new().sh("vramtrace simulate -- printenv LD_LIBRARY_PATH").succeeded().stdout;
    search_path.trim().split(':').next().unwrap().to_owned()
});

pub struct Lab(tempfile::TempDir);

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }
}

impl Lab {
    pub fn new() -> Self {
        let lab = Self(tempfile::tempdir().unwrap());
        fs::create_dir(lab.path("books")).unwrap();
        lab
    }

    /// A lab with `tests/programs/NAME.c` built as `./NAME`.
    pub fn with(name: &str) -> Self {
        let lab = Self::new();
        lab.build(&format!("{name}.c"), name, "");
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Builds a test program against the simulator.
    pub fn build(&self, source: &str, output: &str, flags: &str) {
        self.compile(source, output, &format!("{flags} -L'{}' -lcuda", *SIMULATOR_DIR));
    }

    /// Builds a test program that records itself to `run.vram`, as if it had called `vramtrace::start`.
    pub fn build_with_recorder(&self, source: &str, output: &str, flags: &str) {
        let starter = vramtrace_tests::program("test_program_starter").display();
        // Reading its debug information would take most of the time.
        self.sh(&format!("[ -e starter.so ] || strip --strip-debug '{starter}' -o starter.so")).succeeded();
        self.build(source, output, &format!("{flags} -Wl,--no-as-needed ./starter.so"));
    }

    /// Copies a test program's source here, unless it is here already, and compiles it.
    pub fn compile(&self, source: &str, output: &str, flags: &str) {
        for file in [source, "driver.h", "kernels.h", "waiting.h"]
            .into_iter()
            .filter(|file| !self.path(file).exists())
        {
            fs::copy(Path::new(REPOSITORY).join("tests/programs").join(file), self.path(file)).unwrap();
        }
        self.sh(&format!("cc -O2 -g -Wl,--build-id,--as-needed {source} -o {output} {flags} -pthread -ldl"))
            .succeeded();
    }

    /// A shell command, with `vramtrace` and the example programs on its path.
    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .current_dir(self.0.path())
            .env("PATH", vramtrace_tests::search_path())
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .env("VRAMTRACE_SIM_BOOKS", self.path("books"))
            .env_remove("CUDA_VISIBLE_DEVICES")
            .env_remove("DISPLAY")
            .env_remove("WAYLAND_DISPLAY")
            .env_remove("LD_LIBRARY_PATH");
        command
    }

    pub fn sh(&self, script: &str) -> Outcome {
        let output = self.command(script).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Asserts that it is refused, and returns why.
    #[track_caller]
    pub fn refusal(&self, script: &str) -> String {
        let outcome = self.sh(script);
        assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(2), ""), "{script}: {}", outcome.stderr);
        outcome.stderr
    }

    /// Records `program` on the simulator into `run.vram`.
    pub fn record(&self, program: &str) -> Outcome {
        self.sh(&format!("exec vramtrace record --simulate -- {program}"))
    }

    /// The output of `vramtrace ARGUMENTS --json`.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.sh(&format!("vramtrace {arguments} --json")).succeeded().stdout).unwrap()
    }

    /// The output of `vramtrace ARGUMENTS`, on one line.
    #[track_caller]
    pub fn words(&self, arguments: &str) -> String {
        one_line(&self.sh(&format!("vramtrace {arguments}")).succeeded().stdout)
    }

    #[track_caller]
    pub fn report(&self, arguments: &str) -> Value {
        self.json(&format!("report {arguments}"))
    }

    #[track_caller]
    pub fn text(&self, arguments: &str) -> String {
        self.words(&format!("report {arguments}"))
    }

    pub fn chunks(&self, file: &str) -> Vec<Chunk> {
        let items = Reader::new(fs::File::open(self.path(file)).unwrap()).unwrap().map(Result::unwrap);
        items.filter_map(|item| if let Item::Chunk(_, chunk) = item { Some(chunk) } else { None }).collect()
    }

    pub fn events(&self, file: &str) -> Vec<Event> {
        let runs = self.chunks(file).into_iter();
        runs.flat_map(|chunk| if let Chunk::Events(run) = chunk { run.events } else { Vec::new() }).collect()
    }

    /// The names of the `.vram` files here, sorted.
    pub fn snapshots(&self) -> Vec<String> {
        let names = fs::read_dir(self.0.path())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut snapshots: Vec<_> = names.filter(|name| name.ends_with(".vram")).collect();
        snapshots.sort();
        snapshots
    }

    /// Takes the simulator's books of the one process that has ended since the last call.
    pub fn take_books(&self) -> Value {
        let files: Vec<_> =
            fs::read_dir(self.path("books")).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(files.len(), 1);
        let books = serde_json::from_slice(&fs::read(&files[0]).unwrap()).unwrap();
        fs::remove_file(&files[0]).unwrap();
        books
    }
}

/// With each run of white space as one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Starts a command and waits until its program prints `ready`.
pub fn start_until_ready(mut command: Command) -> Child {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n");
    child
}

/// The whole response, or nothing if the server is not there.
pub fn http(address: &str, request: &str) -> String {
    let mut response = String::new();
    if let Ok(mut connection) = TcpStream::connect(address) {
        connection.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        connection.read_to_string(&mut response).unwrap();
    }
    response
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "the condition never came true");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The number of the line marked `site: MARK` in a file, given from the repository's root or from
/// `tests/programs`.
pub fn line_of(source: &str, mark: &str) -> u64 {
    lines_of(source, mark)[0]
}

pub fn lines_of(source: &str, mark: &str) -> Vec<u64> {
    let folder = if source.contains('/') { "" } else { "tests/programs" };
    let text = fs::read_to_string(Path::new(REPOSITORY).join(folder).join(source)).unwrap();
    let is_marked = |line: &str| line.trim_end_matches(" */").ends_with(&format!("site: {mark}"));
    text.lines().zip(1..).filter(|(line, _)| is_marked(line)).map(|(_, number)| number).collect()
}

/// Asserts that a report's figures for each place equal the simulator's own.
#[track_caller]
pub fn assert_matches_books(report: &Value, books: &Value, fields: &[&str]) {
    let devices = report["devices"].as_array().unwrap();
    let is_used = |account: &Value| account["allocations"].as_u64().unwrap() > 0;
    assert!(list(&books["devices"]).iter().any(is_used), "the program allocated nothing: {books}");
    let accounts = books["devices"].as_array().unwrap().iter().enumerate();
    let on_devices =
        accounts.map(|(index, account)| (account, devices.iter().find(|device| device["index"] == index)));
    for (account, reported) in on_devices.chain([(&books["pinned_host"], report["pinned_host"].get(0))]) {
        for field in fields {
            assert_eq!(
                reported.map_or(Some(0), |place| place[field].as_u64()),
                Some(account[field].as_u64().unwrap()),
                "{field}"
            );
        }
    }
}

/// The entries of a JSON array.
#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The value itself, after asserting that it is not null. A missing field reads as null, so two
/// missing fields would otherwise be equal.
#[track_caller]
pub fn known(value: &Value) -> &Value {
    assert!(!value.is_null(), "the value is null or missing");
    value
}

/// The kinds of a report's findings, most urgent first.
pub fn finding_kinds(report: &Value) -> Vec<&str> {
    list(&report["findings"]).iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

pub const ALL_FIGURES: [&str; 5] = ["allocations", "frees", "failed_allocations", "peak_bytes", "live_bytes"];

/// A device's figures for the tag `KEY=VALUE`.
#[track_caller]
pub fn tag<'a>(device: &'a Value, wanted: &str) -> &'a Value {
    let (key, value) = wanted.split_once('=').unwrap();
    let found = list(&device["tags"]).iter().find(|tag| tag["key"] == key && tag["value"] == value);
    found.unwrap_or_else(|| panic!("no {wanted} in {:#}", device["tags"]))
}
