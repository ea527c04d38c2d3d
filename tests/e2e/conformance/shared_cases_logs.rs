//! Logs that people have, each with its right figures.

/// `conformance/run` skips tests by this name when it has no folder of cases.
mod shared_cases {
    use serde_json::Value;

    use crate::conformance::installed;
    use crate::support::*;

    const MIB: f64 = (1 << 20) as f64;

    fn path(name: &str) -> String {
        format!("'{}/files/{name}'", installed("VRAMTRACE_CASES_DIR"))
    }

    fn expected(name: &str) -> Value {
        let text = std::fs::read_to_string(installed("VRAMTRACE_CASES_DIR") + "/expected.json").unwrap();
        text.parse::<Value>().unwrap()[format!("files/{name}")]["expected"].take()
    }

    /// Of a complete report. A log that is refused is given the columns that the refusal suggests.
    fn devices(name: &str, is_refused: bool) -> Vec<Value> {
        let (lab, mut arguments) = (Lab::new(), path(name));
        if is_refused {
            let refusal = lab.refusal(&format!("vramtrace report {arguments}"));
            arguments += &format!(" --columns {}", refusal.rsplit_once("--columns ").unwrap().1.trim());
        }
        let report = lab.report(&arguments);
        assert_eq!(report["complete"], true, "{name}");
        list(&report["devices"]).to_vec()
    }

    fn mebibytes(bytes: &Value) -> Option<f64> {
        bytes.as_f64().map(|bytes| bytes / MIB)
    }

    fn peak(device: &Value) -> Option<f64> {
        mebibytes(&device["peak_device_used_bytes"])
    }

    #[test]
    #[ignore = "needs the folder of cases: the conformance suite runs it"]
    fn loops_give_each_gpus_samples_and_peak() {
        for (name, is_refused) in [
            ("table-loop-530.log", false),
            ("table-loop-565.log", false),
            ("table-loop-580.log", false),
            ("noheader-nounits-separators.log", true),
        ] {
            let (devices, gpus) = (devices(name, is_refused), &expected(name)["gpus"]);
            assert_eq!(devices.len(), gpus.as_object().unwrap().len(), "{name}");
            for device in &devices {
                let gpu = &gpus[device["index"].to_string()];
                assert_eq!(device["log"]["samples"], gpu["samples"], "{name}");
                assert_eq!(peak(device), gpu["peak_used_mib"].as_f64(), "{name}");
            }
        }
    }

    #[test]
    #[ignore = "needs the folder of cases: the conformance suite runs it"]
    fn single_readings_give_the_memory_used() {
        for name in ["smi-q.txt", "smi-q-x.xml"] {
            let ([device], expected) = (&*devices(name, false), expected(name)) else { panic!("{name}") };
            assert_eq!(
                [peak(device), mebibytes(&device["capacity_bytes"])],
                ["used_mib", "total_mib"].map(|key| expected[key].as_f64())
            );
            assert_eq!(list(&device["log"]["processes"]).len(), 2);
        }
        let expected = expected("gpustat.txt");
        assert_eq!(
            devices("gpustat.txt", false).iter().map(peak).collect::<Vec<_>>(),
            vec![expected["used_mib_each"].as_f64(); expected["gpus"].as_u64().unwrap() as usize]
        );
    }

    #[test]
    #[ignore = "needs the folder of cases: the conformance suite runs it"]
    fn accounting_gives_each_processs_peak_and_no_sum() {
        let (log, expected) =
            (&devices("accounted-apps.csv", false)[0]["log"], expected("accounted-apps.csv"));
        assert_eq!([&log["used_bytes"], &log["processes_used_bytes"]], [&Value::Null; 2]);
        assert_eq!(list(&log["processes"]).len(), 5);
        for process in list(&log["processes"]) {
            let right = expected["max_mib_by_pid"][process["pid"].to_string()].as_f64();
            assert_eq!(mebibytes(&process["used_bytes"]["maximum"]), right);
        }
    }

    #[test]
    #[ignore = "needs the folder of cases: the conformance suite runs it"]
    fn every_scripts_log_is_the_same_run() {
        for (name, is_refused) in [
            ("host-and-gpu-memory.csv", false),
            ("two-hosts.csv", false),
            ("gib-without-unit.csv", true),
            ("gpus-and-processes.log", false),
            ("chinese-header.csv", false),
            ("date-before-header.log", false),
            ("date-before-rows.log", true),
            ("gpustat.jsonl", false),
        ] {
            let [climbing, level] = &*devices(name, is_refused) else { panic!("{name}") };
            let figures = [
                (&climbing["log"]["used_bytes"]["minimum"], 1000.0, 6.0),
                (&climbing["peak_device_used_bytes"], 6900.0, 6.0),
                (&level["peak_device_used_bytes"], 20_000.0, 6.0),
                (&climbing["log"]["growth"]["bytes_per_second"], 20.0, 0.2),
            ];
            // Some of the logs are rounded to a hundredth of a GiB.
            for (found, right, rounding) in figures {
                assert!((mebibytes(found).unwrap() - right).abs() < rounding, "{name}: {found}");
            }
            assert!([climbing, level].iter().all(|gpu| list(&gpu["log"]["processes"]).is_empty()), "{name}");
        }
    }
}
