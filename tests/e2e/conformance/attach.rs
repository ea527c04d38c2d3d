//! Attaching to NVIDIA's own drivers, to candle and to PyTorch.

#![cfg(target_arch = "x86_64")]

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use super::frameworks::support::{PYTORCH, PYTORCH_SCRIPT, growing, pytorch};
use super::installed;
use crate::attach::support::*;
use crate::support::*;

/// How many words of the driver's variables point into the recorder's code.
fn hooks_in_driver(pid: u32) -> usize {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let range = |access: &str, name: &str| {
        let line = maps.lines().find(|line| line.contains(access) && line.contains(name)).unwrap();
        let mut ends = line.split(['-', ' ']).map(|end| u64::from_str_radix(end, 16).unwrap());
        ends.next().unwrap()..ends.next().unwrap()
    };
    let (variables, recorder) = (range(" rw", "libcuda.so"), range(" r-x", "vramtrace-recorder"));
    let mut bytes = vec![0; (variables.end - variables.start) as usize];
    File::open(format!("/proc/{pid}/mem")).unwrap().read_exact_at(&mut bytes, variables.start).unwrap();
    bytes.as_chunks().0.iter().filter(|word| recorder.contains(&u64::from_ne_bytes(**word))).count()
}

#[test]
#[ignore = "needs NVIDIA's libraries: the conformance suite runs it"]
fn pointers_that_were_taken_long_before_are_recorded_in_each_driver() {
    let nvidia = installed("VRAMTRACE_NVIDIA_DIR");
    let older = fs::read_dir(format!("{nvidia}/../../../older-drivers")).unwrap();
    let older = older.map(|entry| format!("{}/cuda-compat", entry.unwrap().path().display()));
    let drivers: Vec<_> = older.chain([format!("{nvidia}/driver")]).collect();
    assert!(drivers.len() >= 3);
    for driver in drivers {
        let lab = Lab::new();
        lab.compile("attach_nvidia.c", "routes", &format!("'{driver}/libcuda.so.1'"));
        let mut server =
            Server::under(&lab, &format!("env CUDA_VISIBLE_DEVICES= LD_LIBRARY_PATH='{driver}'"), "./routes");
        let unrecorded = server.ask("");
        let attached = server.attach(&lab, "");
        assert!(hooks_in_driver(server.pid) > 100, "{driver}");
        attached.interrupt(&lab).succeeded();
        assert_eq!(hooks_in_driver(server.pid), 0, "{driver}");

        let attached = server.attach(&lab, "");
        assert_eq!(server.ask(""), unrecorded, "{driver}");
        attached.interrupt(&lab).succeeded();
        assert_eq!(server.ask(""), unrecorded, "{driver}");
        server.end();
        let report = lab.report("run.vram");
        let failures = list(&report["devices"][0]["allocation_failures"]).iter();
        let found: Vec<_> =
            failures.map(|failure| json!([failure["file"], failure["line"], failure["count"]])).collect();
        let expected =
            lines_of("attach_nvidia.c", "route").into_iter().map(|line| json!(["attach_nvidia.c", line, 1]));
        assert_eq!((&report["source"], found), (&json!("driver"), expected.collect()), "{driver}");
    }
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn a_candle_server_that_has_leaked_for_a_while() {
    let (lab, program) = (Lab::new(), format!("'{}/server'", installed("VRAMTRACE_CANDLE_DIR")));
    let warmed_up = || {
        let mut server = Server::under(&lab, "vramtrace simulate --", &program);
        server.ask("20");
        server
    };
    warmed_up().end();
    let (before, mut server) = (lab.take_books(), warmed_up());
    server.record(&lab, "", &["40"]);
    server.end();
    let report = lab.report("run.vram");
    assert_matches_books_since(&report["devices"][0], &before, &lab.take_books());
    let lines: Vec<_> = growing(&report).iter().map(|leak| leak[0].clone()).collect();
    assert_eq!(
        lines,
        [line_of("conformance/candle-llama/src/bin/server.rs", "leak")],
        "{}",
        lab.text("run.vram")
    );
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn a_pytorch_loop_that_has_leaked_for_a_while() {
    let lab = Lab::new();
    let mut server = Server::under(&lab, "vramtrace simulate --", &pytorch(PYTORCH, "train_on_request"));
    server.pid = server.ask("pid").parse().unwrap();
    server.ask("50");
    // The second finds the hooks taken out, and PyTorch's totals moved on.
    for _ in 0..2 {
        let before: Value = serde_json::from_str(&server.ask("7")).unwrap();
        let attached = server.attach(&lab, "");
        let after: Value = serde_json::from_str(&server.ask("150")).unwrap();
        attached.interrupt(&lab).succeeded();
        let (report, since) = (lab.report("run.vram"), |name: &str| {
            after[name].as_u64().unwrap() - before[name].as_u64().unwrap()
        });
        let (heap, text) = (&report["sub_allocators"][0], lab.text("run.vram"));
        let frees = heap["frees"].as_u64().unwrap() + heap["frees_of_earlier_blocks"].as_u64().unwrap();
        assert_eq!(
            json!([
                heap["name"],
                heap["allocations"],
                frees,
                heap["live_bytes"],
                report["devices"][0]["live_bytes"]
            ]),
            json!([
                "pytorch",
                since("allocation.all.allocated"),
                since("allocation.all.freed"),
                since("requested_bytes.all.current"),
                since("reserved_bytes.all.current")
            ]),
            "{text}"
        );
        let lines: Vec<_> = growing(&report).iter().map(|leak| leak[0].clone()).collect();
        assert_eq!(lines, [line_of(PYTORCH_SCRIPT, "leak when attached")], "{text}");
    }
}
