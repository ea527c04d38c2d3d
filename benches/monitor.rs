//! What `monitor` costs at one sample a second, on 8 simulated GPUs with 16 processes.
//!
//! `cargo bench --bench monitor [-- SECONDS]`

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use cudarc::driver::CudaContext;
use vramtrace_tests::vramtrace;

const GPUS: usize = 8;
const TENANT: &str = "tenant";
const SAMPLES_FOR_MEMORY: u32 = 6000;

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    if arguments.get(1).is_some_and(|word| word == TENANT) {
        return tenant(arguments[2].parse().unwrap());
    }
    let seconds = arguments.iter().find_map(|word| word.parse().ok()).unwrap_or(30);
    let folder = tempfile::tempdir().unwrap();
    let simulated = |command: &mut Command| {
        let simulator = Command::new(vramtrace())
            .args(["simulate", "--", "printenv", "LD_LIBRARY_PATH"])
            .output()
            .unwrap()
            .stdout;
        command
            .current_dir(folder.path())
            .env("LD_LIBRARY_PATH", String::from_utf8(simulator).unwrap().trim());
        command
            .env("VRAMTRACE_SIM_GPUS", ["85899345920"; GPUS].join(","))
            .stdin(Stdio::piped())
            .stderr(Stdio::null());
        command
            .envs(["VRAMTRACE_SIM_MACHINE", "VRAMTRACE_DEVICE_FOLDER"].map(|name| (name, folder.path())))
            .spawn()
            .unwrap()
    };
    let own = std::env::current_exe().unwrap();
    let mut children: Vec<_> = (0..2 * GPUS)
        .map(|number| simulated(Command::new(&own).args([TENANT, &(number % GPUS).to_string()])))
        .collect();
    let alerts =
        ["--alert-memory", "90%", "--alert-temperature", "85", "--alert-growth", "10s", "--alert-idle"];
    let monitor =
        |flags: &[&str]| simulated(Command::new(vramtrace()).arg("monitor").args(alerts).args(flags));

    let ways = [["-o", "log.csv"], ["-o", "log.jsonl"], ["-o", "log.vram"], ["--listen", "0"]];
    let monitors = ways.map(|flags| monitor(&flags));
    std::thread::sleep(Duration::from_secs(2));
    let before = monitors.each_ref().map(cpu_seconds);
    std::thread::sleep(Duration::from_secs(seconds));
    for ((flags, child), before) in ways.iter().zip(&monitors).zip(before) {
        println!(
            "{:<14} {:.2}% of a core",
            flags.join(" "),
            100.0 * (cpu_seconds(child) - before) / seconds as f64
        );
    }
    children.extend(monitors);

    let fast = monitor(&["-o", "fast.vram", "--interval", "10ms"]);
    for quarter in 1..=4 {
        std::thread::sleep(Duration::from_millis(10) * SAMPLES_FOR_MEMORY / 4);
        println!(
            "resident after up to {} samples: {}",
            quarter * SAMPLES_FOR_MEMORY / 4,
            status_line(&fast, "VmRSS:")
        );
    }
    for mut child in children.into_iter().chain([fast]) {
        child.kill().and_then(|()| child.wait()).unwrap();
    }
}

/// Its memory keeps moving, so that every sample has to list the processes.
fn tenant(gpu: usize) {
    let stream = CudaContext::new(gpu).unwrap().default_stream();
    for round in 0usize.. {
        let _block = stream.alloc_zeros::<u8>((1 + round % 7) << 26).unwrap();
        stream.synchronize().unwrap();
        std::thread::sleep(Duration::from_millis(300));
    }
}

/// Of all its threads, to the nanosecond.
fn cpu_seconds(child: &Child) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().flatten();
    let nanoseconds = |thread: std::fs::DirEntry| -> f64 {
        std::fs::read_to_string(thread.path().join("schedstat"))
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    threads.map(nanoseconds).sum::<f64>() / 1e9
}

fn status_line(child: &Child, key: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().to_owned()
}
