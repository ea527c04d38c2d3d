//! The commands that look at GPUs, on two simulated ones. The test itself holds memory on the first.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use vramtrace::cudarc::driver::{CudaContext, CudaSlice};

use crate::golden::{assert_golden, unpin};
use crate::support::{csv_rows, here, list, metrics, on_simulator, run, vramtrace};

/// What depends on the moment, the machine or this test's process.
const VARYING: [&str; 10] = [
    "time",
    "pid",
    "user",
    "user_id",
    "command",
    "parent_pid",
    "parent_name",
    "age_seconds",
    "Hostname",
    "started_ticks",
];

fn hold_9_gib() -> CudaSlice<u8> {
    fs::write("/proc/self/comm", "tenant").unwrap();
    CudaContext::new(0).unwrap().default_stream().alloc_zeros(9 << 30).unwrap()
}

fn set_conditions(gpu: u32, conditions: Value) {
    fs::write(format!("gpu{gpu}.json"), conditions.to_string()).unwrap();
}

/// What each command prints and exits with, by its arguments.
fn outputs(commands: &[&str]) -> Value {
    let output = |arguments: &str| {
        let outcome = run(&mut vramtrace(arguments));
        let own_id = format!("{}:", std::process::id());
        let mut output = match arguments {
            _ if arguments.contains("--json") => outcome.json(),
            _ if arguments.contains("jsonl") => {
                outcome.stdout.lines().map(|line| line.parse::<Value>().unwrap()).collect()
            }
            _ if arguments.starts_with("pick") => json!(outcome.stdout),
            _ => csv_rows(&outcome.stdout.replace(&format!(",{own_id}"), ",PID:")),
        };
        // It is null outside a container.
        for part in ["rows", "devices", "diagnoses"] {
            output.get_mut(part).into_iter().for_each(|part| unpin(part, &["container"]));
        }
        if output.is_array() {
            unpin(&mut output, &["container"]);
        }
        json!({"exit_code": outcome.exit_code, "output": output})
    };
    commands.iter().map(|arguments| (*arguments, output(arguments))).collect()
}

#[test]
fn gpus_and_pick() {
    on_simulator(&[], || {
        let _held = hold_9_gib();
        let mut all = outputs(&[
            "gpus --json",
            "gpus --json --fields index,used,utilization,power-cap --devices 1",
            "gpus --csv",
            "gpus --csv --processes",
            "pick",
            "pick --count 2",
            "pick --count 2 --free 10GiB",
        ]);
        set_conditions(0, json!({"is_lost": true}));
        set_conditions(1, json!({"mig_instances": 2, "throttle_reasons": 0x1ff, "compute_mode": 3}));
        all["with trouble"] =
            outputs(&["gpus --json -f mig_instances,throttle_reasons,compute_mode,used,error"]);
        assert_golden("gpus", &all, &[&VARYING[..], &["error"]].concat());
    });
}

#[test]
fn doctor() {
    on_simulator(&[("VRAMTRACE_DEVICE_FOLDER", ".")], || {
        let _held = hold_9_gib();
        let healthy = outputs(&["doctor --json"]);
        set_conditions(0, json!({"busy_percent": 0, "uncorrected_errors": 2, "throttle_reasons": 0x40}));
        set_conditions(1, json!({"is_lost": true}));
        let ill = outputs(&["doctor --json --wait 12ms"]);
        set_conditions(1, json!({"is_denied": true}));
        let unknown = outputs(&["doctor --json --wait 12ms --devices 1"]);
        let no_nvml = run(vramtrace("doctor --json").env("VRAMTRACE_SIM_NVML", "mismatch")).json();
        let all = json!({"healthy": healthy, "ill": ill, "unknown": unknown, "no NVML": no_nvml});
        assert_golden("doctor", &all, &VARYING);
    });
}

#[test]
fn the_self_test_keeps_its_shape_and_its_names() {
    let mut result = run(&mut vramtrace("doctor --self-test --simulate --json")).json();
    // A busy machine can leave a check unknown, so the end-to-end tests judge these.
    assert!(["passed", "unknown"].contains(&result["status"].as_str().unwrap()), "{result:#}");
    unpin(&mut result, &["expected", "recorded", "observed", "why_not", "holds"]);
    for part in ["checks", "facts"] {
        let by_name =
            list(&result[part]).iter().map(|entry| (entry["name"].as_str().unwrap(), entry.clone()));
        result[part] = by_name.collect();
    }
    assert_golden("self-test", &result, &["status", "seconds", "unrecorded_ns", "recorded_ns", "assumed"]);
}

