//! The report as people and scripts read it.

use serde_json::json;

use crate::support::*;

#[test]
fn the_demo_names_its_leak() {
    let lab = Lab::new();
    let text = lab.sh("vramtrace demo --simulate -o demo.vram").succeeded().stdout;
    assert!(text.contains("SIMULATED"));
    assert!(text.split_once(" 2. ").unwrap().0.contains("debug_log.insert("), "{text}");

    let report = lab.report("demo.vram");
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    let device = &report["devices"][0];
    assert_eq!(
        (device["leaks"].as_array().unwrap().len(), &device["leaks"][0]["verdict"]),
        (1, &json!("growing"))
    );
    assert_eq!(device["leaks"][0]["bytes"], 60 * 16 * 32_000 * 4);
    assert_eq!(device["leaks"][0]["held_by"]["dropped_type"], "HashMap<usize, CudaSlice<f32>>");
    let shares: Vec<_> =
        device["peak_sites"].as_array().unwrap().iter().map(|site| site["bytes"].as_u64().unwrap()).collect();
    assert!(shares.is_sorted_by(|larger, smaller| larger >= smaller));
    assert_eq!(device["peak_bytes"], shares.iter().sum::<u64>());
    assert_eq!(device["peak_sites"][0]["file"], "crates/demo/src/server.rs");
}

#[test]
fn the_json_has_the_promised_fields() {
    let lab = Lab::with("hold");
    lab.record("./hold 4096").succeeded();
    let report = lab.report("run.vram");
    let promised = json!({
        "/schema": 1, "/source": "simulator", "/complete": true,
        "/devices/0/index": 0, "/devices/0/uuid": "GPU-7672616d-7472-6163-652d-73696d2d0000",
        "/devices/0/allocations": 1, "/devices/0/frees": 0, "/devices/0/failed_allocations": 0,
        "/devices/0/peak_bytes": 4096, "/devices/0/live_bytes": 4096,
        "/devices/0/peak_reserved_bytes": 2 << 20, "/devices/0/peak_device_used_bytes": 514 << 20, "/devices/0/leaks": [],
        "/devices/0/peak_sites/0/file": "hold.c", "/devices/0/peak_sites/0/line": line_of("hold.c", "held"),
        "/devices/0/peak_sites/0/function": "main", "/devices/0/peak_sites/0/bytes": 4096,
        "/devices/0/peak_sites/0/count": 1,
    });
    for (pointer, value) in promised.as_object().unwrap() {
        assert_eq!(report.pointer(pointer), Some(value), "{pointer}");
    }
}

#[test]
fn a_programs_name_cannot_drive_the_terminal() {
    let lab = Lab::with("hold");
    std::fs::rename(lab.path("hold"), lab.path("x\x1b[2J\u{9b}y")).unwrap();
    lab.record("./x* 1").succeeded();
    for flag in ["", "--json"] {
        let output = lab.sh(&format!("vramtrace report run.vram {flag}")).succeeded().stdout;
        assert!(output.contains("[2J") && !output.contains(['\x1b', '\u{9b}']));
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let lab = Lab::with("hold");
    lab.record("./hold 1").succeeded();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = lab.command("vramtrace report run.vram").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}
