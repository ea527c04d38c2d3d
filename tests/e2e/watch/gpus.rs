//! `gpus` and `pick`.

use serde_json::{Value, json};

use super::*;

fn pick(fields: &[&str], object: &Value) -> Value {
    fields.iter().map(|field| object[field].clone()).collect()
}

#[test]
fn each_gpu_is_listed_with_its_processes_whatever_ails_the_others() {
    let rig = Rig::new();
    let tenants =
        [rig.start(0, "./tenant 1024"), rig.start(0, "./tenant 2048"), rig.start(5, "./tenant 512")];
    rig.set(
        0,
        json!({"temperature_celsius": 71, "throttle_reasons": 0x24, "mps_clients": [tenants[0].pid()]}),
    );
    rig.set(1, json!({"is_lost": true}));
    rig.set(2, json!({"fan_percent": null, "power_watts": null, "has_gpm": false, "graphics": {"4000000": 64 * MIB}}));
    rig.set(5, json!({"mig_instances": 2}));
    let listed = rig.json("gpus");
    let devices = list(&listed["devices"]);
    assert_eq!((devices.len(), &listed["source"]), (8, &json!("simulator")));
    assert_eq!(
        pick(
            &[
                "used_bytes",
                "total_bytes",
                "temperature_celsius",
                "throttle_reasons",
                "sm_activity_percent",
                "error"
            ],
            &devices[0]
        ),
        json!([3072 * MIB + 2 * CONTEXT, CARD, 71, ["power_cap", "software_thermal"], 60.0, null])
    );
    let processes = |gpu: usize| {
        list(&devices[gpu]["processes"])
            .iter()
            .map(|own| pick(&["pid", "used_bytes", "kind", "command"], own))
            .collect::<Value>()
    };
    assert_eq!(
        processes(0),
        json!([
            [tenants[1].pid(), 2048 * MIB + CONTEXT, "compute", "./tenant 2048"],
            [tenants[0].pid(), 1024 * MIB + CONTEXT, "mps", "./tenant 1024"]
        ])
    );
    assert_eq!(
        devices[0]["processes"][0]["user"],
        rig.sh("id -un 2>/dev/null || id -u").stdout.lines().last().unwrap()
    );
    assert_eq!(
        pick(&["index", "used_bytes", "processes", "error"], &devices[1]),
        json!([1, null, null, "it has fallen off the bus"])
    );
    assert_eq!(
        pick(&["fan_percent", "power_watts", "sm_activity_percent", "temperature_celsius"], &devices[2]),
        json!([null, null, null, 45])
    );
    assert_eq!(processes(2), json!([[4_000_000, 64 * MIB, "graphics", null]]));
    assert_eq!(
        json!([devices[5]["mig_instances"][0]["used_bytes"], devices[5]["processes"][0]["pid"]]),
        json!([512 * MIB + CONTEXT, tenants[2].pid()])
    );

    let table = rig.sh("vramtrace gpus").succeeded().stdout;
    assert!(
        table.starts_with("SIMULATED") && table.lines().all(|line| line.chars().count() <= 80),
        "{table}"
    );
    assert!(one_line(&table).contains("2 Simulated GPU 64.00 MiB 16.00 GiB 0% 45 °C unknown"), "{table}");
    let csv = rig
        .sh("vramtrace gpus --csv --devices 2,0 --fields index,used,fan | cut -d, -f2-")
        .succeeded()
        .stdout;
    assert_eq!(
        csv,
        format!(
            "source,index,used_bytes,fan_percent\nsimulator,0,{},30\nsimulator,2,{},\n",
            3584 * MIB,
            64 * MIB
        )
    );
    assert!(rig.sh("vramtrace gpus --devices 9").stderr.contains("\"9\" is not the index"));
}

#[test]
fn a_hostile_name_stays_text_in_the_terminal_in_csv_and_in_labels() {
    let rig = Rig::new();
    let _tenant = rig.start(0, r#"./tenant 2 renames "$(printf '=1+"\033[2J\n\\,')""#);
    let table = rig
        .sh("vramtrace gpus; vramtrace gpus --json; vramtrace monitor --count 1 --format jsonl 2>&1")
        .succeeded()
        .stdout;
    assert!(!table.contains('\x1b') && table.contains(r"\u{1b}[2J\n"), "{table}");
    let csv = rig.sh("vramtrace gpus --csv --processes").succeeded().stdout;
    assert!(csv.lines().count() == 2 && csv.contains(r#","'=1+""\u{1b}[2J\n\,","#), "{csv}");
    let (_monitor, address) = serving(&rig);
    eventually(|| http(&address, "GET /metrics").contains(r#"name="=1+\"\\u{1b}[2J\n\\,""#));
}

#[test]
fn pick_gives_the_freest_that_would_take_a_process_and_can_wait() {
    let rig = Rig::new();
    let uuids: Vec<_> = list(&rig.json("gpus")["devices"])
        .iter()
        .map(|gpu| gpu["uuid"].as_str().unwrap().to_owned())
        .collect();
    let [large, _small, _exclusive] =
        [rig.start(0, "./tenant 9000"), rig.start(1, "./tenant 4000"), rig.start(2, "./tenant 2")];
    rig.set(2, json!({"compute_mode": 3}));
    rig.set(3, json!({"is_lost": true}));
    let pick = |flags: &str| rig.sh(&format!("vramtrace pick --devices 0,1,2,3,4 {flags}"));
    assert_eq!(pick("").succeeded().stdout.trim(), uuids[4]);
    assert_eq!(pick("-n 2 --free 8G").succeeded().stdout.trim(), format!("{},{}", uuids[4], uuids[1]));
    for flags in ["-n 3 --free 8G", "-n 3 --free 8G --wait 100ms", "-n 2 --free 20G --wait"] {
        let refused = pick(flags);
        assert_eq!((refused.status.code(), &*refused.stdout), (Some(1), ""), "{flags}");
    }
    rig.sh("CUDA_VISIBLE_DEVICES=$(vramtrace pick) ./tenant 15000 < /dev/null").succeeded();

    let mut waiting =
        Running::start(rig.command("exec vramtrace pick --devices 0 --free 8G --wait > picked 2> said"));
    eventually(|| rig.read("said").contains("waiting for 1 GPU with 8.00 GiB free"));
    drop(large);
    assert!(waiting.0.wait().unwrap().success());
    assert_eq!(rig.read("picked").trim(), uuids[0]);
}

#[test]
fn a_mig_instance_is_picked_only_if_allowed_and_raises_its_own_alert() {
    let rig = Rig::new();
    let _tenant = rig.start(0, "./tenant 7500");
    rig.set(0, json!({"mig_instances": 2}));
    rig.set(1, json!({"uncorrected_errors": 5}));
    let instances = rig.json("gpus")["devices"][0]["mig_instances"].clone();
    let pick = |flags: &str| rig.sh(&format!("vramtrace pick {flags}"));
    assert_eq!(pick("--devices 0,1").stdout.trim(), instances[1]["uuid"]);
    assert_eq!(pick(&format!("--devices {}", instances[0]["uuid"])).stdout.trim(), instances[0]["uuid"]);
    assert!(pick("--devices 0 --free 10G --wait").stderr.contains("Waiting cannot help"));
    let said = rig.sh("vramtrace monitor --count 1 --alert-memory 90% --hold 0").succeeded().stderr;
    assert!(said.contains("GPU 0 is 96.2% full in its fullest MIG instance"), "{said}");
}