#[test]
fn the_monitors_rows() {
    on_simulator(&[], || {
        let _held = hold_9_gib();
        // The first sample has no earlier one to work out the activity from.
        let all = outputs(&[
            "monitor -n 1",
            "monitor -n 1 --processes",
            "monitor -n 1 --format jsonl",
            "monitor -n 2 -i 10ms -d 0 -f index,used",
        ]);
        assert_golden("monitor", &all, &VARYING);
    });
}

#[test]
fn an_alerts_variables() {
    on_simulator(&[], || {
        let _held = hold_9_gib();
        set_conditions(0, json!({"busy_percent": 0, "temperature_celsius": 91}));
        let mut monitor = vramtrace("monitor -n 3 -i 10ms --hold 1ms -d 0");
        monitor.args(["--alert-memory", "50%", "--alert-temperature", "85", "--alert-idle", "1GiB"]);
        monitor.args(["--on-alert", "env | grep ^VRAMTRACE_ALERT >\"$VRAMTRACE_ALERT.txt\""]);
        run(monitor.current_dir(here(""))).succeeded();
        let variables = |kind| {
            let text = fs::read_to_string(format!("{kind}.txt")).unwrap();
            (kind, text.lines().filter_map(|line| line.split_once('=')).collect::<Value>())
        };
        let all = ["memory", "temperature", "idle"].map(variables).into_iter().collect();
        assert_golden(
            "alerts",
            &all,
            &["VRAMTRACE_ALERT_MESSAGE", "VRAMTRACE_ALERT_TIME", "VRAMTRACE_ALERT_PID"],
        );
    });
}

/// The status, the content type and the body.
fn http(address: &str, request: &str) -> (u16, String, String) {
    let (mut connection, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    connection.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    connection.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    let content_type =
        head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-type: ").map(str::to_owned));
    (head.split(' ').nth(1).unwrap().parse().unwrap(), content_type.unwrap_or_default(), body.to_owned())
}

#[test]
fn the_monitors_routes_and_metrics() {
    on_simulator(&[], || {
        let _held = hold_9_gib();
        set_conditions(1, json!({"mig_instances": 1}));
        let mut command = vramtrace("monitor --listen 0 -i 150ms --duration 60s");
        let mut monitor = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(monitor.stderr.take().unwrap()).lines().map(Result::unwrap);
        let address =
            said.find_map(|line| Some(line.split_once("http://")?.1.split('/').next()?.to_owned())).unwrap();

        // The activity takes two samples.
        let began = Instant::now();
        while !http(&address, "GET /metrics").2.contains("\nDCGM_FI_PROF_SM_ACTIVE{") {
            assert!(began.elapsed() < Duration::from_secs(50), "no activity was served");
            std::thread::sleep(Duration::from_millis(20));
        }
        let (_, content_type, text) = http(&address, "GET /metrics");
        let requests = ["GET /metrics", "GET /metrics?any=query", "HEAD /metrics"];
        let routes: Value =
            requests.map(|request| (request, http(&address, request).0)).into_iter().collect();
        monitor.kill().and_then(|()| monitor.wait()).unwrap();

        assert!(address.starts_with("127.0.0.1:"), "{address}");
        let mut metrics = metrics(&text);
        // The labels are the same for every figure of a GPU, so the golden file has them once.
        let labels = metrics["vramtrace_gpu_up"]["series"].clone();
        for (name, metric) in metrics.as_object_mut().unwrap() {
            for series in
                metric["series"].as_array_mut().unwrap().iter_mut().filter(|_| name != "vramtrace_gpu_up")
            {
                let Some(gpu) = series["gpu"].as_str().map(|index| index.parse::<usize>().unwrap()) else {
                    continue;
                };
                for (label, value) in labels[gpu]
                    .as_object()
                    .unwrap()
                    .iter()
                    .filter(|(label, _)| !["=", "gpu"].contains(&label.as_str()))
                {
                    assert_eq!(series.as_object_mut().unwrap().remove(label).as_ref(), Some(value), "{name}");
                }
            }
        }
        let all = json!({"content_type": content_type, "routes": routes, "metrics": metrics});
        assert_golden("monitor-metrics", &all, &VARYING);
    });
}
