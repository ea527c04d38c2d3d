//! Estimates of public models, beside what transformers made of their configs. `conformance/run` runs this.

#[expect(dead_code, reason = "this test writes no files of its own")]
mod support;

mod shared_cases {
    use serde_json::{Value, json};
    use vramtrace_estimate::{Certainty, Workload};

    use super::support::estimate_of;

    #[test]
    #[ignore = "needs public models' configs: the conformance suite runs it"]
    fn public_models_have_their_parameters_and_kv_cache() {
        let folder =
            std::path::PathBuf::from(std::env::var_os("VRAMTRACE_CASES_DIR").expect("use conformance/run"));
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
