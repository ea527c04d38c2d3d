//! `doctor`, and its self-test.

use serde_json::{Value, json};

use super::*;

/// The kind and the GPU of each diagnosis, with `!` after a problem.
fn kinds(result: &Value) -> Vec<String> {
    let kind = |each: &Value| {
        format!(
            "{} {}{}",
            each["kind"].as_str().unwrap(),
            each["gpu"],
            if each["is_problem"] == true { "!" } else { "" }
        )
    };
    list(&result["diagnoses"]).iter().map(kind).collect()
}

#[test]
fn a_healthy_machine_gets_no_diagnosis_and_each_ailment_its_own() {
    let rig = Rig::new();
    let tenants =
        [rig.start(0, "./tenant 15000"), rig.start(1, "./tenant 9000"), rig.start(7, "./tenant 1000")];
    rig.set(7, json!({"mps_clients": [tenants[2].pid()]}));
    assert!(rig.sh("vramtrace doctor").succeeded().stdout.ends_with("\n\nNo problem found on 8 GPUs.\n"));
    assert_eq!(rig.json("doctor")["diagnoses"], json!([]));

    rig.set(0, json!({"throttle_reasons": 4, "corrected_errors": 3}));
    rig.set(1, json!({"busy_percent": 0}));
    rig.set(2, json!({"throttle_reasons": 0x40, "temperature_celsius": 93}));
    rig.set(3, json!({"uncorrected_errors": 1}));
    rig.set(4, json!({"is_lost": true}));
    rig.set(5, json!({"mig_instances": 3}));
    rig.set(6, json!({"is_denied": true}));
    let result = rig.json("doctor --wait 100ms");
    let expected = "gpu_unreadable 4! ecc_errors 3! throttling 2! idle_memory 1! ecc_errors 0 throttling 0 needs_permission 5 needs_permission 6";
    assert_eq!(kinds(&result).join(" "), expected);
    assert_eq!(result["diagnoses"][3]["processes"][0]["pid"], tenants[1].pid());
    let outcome = rig.sh("vramtrace doctor --wait 0");
    assert!(
        outcome.status.code() == Some(1)
            && one_line(&outcome.stdout).contains(
                "throttled by heat. Its clock is at 990 of 1980 MHz, and its temperature is 93 °C."
            )
    );
}

#[test]
fn a_broken_driver_and_hidden_processes_are_told_apart() {
    let rig = Rig::new();
    let tenant = rig.start(0, "./tenant 1000");
    for (environment, expected) in [
        ("absent", "driver_not_loaded null!"),
        ("mismatch", "driver_mismatch null!"),
        ("host-pids", "hidden_processes 0"),
        ("wsl2", "hidden_processes 0"),
    ] {
        let outcome = rig.sh(&format!("VRAMTRACE_SIM_NVML={environment} vramtrace doctor --wait 0 --json"));
        let result = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(kinds(&result), [expected]);
        if environment == "host-pids" {
            assert_eq!(result["diagnoses"][0]["processes"][0]["pid"], tenant.pid());
        }
    }
    // A library that cannot be loaded hides whichever one this machine has.
    let missing = rig
        .lab
        .sh("mkdir broken; echo > broken/libnvidia-ml.so.1; LD_LIBRARY_PATH=broken vramtrace doctor --json");
    assert_eq!(kinds(&serde_json::from_str(&missing.stdout).unwrap()), ["nvml_missing null!"]);
    assert!(
        rig.sh("VRAMTRACE_SIM_NVML=absent vramtrace gpus")
            .stderr
            .contains("driver is not loaded. `vramtrace doctor`")
    );
}

#[test]
fn a_hardware_slowdown_is_a_problem_only_if_it_lasts() {
    let rig = Rig::new();
    for command in ["doctor --wait 0", "gpus"] {
        let told =
            rig.sh(&format!("VRAMTRACE_SIM_AWKWARD=clock-changes vramtrace {command}")).succeeded().stdout;
        assert!(!told.contains("throttled"), "{told}");
    }
    rig.set(2, json!({"throttle_reasons": 8}));
    assert_eq!(kinds(&rig.json("doctor --wait 0")), ["throttling 2!"]);
    assert!(rig.sh("vramtrace gpus").stdout.contains("throttled: hardware slowdown"));
}

#[test]
fn the_desktops_memory_is_no_problem_under_wsl2() {
    let rig = Rig::new();
    rig.set(0, json!({"graphics": {"4": 2u64 << 30}}));
    rig.set(1, json!({"graphics": {"4": 12u64 << 30}, "busy_percent": 0}));
    let outcome = rig.sh("VRAMTRACE_SIM_NVML=wsl2 vramtrace doctor --wait 0 --json").succeeded();
    assert_eq!(
        kinds(&serde_json::from_str(&outcome.stdout).unwrap()),
        ["hidden_processes 0", "hidden_processes 1"]
    );
    assert!(!outcome.stdout.contains("reset"), "{}", outcome.stdout);
}

#[test]
fn a_running_programs_managed_memory_is_no_problem() {
    let rig = Rig::new();
    let tenant = rig.start(0, "./tenant 1000 manages");
    let result = rig.json("doctor --wait 0");
    assert_eq!(kinds(&result), ["managed_memory 0"]);
    assert_eq!(result["diagnoses"][0]["processes"][0]["pid"], tenant.pid());
    for environment in ["", "VRAMTRACE_SIM_NVML=host-pids"] {
        let text = one_line(&rig.sh(&format!("{environment} vramtrace doctor --wait 0")).succeeded().stdout);
        assert!(text.contains("4.00 GiB in use beyond") && !text.contains("reset"), "{text}");
    }
}

