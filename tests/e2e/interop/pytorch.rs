//! PyTorch's snapshots.

use super::*;

fn report_of(lab: &Lab, snapshot: &Value) -> Value {
    lab.write("snapshot", pickled(snapshot));
    lab.report("snapshot")
}

fn flaws(report: &Value) -> Vec<&str> {
    list(&report["recordings"][0]["flaws"]).iter().map(|flaw| flaw["kind"].as_str().unwrap()).collect()
}

#[test]
fn a_leak_is_found_at_the_users_line_gzipped_or_not() {
    let lab = Lab::new();
    let report = report_of(&lab, &Torch::leaking().snapshot());
    let (device, leak) = (&report["devices"][0], &report["devices"][0]["leaks"][0]);
    assert_eq!([&report["source"], &report["complete"]], [&json!("pytorch"), &json!(true)]);
    assert_eq!(
        ALL_FIGURES.map(|figure| device[figure].as_u64().unwrap()),
        [401, 200, 0, 350 * MIB, 300 * MIB]
    );
    assert_eq!(
        [&device["peak_reserved_bytes"], &device["peak_device_used_bytes"]],
        [&json!(1024 * MIB), &Value::Null]
    );
    assert_eq!(
        [&leak["file"], &leak["line"], &leak["verdict"], &leak["steps"]],
        [&json!("train.py"), &json!(30), &json!("growing"), &json!(["linear.py:125"])]
    );
    assert!((leak["bytes_per_second"].as_f64().unwrap() / (250 * MIB) as f64 - 1.0).abs() < 0.05, "{leak}");
    assert_eq!([&device["cache"]["fragmented_bytes"], &device["cache"]["releasable_bytes"]], [724 * MIB, 0]);

    lab.sh("gzip <snapshot >packed.txt").succeeded();
    assert_eq!(lab.report("packed.txt")["devices"], report["devices"]);
    let checked = lab.sh("vramtrace check packed.txt --no-leaks");
    assert!(
        checked.status.code() == Some(1) && checked.stdout.contains("train.py:30 leaked"),
        "{}",
        checked.stdout
    );
    assert!(lab.words("diff snapshot --from 100ms --to 500ms").contains("+100.00 MiB train.py:30"));
}

#[test]
fn a_trace_that_starts_mid_run_has_the_earlier_blocks_and_says_so() {
    let (lab, mut torch) = (Lab::new(), Torch::leaking());
    // It opens with the free of a block that came before it.
    torch.trace.drain(..404);
    let report = report_of(&lab, &torch.snapshot());
    let device = &report["devices"][0];
    assert_eq!(flaws(&report), ["starts_mid_run"]);
    assert_eq!(
        ALL_FIGURES.map(|figure| device[figure].as_u64().unwrap()),
        [198, 100, 0, 350 * MIB, 300 * MIB]
    );
    assert_eq!(
        [&device["earlier_blocks"], &device["frees_of_earlier_blocks"], &device["leaks"][0]["line"]],
        [103, 1, 30]
    );
    assert!(device["leaks"][0]["bytes"].as_u64().unwrap() <= 99 * MIB);
    assert_eq!(lab.sh("vramtrace check snapshot --max-peak 1G").status.code(), Some(3));
    assert_eq!(lab.sh("vramtrace check snapshot --max-peak 349M").status.code(), Some(1));
}

#[test]
fn without_a_trace_or_times_those_are_unknown() {
    let (lab, mut torch) = (Lab::new(), Torch::leaking());
    torch.trace.iter_mut().for_each(|entry| _ = entry.as_object_mut().unwrap().remove("time_us"));
    let device = &report_of(&lab, &torch.snapshot())["devices"][0];
    assert_eq!(
        [&device["peak_seconds"], &device["leaks"][0]["bytes_per_second"], &device["leaks"][0]["line"]],
        [&Value::Null, &Value::Null, &json!(30)]
    );
    let text = lab.text("snapshot");
    assert!(
        text.contains("peaked at 350.00 MiB, at event 800.")
            && text.contains("KiB per event")
            && !text.contains(" min "),
        "{text}"
    );

    torch.trace.clear();
    let report = report_of(&lab, &torch.snapshot());
    assert_eq!((flaws(&report), &report["devices"][0]["leaks"]), (vec!["no_trace"], &Value::Null));
    assert_eq!(
        (&report["devices"][0]["live_bytes"], finding_kinds(&report)),
        (&json!(300 * MIB), vec!["idle_pool", "peak"])
    );
}

