//! `monitor`: its logs, its metrics and its alerts.

use std::time::Duration;

use serde_json::{Value, json};

use super::*;

#[test]
fn a_log_opens_in_report_with_its_tracks_its_processes_and_its_growth() {
    let rig = Rig::new();
    let tenants = [rig.start(0, "./tenant 1024"), rig.start(3, "./tenant 2 leaks")];
    rig.set(0, json!({"power_watts": null, "temperature_celsius": 66}));
    let summary =
        one_line(&rig.sh("vramtrace monitor --interval 40ms --count 40 -o log.vram").succeeded().stderr);
    let steady = format!("process {} (tenant) 1.25 GiB 1.25 GiB 1.25 GiB", tenants[0].pid());
    assert!(
        summary.contains("40 samples") && summary.contains(&steady) && summary.contains("power unknown"),
        "{summary}"
    );

    let report = rig.lab.report("log.vram");
    let (gpu, findings) = (&report["devices"][0], list(&report["findings"]));
    assert_eq!(
        json!([report["source"], report["complete"], gpu["allocations"], gpu["peak_bytes"]]),
        json!(["simulator", true, null, null])
    );
    assert_eq!(
        json!([
            gpu["peak_device_used_bytes"],
            gpu["log"]["temperature_celsius"]["mean"],
            gpu["log"]["power_watts"]
        ]),
        json!([1024 * MIB + 2 * CONTEXT, 66.0, null])
    );
    assert_eq!((finding_kinds(&report), &findings[0]["device"]), (vec!["device_growth"], &json!(3)));
    assert!(findings[0]["details"][0].as_str().unwrap().contains(&format!("process {}", tenants[1].pid())));
    assert!(rig.lab.text("log.vram").contains(&steady));
    assert_eq!(rig.sh("vramtrace check log.vram --no-leaks").status.code(), Some(1));

    let mut window = crate::viewer::window::Window::open(rig.lab.path("log.vram"));
    window.read(&format!("process {}", tenants[1].pid()));
    window.click("GPU 0");
    window.read("temperature: minimum 66 °C, mean 66 °C, maximum 66 °C");
    window.read("power: unknown");
}

#[test]
fn killed_at_any_moment_it_leaves_whole_rows() {
    let rig = Rig::new();
    let _tenant = rig.start(0, "./tenant 2 leaks");
    for round in 0..12 {
        let file = format!("{round}.{}", ["csv", "jsonl", "vram"][round % 3]);
        let mut monitor =
            Running::start(rig.command(&format!("exec vramtrace monitor --interval 10ms -o {file}")));
        eventually(|| std::fs::metadata(rig.lab.path(&file)).is_ok_and(|found| found.len() > 0));
        // Any delay will do. These spread the kills over the monitor's writes.
        std::thread::sleep(Duration::from_micros(7_300 * round as u64));
        monitor.end_by("KILL");
        if file.ends_with("vram") {
            let report = rig.lab.report(&file);
            assert_eq!(
                (&report["recordings"][0]["flaws"], list(&report["devices"]).len()),
                (&json!([{"kind": "cut_short"}]), 8)
            );
            continue;
        }
        let log = rig.read(&file);
        let is_whole = |row: &str| {
            if file.ends_with("csv") {
                row.split(',').count() == 19
            } else {
                serde_json::from_str::<Value>(row).is_ok()
            }
        };
        assert!(log.lines().count() > 1 && log.ends_with('\n') && log.lines().all(is_whole), "{log}");
    }
}

#[test]
fn it_stops_at_a_signal_a_duration_or_a_closed_pipe_and_keeps_an_earlier_log() {
    let rig = Rig::new();
    let mut monitor = Running::start(rig.command("exec vramtrace monitor --interval 1h -o log.csv 2> said"));
    eventually(|| rig.read("log.csv").lines().count() == 9);
    assert!(monitor.end_by("TERM").success() && rig.read("said").contains("1 sample in"));
    rig.sh("vramtrace monitor --interval 1h --duration 30min --devices 1 -o log.csv").succeeded();
    assert_eq!(["log.csv", "log.csv.1"].map(|file| rig.read(file).lines().count()), [2, 9]);
    assert!(
        rig.sh("vramtrace monitor --interval 10ms | head -n 1")
            .succeeded()
            .stdout
            .starts_with("time,source,index")
    );
    let full = rig.sh("vramtrace monitor -o /dev/full");
    assert!(
        full.status.code() == Some(2) && full.stderr.contains("cannot write to /dev/full"),
        "{}",
        full.stderr
    );
}

