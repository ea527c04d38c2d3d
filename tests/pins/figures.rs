//! The figures that each fixture must always give, worked out from the program that wrote it.

use std::fs;

use serde_json::{Value, json};

use crate::golden::differences;
use crate::support::{KIB, MIB, fixtures, run, vramtrace};

/// Asserts that the report has `expected` in it.
#[track_caller]
fn assert_report(arguments: &str, expected: Value) {
    let report = run(&mut vramtrace(&format!("report --json {arguments}"))).succeeded().json();
    assert_eq!(differences(&expected, &report, ""), [""; 0], "{arguments}");
}

/// The line that a fixture's program marks with `site: NAME`, with the blocks that it holds.
fn share(file: &str, name: &str, bytes: u64, count: u64) -> Value {
    let source = fs::read_to_string(fixtures().join("programs").join(file)).unwrap();
    let is_marked = |line: &str| line.trim_end_matches(" */").ends_with(&format!("site: {name}"));
    let line = source.lines().position(is_marked).unwrap() + 1;
    json!({"file": file, "line": line, "bytes": bytes, "count": count})
}

fn server(name: &str, bytes: u64, count: u64) -> Value {
    share("server.rs", name, bytes, count)
}

fn app(name: &str, bytes: u64, count: u64) -> Value {
    share("app.c", name, bytes, count)
}

fn growing(mut share: Value) -> Value {
    share["verdict"] = json!("growing");
    share
}

/// Request 10 has the large scratch block, and ends with its answer and the eleventh lost block.
const SERVER_PEAK: u64 = (64 + 16 + 48 + 11) * MIB + KIB;

fn server_peak_sites() -> Value {
    json!([
        server("weights", 64 * MIB, 4),
        server("scratch", 48 * MIB, 1),
        server("slab", 16 * MIB, 1),
        server("leak", 11 * MIB, 11),
        server("answer", KIB, 1),
    ])
}

/// Each request allocates four pages, and loses one.
fn kv_cache(requests: u64) -> Value {
    json!([{
        "name": "kv-cache", "capacity_bytes": 16 * MIB, "allocations": 4 * requests, "frees": 3 * requests,
        "peak_bytes": (requests + 3) * 64 * KIB,
        "live_sites": [server("pages", requests * 64 * KIB, requests)],
    }])
}

#[test]
fn tags_steps_marks_and_a_sub_allocator() {
    let tag = |key, value, live, at_peak| {
        json!({
            "key": key, "value": value, "live_bytes": live, "at_peak_bytes": at_peak,
        })
    };
    let mut expected = json!({
        "source": "simulator", "complete": true,
        "recordings": [{"marks": [{"name": "loaded", "count": 1}, {"name": "served", "count": 3}]}],
        "devices": [{
            "allocations": 5 + 24 * 7, "frees": 24 * 6, "peak_bytes": SERVER_PEAK,
            "live_bytes": (80 + 24) * MIB,
            "peak_sites": server_peak_sites(),
            "leaks": [growing(server("leak", 24 * MIB, 24))],
            "tags": [
                tag("route", "/chat", 12 * MIB, (48 + 6) * MIB + KIB),
                tag("route", "/embed", 12 * MIB, 5 * MIB),
                tag("part", "weights", 64 * MIB, 64 * MIB),
                tag("part", "kv", 16 * MIB, 16 * MIB),
                tag("slab", "kv-cache", 16 * MIB, 16 * MIB),
            ],
            "steps": [
                {"name": "request", "count": 24, "open": 0, "peak_bytes": 49 * MIB + KIB},
                {"name": "token", "count": 96, "open": 0, "peak_bytes": 128 * KIB},
            ],
        }],
        "sub_allocators": kv_cache(24),
    });
    assert_report("labelled.vram", expected.clone());
    // The same run, saved as a checkpoint with no events. Saving it makes a mark.
    expected["recordings"][0]["marks"].as_array_mut().unwrap().push(json!({"count": 1}));
    assert_report("on-demand.vram", expected);
}

