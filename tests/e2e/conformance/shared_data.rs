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
