//! Real models' configs, and what engines logged for them.

use serde_json::Value;

use super::installed;
use crate::support::*;

fn expected() -> Value {
    serde_json::from_slice(
        &std::fs::read(format!("{}/expected.json", installed("VRAMTRACE_DATA_DIR"))).unwrap(),
    )
    .unwrap()
}

fn estimate(lab: &Lab, file: &str, flags: &str) -> Value {
    lab.json(&format!("estimate '{}/{file}' --dtype bf16 {flags}", installed("VRAMTRACE_DATA_DIR")))
}

#[test]
#[ignore = "needs the data folder: the conformance suite runs it"]
fn each_config_has_its_parameters_weights_and_kv_size() {
    let (lab, expected) = (Lab::new(), expected());
    let configs: Vec<_> =
        expected.as_object().unwrap().iter().filter(|(file, _)| file.starts_with("configs/")).collect();
    assert!(!configs.is_empty());
    for (file, entry) in configs {
        let (found, expected) = (estimate(&lab, file, "--tokens 1"), &entry["expected"]);
        assert_eq!(
            ["parameters", "weights_bytes", "kv_bytes"].map(|field| &found[field]),
            ["parameters", "weights_bytes_16bit", "kv_bytes_per_token_16bit_all_layers"]
                .map(|field| &expected[field]),
            "{file}"
        );
    }
}

#[test]
#[ignore = "needs the data folder: the conformance suite runs it"]
fn engines_logged_the_same_sizes() {
    let (lab, expected) = (Lab::new(), expected());
    let mut compared = 0;
    for log in list(&expected["engine_logs"]).iter().filter(|log| log["config"].is_string()) {
        let (file, logged) = (format!("configs/{}", log["config"].as_str().unwrap()), &log["figures"]);
        let (tokens, ranks) = (logged["tokens"].as_u64(), logged["ranks"].as_u64().unwrap_or(1));
        // Engines hold tables beside their weights. llama.cpp keeps more than the window, and the entry says so.
        for (figure, source, field, flags, unit, tolerance) in [
            ("weights_gib", logged, "weights_bytes", "", 1 << 30, 0.005),
            ("weights_gib_per_rank", logged, "weights_bytes", "", 1 << 30, 0.005),
            ("kv_gib", logged, "kv_bytes", "", 1 << 30, 0.001),
            ("kv_mib", logged, "kv_bytes", "", 1 << 20, 0.0),
            ("kv_mib_full", logged, "kv_bytes", "--keep-all-kv", 1 << 20, 0.0),
            ("kv_mib_sliding", &log["computed_from_config"], "kv_bytes", "", 1 << 20, 0.0),
        ] {
            let Some(theirs) = source[figure].as_f64().filter(|_| tokens.is_some() || field != "kv_bytes")
            else {
                continue;
            };
            let found =
                estimate(&lab, &file, &format!("--tokens {} --tp {ranks} {flags}", tokens.unwrap_or(1)));
            let ours = found[field].as_f64().unwrap() / f64::from(unit);
            assert!((ours / theirs - 1.0).abs() <= tolerance, "{figure} is {ours} for {log}");
            compared += 1;
        }
    }
    assert!(compared >= 12, "{compared}");
}

/// Each file in a folder of the data, with its path, its entry and its report.
fn reported(lab: &Lab, folder: &str) -> Vec<(String, Value, Value)> {
    let (expected, data) = (expected(), installed("VRAMTRACE_DATA_DIR"));
    let files = std::fs::read_dir(format!("{data}/{folder}"))
        .unwrap()
        .map(|file| format!("{folder}/{}", file.unwrap().file_name().display()));
    let all: Vec<_> = files
        .map(|file| {
            let columns = expected[&file]["columns"]
                .as_str()
                .map_or(String::new(), |columns| format!("--columns {columns}"));
            (
                format!("{data}/{file}"),
                expected[&file]["expected"].clone(),
                lab.report(&format!("'{data}/{file}' {columns}")),
            )
        })
        .collect();
    assert!(!all.is_empty());
    all
}

#[test]
#[ignore = "needs the data folder: the conformance suite runs it"]
fn each_pytorch_snapshot_has_its_figures_and_exports_them() {
    let lab = Lab::new();
    for (file, expected, report) in reported(&lab, "torch") {
        let ([device], expected) = (list(&report["devices"]), &expected["0"]) else { panic!("{file}") };
        let figure = |path: &str| device.pointer(path).and_then(Value::as_u64).unwrap();
        let action = |name: &str| expected["actions"][name].as_u64().unwrap_or(0);
        let found = [
            ("final_requested_bytes", figure("/live_bytes")),
            (
                "final_allocated_block_bytes",
                figure("/cache/requested_bytes") + figure("/cache/rounding_bytes"),
            ),
            ("final_reserved_bytes", figure("/cache/reserved_bytes")),
            ("peak_requested_bytes", figure("/peak_bytes")),
            ("peak_reserved_bytes", figure("/peak_reserved_bytes")),
            ("frees_without_alloc", figure("/frees_of_earlier_blocks")),
        ];
        found.into_iter().for_each(|(name, found)| assert_eq!(expected[name], found, "{name} of {file}"));
        let counts = [action("alloc"), action("free_completed"), list(&expected["oom"]).len() as u64];
        assert_eq!(["/allocations", "/frees", "/failed_allocations"].map(figure), counts, "{file}");
        assert!(report["source"] == "pytorch" && !finding_kinds(&report).contains(&"leak"), "{file}");
        let lines: Vec<_> = list(&device["peak_sites"]).iter().filter(|site| site["line"].is_u64()).collect();
        assert!(
            !lines.is_empty()
                && lines
                    .iter()
                    .all(|site| site["is_own"] == true && site["file"].as_str().unwrap().ends_with(".py")),
            "{file}"
        );

        assert!(
            ["pytorch", "perfetto"]
                .into_iter()
                .all(|format| !super::exports::is_labelled_and_agrees(&lab, &file, format))
        );
        let (rows, _) = super::exports::pprof(&lab, &format!("'{file}'"));
        assert_eq!(device["peak_bytes"], rows.iter().map(|(_, bytes)| bytes).sum::<i64>(), "{file}");
    }
}

#[test]
#[ignore = "needs the data folder: the conformance suite runs it"]
fn each_log_has_its_figures() {
    let mebibytes = |bytes: &Value| bytes.as_f64().map(|bytes| bytes / f64::from(1 << 20));
    for (file, expected, report) in reported(&Lab::new(), "smi") {
        let [device] = list(&report["devices"]) else { panic!("{file}") };
        let (log, gpu) = (&device["log"], &expected["gpus"]["0"]);
        assert!(report["source"] == "nvidia-smi" && report["complete"] == true, "{file}");
        assert_eq!(mebibytes(&device["peak_device_used_bytes"]), gpu["peak_used_mib"].as_f64(), "{file}");
        if let Some(by_pid) = expected["used_mib_by_pid"].as_object() {
            assert_eq!(
                (list(&log["processes"]).len(), mebibytes(&log["processes_used_bytes"]["maximum"])),
                (by_pid.len(), expected["sum_mib"].as_f64())
            );
            for process in list(&log["processes"]) {
                assert_eq!(
                    mebibytes(&process["used_bytes"]["maximum"]),
                    by_pid[&process["pid"].to_string()].as_f64()
                );
            }
        } else {
            let samples = log["samples"].as_u64().unwrap();
            assert_eq!(
                [&gpu["samples"], &gpu["missing"]],
                [samples, samples - log["used_bytes"]["samples"].as_u64().unwrap_or(0)],
                "{file}"
            );
        }
    }
}