#[test]
fn trimmed_under_a_cap() {
    const ROUNDS: u64 = 38_000;
    let tiles = || (0..ROUNDS).map(|round| 1 + round * round * round % 1_000_003);
    let per_request = 5 * MIB + 4 * 128 * KIB + KIB;
    let batch_peak = 5 * MIB + tiles().max().unwrap();
    assert_report(
        "trimmed.vram",
        json!({
            "complete": true,
            "recordings": [{
                "max_size_bytes": MIB, "detail_from_seconds": "<number>",
                "marks": [
                    {"name": "loaded", "count": 1}, {"name": "served", "count": 4},
                    {"name": "done", "count": 1},
                ],
            }],
            "devices": [{
                "allocations": 5 + 32 * 7 + 2 + ROUNDS, "frees": 32 * 6 - 1 + 2 + ROUNDS,
                "unmatched_calls": 0,
                "allocated_bytes": (80 + 44 + 5) * MIB + 32 * per_request + tiles().sum::<u64>(),
                "peak_bytes": SERVER_PEAK, "peak_sites": server_peak_sites(),
                "live_sites": [
                    server("weights", 48 * MIB, 3),
                    server("leak", 32 * MIB, 32),
                    server("slab", 16 * MIB, 1),
                    server("output", 3 * MIB, 1),
                    server("answer", KIB, 1),
                ],
                // The batch and its shard were open at the checkpoint.
                "steps": [
                    {
                        "name": "batch", "count": 1, "peak_bytes": batch_peak,
                        "outlived": [server("output", 3 * MIB, 1)],
                    },
                    {"name": "request", "count": 32},
                    {"name": "shard", "count": 1, "peak_bytes": batch_peak - 2 * MIB},
                    {"name": "token", "count": 128},
                    {"name": "tile", "count": 300, "peak_bytes": tiles().take(300).max()},
                ],
            }],
            "sub_allocators": kv_cache(32),
        }),
    );
    let at_mark = [server("weights", 64 * MIB, 4), server("slab", 16 * MIB, 1)];
    assert_report("trimmed.vram --at loaded", json!({"devices": [{"at": {"sites": at_mark}}]}));
}

#[test]
fn cut_by_a_kill() {
    assert_report(
        "killed.vram",
        json!({
            "complete": false, "recordings": [{"flaws": [{"kind": "cut_short"}]}],
            "devices": [{
                "allocations": 81, "frees": 40, "peak_bytes": (100 + 39 * 2 + 10) * MIB,
                "live_bytes": 180 * MIB,
                "leaks": [growing(app("leak", 80 * MIB, 40))],
            }],
        }),
    );
}

#[test]
fn out_of_memory() {
    let shortage = |site, mib: u64, more: Value| {
        let mut shortage = more;
        shortage["line"] = app(site, 0, 0)["line"].take();
        shortage["bytes"] = json!(mib * MIB);
        shortage
    };
    let both = [app("model", 400 * MIB, 1), app("second try", 200 * MIB, 1)];
    assert_report(
        "out-of-memory.vram",
        json!({
            "complete": true, "recordings": [{"exit_code": 1}],
            "devices": [{
                "allocations": 3, "failed_allocations": 3, "peak_bytes": 600 * MIB + KIB,
                "out_of_memory": [
                    shortage("first try", 600, json!({"recovered": true, "fallout": 0, "holders": [both[0]]})),
                    shortage("fatal", 300, json!({"recovered": false, "fallout": 1, "holders": both})),
                ],
            }],
        }),
    );
}

