//! NVIDIA's own NVML client and gpustat read from the simulator what vramtrace does.

use serde_json::{Value, json};

use super::installed;
use crate::support::*;
use crate::watch::Rig;

#[test]
#[ignore = "needs nvidia-ml-py: the conformance suite runs it"]
fn nvidia_ml_py_reads_the_same_figures() {
    let lab = Lab::with("ledger");
    lab.build("hold.c", "hold", "");
    let on_machine = |command: &str| format!("VRAMTRACE_SIM_MACHINE=machine exec vramtrace {command}");
    let mut neighbour = start_until_ready(lab.command(&on_machine("simulate -- ./hold 1000000000 wait")));
    let mut recording =
        start_until_ready(lab.command(&on_machine("record --simulate -- ./ledger every_line")));
    let python = format!(
        "simulate -- env PYTHONPATH='{}' python3 '{REPOSITORY}/tests/programs/read_nvml.py'",
        installed("VRAMTRACE_PYTHON_DIR")
    );
    let theirs: Value = serde_json::from_str(&lab.sh(&on_machine(&python)).succeeded().stdout).unwrap();
    assert!(recording.wait().unwrap().success() && neighbour.wait().unwrap().success());

    let report = lab.report("run.vram");
    let (device, pid) = (&report["devices"][0], report["recordings"][0]["pid"].to_string());
    let ledger = &device["end_ledger"];
    let line =
        |name: &str| &list(&ledger["lines"]).iter().find(|line| line["name"] == name).unwrap()["bytes"];
    let neighbours: Vec<_> = theirs["processes"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(other, _)| **other != pid)
        .map(|(_, used)| used)
        .collect();
    assert_eq!(
        json!([
            device["uuid"],
            ledger["nvml_bytes"],
            ledger["free_bytes"],
            line("driver_reserved"),
            ledger["process_bytes"],
            [line("other_processes")]
        ]),
        json!([
            theirs["uuid"],
            theirs["used_with_reserved"],
            theirs["free"],
            theirs["reserved"],
            known(&theirs["processes"][&pid]),
            neighbours
        ]),
    );
}

#[test]
#[ignore = "needs nvidia-ml-py and gpustat: the conformance suite runs it"]
fn gpus_agrees_with_nvidia_ml_py_and_gpustat_on_eight_gpus() {
    let rig = Rig::new();
    let _tenants = [(0, 1000), (0, 3000), (2, 500), (5, 9000), (7, 2)]
        .map(|(gpu, size)| rig.start(gpu, &format!("./tenant {size}")));
    for gpu in 0..8 {
        let sensors = json!({"busy_percent": 11 + gpu, "temperature_celsius": 50 + gpu, "fan_percent": 70 + gpu, "power_watts": 200 + gpu,
            "throttle_reasons": gpu % 2 * 4, "corrected_errors": 2 * gpu, "uncorrected_errors": gpu});
        rig.set(gpu, sensors);
    }
    let python = |arguments: String| -> Value {
        let script = format!("PYTHONPATH='{}' python3 {arguments}", installed("VRAMTRACE_PYTHON_DIR"));
        serde_json::from_str(&rig.sh(&script).succeeded().stdout).unwrap()
    };
    let (ours, nvidias) = (rig.json("gpus"), python(format!("'{REPOSITORY}/tests/programs/read_gpus.py'")));
    let gpustats = python("-m gpustat --json".to_owned());
    assert_eq!([&ours["devices"], &nvidias, &gpustats["gpus"]].map(|gpus| list(gpus).len()), [8; 3]);
    assert_eq!(list(&ours["devices"]).iter().map(|gpu| list(&gpu["processes"]).len()).sum::<usize>(), 5);
    for (index, gpu) in list(&ours["devices"]).iter().enumerate() {
        nvidias[index]
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(field, theirs)| assert_eq!(&gpu[field], theirs, "{field} of {index}"));

        let (theirs, mib) = (&gpustats["gpus"][index], |bytes: &Value| bytes.as_u64().unwrap() >> 20);
        assert_eq!(
            json!([
                gpu["uuid"],
                mib(&gpu["used_bytes"]),
                mib(&gpu["total_bytes"]),
                gpu["utilisation_percent"],
                gpu["temperature_celsius"],
                gpu["fan_percent"]
            ]),
            json!(
                ["uuid", "memory.used", "memory.total", "utilization.gpu", "temperature.gpu", "fan.speed"]
                    .map(|field| known(&theirs[field]))
            )
        );
        let mut own: Vec<_> = list(&gpu["processes"])
            .iter()
            .map(|each| json!([each["pid"], each["user"], each["name"], mib(&each["used_bytes"])]))
            .collect();
        own.sort_by_key(|process| process[0].as_u64());
        let listed = list(&theirs["processes"])
            .iter()
            .map(|each| json!(["pid", "username", "command", "gpu_memory_usage"].map(|field| &each[field])));
        assert_eq!(own, listed.collect::<Vec<_>>());
    }
}
