//! Estimates beside what transformers makes of the same configs. `conformance/run` runs these.

#[expect(dead_code, reason = "these tests write no files of their own")]
mod support;

use std::path::PathBuf;

fn installed(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set: use conformance/run")).into()
}

mod shared_cases {
    use serde_json::{Value, json};
    use vramtrace_estimate::{Certainty, Workload};

    use super::{installed, support::estimate_of};

    #[test]
    #[ignore = "needs public models' configs: the conformance suite runs it"]
    fn public_models_have_their_parameters_and_kv_cache() {
        let folder = installed("VRAMTRACE_CASES_DIR");
        let cases: Value =
            serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
        let models: Vec<_> =
            cases.as_object().unwrap().iter().filter(|(name, _)| name.starts_with("models/")).collect();
        let mut wrong = Vec::new();
        for (name, case) in &models {
            let estimate = |workload| estimate_of(&folder.join(name), &workload).unwrap();
            let (plain, wide) = (
                estimate(Workload::default()),
                estimate(Workload { kv_dtype: "f16".parse().ok(), ..Workload::default() }),
            );
            let found = json!({"parameters": plain.parameters, "kv_dtype": plain.kv_dtype.to_string(),
                "kv_bytes_per_token_16bit_all_layers": wide.kv_bytes_per_token});
            let is_right = |(key, value): (&String, &Value)| match &**key {
                "weights_bytes_about" => {
                    plain.weights.bytes.0.abs_diff(value.as_u64().unwrap()) < plain.weights.bytes.0 / 100
                }
                _ => value.is_null() || found[key] == *value,
            };
            if !case["expected"].as_object().unwrap().iter().all(is_right)
                || plain.kv.unwrap().certainty != Certainty::Exact
            {
                wrong.push(format!("{name}: {found} {:?}", plain.notes));
            }
        }
        assert!(wrong.is_empty() && !models.is_empty(), "{wrong:#?}");
    }
}

mod transformers {
    mod slow {
        use std::process::Command;

        use serde_json::Value;
        use vramtrace_estimate::Workload;

        use crate::{installed, support::estimate_of};

        #[test]
        #[ignore = "needs transformers: conformance/run --all runs it"]
        fn every_family_has_the_parameters_and_the_cache_of_its_class() {
            let (root, folder) = (installed("VRAMTRACE_FRAMEWORKS_DIR"), tempfile::tempdir().unwrap());
            let packages = ["transformers-5", "torch-2.11.0", "packages"]
                .map(|name| root.join(name).join("site-packages"));
            let output = Command::new(root.join("python-3.11/bin/python"))
                .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../conformance/frameworks/model_sizes.py"))
                .env("PYTHONPATH", std::env::join_paths(packages).unwrap())
                .current_dir(folder.path())
                .output()
                .unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let cases: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
            let mut wrong = Vec::new();
            for case in &cases {
                let workload = Workload {
                    tokens: case["tokens"].as_u64(),
                    dtype: "f32".parse().ok(),
                    ..Workload::default()
                };
                let found = estimate_of(&folder.path().join(case["folder"].as_str().unwrap()), &workload);
                let cached = case["cached_values"].as_u64();
                match found.map(|found| {
                    (found.parameters, cached.and(found.kv).map(|kv| kv.bytes.0 / 4), found.notes)
                }) {
                    Ok((parameters, values, _))
                        if (parameters, values) == (case["parameters"].as_u64(), cached) => {}
                    found => wrong.push(format!("{case}: {found:?}")),
                }
            }
            assert!(wrong.is_empty() && cases.len() > 60, "{wrong:#?}");
        }
    }
}