#[test]
fn every_kind_of_memory() {
    let block = |site, mib: u64| app(site, mib * MIB, 1);
    let objects = |kind, created, live| json!({"kind": kind, "created": created, "live": live});
    assert_report(
        "every-kind.vram",
        json!({
            "complete": true,
            "recordings": [{
                "host": {"cgroup_used_bytes": 300 * MIB, "cgroup_limit_bytes": 8192 * MIB},
                "objects": [
                    objects("context", 2, 2), objects("graph_executable", 1, 1), objects("stream", 2, 1),
                    objects("module", 1, 1),
                ],
            }],
            "devices": [
                {
                    "index": 0, "allocations": 2 + 5 + 16 + 1, "frees": 18, "failed_allocations": 1,
                    "live_sites": [
                        block("pooled", 100), block("managed", 50), block("virtual", 20), block("graph", 10),
                        block("array", 4), block("plain", 3),
                    ],
                },
                {"index": 1, "live_sites": [block("deep", 30), block("own pool", 5)]},
                // A block that is freed twice is on no device the second time.
                {"index": null, "failed_frees": 2},
            ],
            "pinned_host": [{"peak_bytes": 9 * MIB, "live_sites": [block("pinned", 8)]}],
            "imported": [{"live_sites": [block("imported", 6)]}],
        }),
    );
}

#[test]
fn each_verdict() {
    let verdict = |site, verdict| json!({"line": app(site, 0, 0)["line"], "verdict": verdict});
    assert_report(
        "verdicts.vram",
        json!({"devices": [{
            "allocations": 3 * 200 + 20, "live_bytes": (16 * 4 + 40 * 2 + 20 * 3) * MIB,
            "leaks": [
                growing(app("log", 200 * MIB, 200)), growing(app("scores", 80 * MIB, 40)),
                verdict("late", "inconclusive"),
            ],
            "settled": [verdict("cache", "plateau")],
        }]}),
    );
}

#[test]
fn recordings_that_cannot_give_figures() {
    let gpu = json!({"peak_bytes": null, "leaks": null});
    let unknown = |flaws: Value| json!({"recordings": [{"flaws": flaws}], "devices": [gpu]});
    assert_report(
        "started-late.vram",
        unknown(json!([{"kind": "started_late"}, {"kind": "unmatched_frees", "count": 1}])),
    );
    assert_report(
        "unhooked.vram",
        unknown(json!([
            {"kind": "unhooked", "function": "cuMemFree"},
            {"kind": "unmatched_allocations", "count": 1},
        ])),
    );
    let recording = json!({
        "exit_code": 3, "init_failure": {"error_code": 100, "line": app("init", 0, 0)["line"]},
        "flaws": [{"kind": "unserved", "function": "cuGetExportTable"}],
    });
    assert_report("no-gpu.vram", json!({"recordings": [recording], "devices": []}));
}

#[test]
fn a_job_peaks_lower_than_the_sum_of_its_ranks() {
    let devices = [300 * MIB, 150 * MIB].map(|peak| json!({"peak_bytes": peak}));
    let job = json!({"peak_bytes": 400 * MIB, "is_peak_exact": true});
    assert_report("rank-0.vram rank-1.vram", json!({"devices": devices, "job_gpus": [job]}));
}

/// The tenant holds 512 MiB and a context of 256 MiB.
#[test]
fn a_monitors_log() {
    let gpu = |mib: u64| json!({"log": {"samples": 5, "used_bytes": {"maximum": (mib * MIB) as f64}}});
    for file in ["monitor.vram", "monitor.csv", "monitor.jsonl"] {
        assert_report(file, json!({"source": "simulator", "complete": true, "devices": [gpu(768), gpu(0)]}));
    }
}

#[test]
fn other_tools_files() {
    let leak = json!({"line": 30, "verdict": "growing", "bytes": 30 * MIB, "count": 30});
    let tensors = json!({
        "allocations": 61, "frees": 30, "peak_bytes": 180 * MIB, "live_bytes": 130 * MIB, "leaks": [leak],
    });
    for file in ["torch.pickle.gz", "torch-untimed.pickle.gz"] {
        assert_report(file, json!({"source": "pytorch", "devices": [tensors]}));
    }
    let gpus =
        [1390 * MIB, 500 * MIB].map(|peak| json!({"peak_device_used_bytes": peak, "log": {"samples": 40}}));
    for file in ["smi.csv", "smi-untimed.csv"] {
        assert_report(file, json!({"source": "nvidia-smi", "devices": gpus}));
    }
}