#[test]
fn metrics_have_dcgms_names_and_leave_out_what_is_unknown() {
    let rig = Rig::new();
    let tenant = rig.start(2, "./tenant 1024");
    rig.set(2, json!({"fan_percent": null}));
    let (_monitor, address) = serving(&rig);
    let value = |name: &str| {
        let text = http(&address, "GET /metrics");
        Some(
            text.lines()
                .find(|line| line.starts_with(&format!("{name}{{gpu=\"2\",")))?
                .rsplit_once(' ')?
                .1
                .to_owned(),
        )
    };
    eventually(|| value("DCGM_FI_PROF_SM_ACTIVE").is_some_and(|ratio| ratio == "0.6"));
    let names = [
        "DCGM_FI_DEV_FB_USED",
        "DCGM_FI_DEV_GPU_UTIL",
        "DCGM_FI_DEV_FAN_SPEED",
        "vramtrace_process_used_bytes",
    ];
    assert_eq!(json!(names.map(value)), json!(["1280", "80", null, (1280 * MIB).to_string()]));
    assert!(
        http(&address, "GET /metrics").contains(&format!("source=\"simulator\",pid=\"{}\"", tenant.pid()))
    );
    assert!(http(&address, "GET /other").contains("404"));

    rig.set(2, json!({"is_lost": true}));
    eventually(|| value("vramtrace_gpu_up").is_some_and(|up| up == "0"));
    assert_eq!(value("DCGM_FI_DEV_FB_USED"), None);
}

#[test]
fn each_alert_fires_once_on_its_gpu_and_its_command_gets_the_values_as_data() {
    let rig = Rig::new();
    let _healthy = rig.start(0, "./tenant 4000");
    let full = rig.start(1, "./tenant 15000 renames '$(touch pwned)'");
    let _others = [rig.start(3, "./tenant 2 leaks"), rig.start(4, "./tenant 2000")];
    rig.set(2, json!({"temperature_celsius": 91}));
    rig.set(4, json!({"busy_percent": 0}));
    rig.set(5, json!({"is_lost": true}));
    rig.set(6, json!({"temperature_celsius": null}));
    let alerts = "--alert-memory 90% --alert-temperature 85 --alert-growth 1500ms --alert-idle --hold 200ms";
    let command = r#"echo "$VRAMTRACE_ALERT $VRAMTRACE_ALERT_STATE $VRAMTRACE_ALERT_GPU|$VRAMTRACE_ALERT_VALUE|$VRAMTRACE_ALERT_PROCESS|$VRAMTRACE_ALERT_SECONDS_LEFT" >> fired"#;
    let mut monitor = Running::start(rig.command(&format!(
        "exec vramtrace monitor -i 40ms -o log.csv {alerts} --on-alert '{command}' 2> said"
    )));
    eventually(|| rig.read("fired").lines().count() >= 5);
    drop(full);
    eventually(|| rig.read("fired").contains("memory cleared"));
    assert!(monitor.end_by("INT").success());

    let (fired, said) = (rig.read("fired"), rig.read("said"));
    let mut alerts: Vec<_> = fired.lines().map(|line| line.split('|').next().unwrap()).collect();
    alerts.sort();
    assert_eq!(
        alerts,
        [
            "growth firing 3",
            "idle firing 4",
            "memory cleared 1",
            "memory firing 1",
            "temperature firing 2",
            "unreadable firing 5"
        ]
    );
    assert!(
        fired.contains("memory firing 1|94.6|$(touch pwned)|\n") && !rig.lab.path("pwned").exists(),
        "{fired}"
    );
    let left: f64 = fired
        .lines()
        .find(|line| line.starts_with("growth"))
        .unwrap()
        .rsplit('|')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!(
        left > 10.0
            && said.contains("ALERT growth: Simulated GPU 3 climbs steadily")
            && said.contains("the card is full in"),
        "{said}"
    );
    assert_eq!(said.matches("the temperature alert cannot fire on GPU 6").count(), 1);
}