#[test]
fn memory_without_an_owner_is_traced_to_an_orphan_which_is_left_alive() {
    let rig = Rig::new();
    let [parent, unlisted, _listed] =
        [rig.start(2, "./tenant 3000 orphans"), rig.start(3, "./tenant 1000"), rig.start(2, "./tenant 500")];
    rig.set(3, json!({"unlisted": [unlisted.pid()]}));
    let result = rig.json("doctor --wait 100ms");
    assert_eq!(kinds(&result), ["ownerless_memory 2!", "ownerless_memory 3!"]);
    let [of_orphan, of_unlisted] = [0, 1].map(|index| list(&result["diagnoses"][index]["processes"]));
    assert_eq!(
        json!([of_unlisted.len(), of_unlisted[0]["pid"], of_unlisted[0]["is_orphan"]]),
        json!([1, unlisted.pid(), false])
    );
    assert_eq!(
        json!([of_orphan.len(), of_orphan[0]["command"], of_orphan[0]["is_orphan"]]),
        json!([1, "./tenant 3000 orphans", true])
    );

    let (orphan, text) = (&of_orphan[0]["pid"], one_line(&rig.sh("vramtrace doctor --wait 0").stdout));
    assert!(
        text.contains(&format!(
            "3.18 GiB in use that no process on NVML's list accounts for. NVML lists process {}",
            parent.pid()
        )),
        "{text}"
    );
    assert!(text.contains(&format!("send SIGTERM first: kill {orphan}")) && text.contains(" old"), "{text}");
    rig.sh(&format!("kill {orphan}")).succeeded();
    eventually(|| kinds(&rig.json("doctor --wait 0")) == ["ownerless_memory 3!"]);
}

#[test]
fn memory_that_goes_during_the_wait_is_no_problem() {
    let rig = Rig::new();
    let exiting = rig.start(0, "./tenant 1000");
    rig.set(0, json!({"unlisted": [exiting.pid()]}));
    let mut doctor = Running::start(rig.command("exec vramtrace doctor --wait 4s > told 2> said"));
    eventually(|| rig.read("said").contains("looking again"));
    drop(exiting);
    assert!(doctor.0.wait().unwrap().success(), "{}", rig.read("told"));
}

#[test]
fn the_self_test_passes_on_the_simulator_and_reads_off_its_habits() {
    let result = Lab::new().json("doctor --self-test --simulate");
    assert_eq!(
        json!([result["status"], result["source"], list(&result["checks"]).len()]),
        json!(["passed", "simulator", 10])
    );
    assert!(result["overhead"]["recorded_ns"].as_f64().unwrap() > 0.0);
    let fact = |name: &str| list(&result["facts"]).iter().find(|fact| fact["name"] == name).unwrap();
    for name in [
        "pool_growth_steps",
        "small_blocks_share_pages",
        "imported_memory",
        "nvml_during_capture",
        "pool_query_during_capture",
    ] {
        assert_eq!(fact(name)["holds"], true, "{}", fact(name));
    }
    assert_eq!(
        json!([fact("context_size")["observed"], fact("mps_client_memory")["observed"]]),
        json!(["256.00 MiB", null])
    );
}

#[test]
fn the_self_test_fails_when_the_simulator_misbehaves() {
    for (fault, check) in [
        ("halved-processes", "Memory left unexplained"),
        ("halved-pools", "Pool's peak, against the driver"),
        ("strict-capture", "Graph capture while recording"),
    ] {
        let outcome =
            Lab::new().sh(&format!("VRAMTRACE_SIM_FAULT={fault} vramtrace doctor --self-test --simulate"));
        assert_eq!(outcome.status.code(), Some(1), "{}", outcome.stdout);
        assert!(one_line(&outcome.stdout).contains(&format!("{check} FAILED")), "{}", outcome.stdout);
    }
}

#[test]
fn only_orphans_and_their_forks_are_named_for_a_signal() {
    let rig = Rig::new();
    let _worker = rig.start(1, "./tenant 1000 delegates");
    let hidden = rig.sh("VRAMTRACE_SIM_NVML=host-pids vramtrace doctor --wait 0").succeeded().stdout;
    assert!(
        hidden.contains("delegates") && !hidden.contains("orphaned") && !hidden.contains("kill"),
        "{hidden}"
    );

    // This one is listed on its own GPU, and has the orphans' file open too.
    let _others =
        [rig.start(0, "./tenant 3000 orphans twice"), rig.start(2, "./tenant 500 7> machine/nvidia0")];
    rig.set(0, json!({"mig_instances": 2}));
    let result = rig.json("doctor --wait 0 --devices 0");
    assert_eq!(kinds(&result), ["ownerless_memory 0!"]);
    let named: Vec<_> = list(&result["diagnoses"][0]["processes"])
        .iter()
        .map(|each| json!([each["command"], each["is_orphan"]]))
        .collect();
    assert_eq!(named, vec![json!(["./tenant 3000 orphans twice", true]); 2]);

    rig.set(3, json!({"is_denied": true}));
    assert_eq!(rig.sh("vramtrace doctor --wait 0 --devices 3").status.code(), Some(3));
}