#[test]
fn a_trace_that_stopped_early_or_lacks_entries_is_not_trusted() {
    let (lab, mut torch) = (Lab::new(), Torch::leaking());
    torch.trace.truncate(torch.trace.len() - 2);
    let report = report_of(&lab, &torch.snapshot());
    assert_eq!(
        (flaws(&report), &report["devices"][0]["live_bytes"]),
        (vec!["trace_disagrees"], &json!(300 * MIB))
    );

    let mut torch = Torch::leaking();
    torch.trace.retain(|entry| entry["action"] != "free_completed");
    torch.trace.swap(0, 1);
    let report = report_of(&lab, &torch.snapshot());
    assert_eq!(
        [&report["devices"][0]["peak_bytes"], &report["devices"][0]["peak_reserved_bytes"]],
        [&json!(350 * MIB), &Value::Null]
    );
}

#[test]
fn running_out_of_memory_in_a_fragmented_cache_is_named() {
    let (lab, mut torch) = (Lab::new(), Torch::with_segment(1000 * MIB));
    let blocks: Vec<_> = (0..10).map(|_| torch.allocate(100 * MIB, 20)).collect();
    blocks.into_iter().step_by(2).for_each(|block| torch.free(block));
    torch.entry("oom", 0, 200 * MIB, 40)["device_free"] = json!(10 * MIB);
    let device = &report_of(&lab, &torch.snapshot())["devices"][0];
    let shortage = &device["out_of_memory"][0];
    assert_eq!(
        [&shortage["cause"], &shortage["line"], &shortage["free_bytes"]],
        [&json!("fragmentation"), &json!(40), &json!(10 * MIB)]
    );
    assert_eq!([&device["failed_allocations"], &device["cache"]["largest_idle_block_bytes"]], [1, 100 * MIB]);
}

#[test]
fn annotations_and_metadata_become_marks_and_tags_on_any_device() {
    let (lab, mut torch) = (Lab::new(), Torch::with_segment(64 * MIB));
    let blocks = [1, 2, 4].map(|size| torch.allocate(size * MIB, 20));
    torch.trace[1]["user_metadata"] = json!(r#"{"layer": 3}"#);
    torch.entry("annotate", blocks[2], 0, 1)["user_metadata"] = json!("kept");
    let mut snapshot = torch.snapshot();
    let annotation =
        |stage, micros| json!({"stage": stage, "name": "forward", "device": 0, "time_us": START_US + micros});
    snapshot["external_annotations"] = json!([annotation("START", 1500), annotation("END", 2500)]);
    // The same addresses on a second device, as when two processes' files are joined.
    let mut segment = snapshot["segments"][0].clone();
    segment["device"] = json!(2);
    snapshot["segments"].as_array_mut().unwrap().push(segment);
    snapshot["device_traces"] = json!([torch.trace, [], torch.trace]);
    let report = report_of(&lab, &snapshot);
    assert_eq!((&report["complete"], list(&report["devices"]).len()), (&json!(true), 2));
    for device in list(&report["devices"]) {
        assert_eq!(
            ["layer=3", "span=forward", "metadata=kept"].map(|name| &tag(device, name)["live_bytes"]),
            [MIB, 2 * MIB, 4 * MIB]
        );
    }
    assert_eq!(lab.report("snapshot --at forward")["devices"][1]["at"]["live_bytes"], MIB);
}

#[test]
fn the_viewer_shows_the_leak_and_the_cache() {
    let lab = Lab::new();
    lab.write("snapshot", pickled(&Torch::leaking().snapshot()));
    let mut window = crate::viewer::window::Window::open(lab.path("snapshot"));
    window.read("Finding 1: Leak on GPU 0: train.py:30");
    window.read("reserved by PyTorch");
    window.click("Ledger");
    window.read("Reserved by PyTorch at the end: 1.00 GiB");
    assert!(!window.shows("SIMULATED") && !window.shows("NVML"));
}

#[test]
fn a_device_is_unknown_before_its_own_trace() {
    let (lab, mut late) = (Lab::new(), Torch::leaking());
    let mut snapshot = late.snapshot();
    let mut segment = snapshot["segments"][0].clone();
    segment["device"] = json!(1);
    snapshot["segments"].as_array_mut().unwrap().push(segment);
    snapshot["device_traces"].as_array_mut().unwrap().push(late.trace.split_off(402).into());
    lab.write("snapshot", pickled(&snapshot));
    let devices = &lab.report("snapshot --at 2.5ms")["devices"];
    assert_eq!(
        [&devices[0]["at"]["live_bytes"], &known(&devices[1])["at"]],
        [&json!(101 * MIB), &Value::Null]
    );
    assert_eq!(list(&lab.json("diff snapshot --from 2.5ms")["comparisons"]).len(), 1);
}
