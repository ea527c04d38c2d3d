//! `export`. The conformance suite gives the binary formats to their real readers.

use super::*;

fn exported(lab: &Lab, arguments: &str) -> String {
    lab.sh(&format!("vramtrace export {arguments} -o -")).succeeded().stdout
}

#[test]
fn a_recording_comes_back_from_pytorchs_format_the_same_and_still_simulated() {
    let lab = Lab::new();
    lab.build("two_gpus.c", "two_gpus", "-rdynamic");
    lab.build("rest_of_driver.c", "rest", "");
    for program in ["./two_gpus 100", "./rest virtual_memory", "./rest graphs"] {
        lab.record(program).succeeded();
        lab.sh("vramtrace export run.vram --to pytorch -o run.pickle").succeeded();
        let [before, after] = ["run.vram", "run.pickle"].map(|file| lab.report(file));
        assert_eq!([&after["source"], &after["complete"]], [&json!("simulator"), &before["complete"]]);
        let figures = |report: &Value| {
            let lines = |device: &Value| {
                list(&device["peak_sites"])
                    .iter()
                    .map(|site| json!([site["line"], site["bytes"]]))
                    .collect::<Vec<_>>()
            };
            let used = list(&report["devices"]).iter().filter(|device| device["allocations"] != 0);
            used.map(|device| json!([ALL_FIGURES.map(|figure| known(&device[figure])), lines(device)]))
                .collect::<Vec<_>>()
        };
        assert!(!figures(&before).is_empty());
        assert_eq!(figures(&after), figures(&before), "{program}");
        assert_eq!(after["devices"][0]["peak_reserved_bytes"], Value::Null);
    }
}

#[test]
fn a_range_opens_with_what_was_live_and_adds_up() {
    let lab = Lab::new();
    lab.write("snapshot", pickled(&Torch::leaking().snapshot()));
    let document: Value =
        serde_json::from_str(&exported(&lab, "snapshot --to json --from 100.5ms --until 200.5ms")).unwrap();
    let count = |kind: &str| list(&document["events"]).iter().filter(|event| event["event"] == kind).count();
    assert_eq!(["live", "allocation", "free"].map(count), [27, 50, 25]);
    let mut level = 0;
    for event in list(&document["events"]) {
        level += event["bytes"].as_i64().unwrap() * if event["event"] == "free" { -1 } else { 1 };
        assert_eq!(event["live_bytes"], level);
    }
    assert_eq!(lab.report("snapshot --at 200.5ms")["devices"][0]["at"]["live_bytes"], level);
    let first =
        list(&document["stacks"]).iter().find(|stack| stack["id"] == document["events"][0]["stack"]).unwrap();
    assert_eq!([&first["site"]["line"], &document["source"]], [&json!(10), &json!("pytorch")]);
    assert_eq!(
        exported(&lab, "snapshot --to csv --from 100.5ms --until 200.5ms").lines().count(),
        1 + 27 + 50 + 25
    );
}

#[test]
fn a_trimmed_recording_exports_what_it_has() {
    let lab = Lab::with("churn");
    lab.sh("vramtrace record --simulate --max-size 1M -- ./churn 400000").succeeded();
    let report = lab.report("run.vram");
    assert!(report["recordings"][0]["detail_from_seconds"].is_f64());
    let said = lab.sh("vramtrace export run.vram --to pytorch -o run.pickle").succeeded().stderr;
    assert!(said.contains("have rolled off"), "{said}");
    let back = lab.report("run.pickle");
    assert_eq!(
        [&back["complete"], &back["devices"][0]["live_bytes"]],
        [&json!(false), known(&report["devices"][0]["live_bytes"])]
    );
}

#[test]
fn names_and_tags_stay_text() {
    let (lab, mut torch) = (Lab::new(), Torch::with_segment(MIB));
    torch.allocate(512, 1);
    torch.trace[1]["frames"][3]["name"] = json!("=cmd|\"x\",\n\u{1b}[2J\u{9b}");
    torch.trace[1]["user_metadata"] = json!(r#"{"@key": "a;+b"}"#);
    lab.write("snapshot", pickled(&torch.snapshot()));
    let [csv, json] = ["csv", "json"].map(|format| exported(&lab, &format!("snapshot --to {format}")));
    assert!(
        csv.lines().count() == 2 && csv.contains(r#","'=cmd|""x"",\n"#) && csv.contains(r#","'@key=a;'+b","#),
        "{csv}"
    );
    assert!(![csv, json.clone()].concat().contains(['\u{1b}', '\u{9b}']));
    assert_eq!(
        serde_json::from_str::<Value>(&json).unwrap()["stacks"][0]["site"]["function"],
        torch.trace[1]["frames"][3]["name"]
    );
}

#[test]
fn a_log_goes_out_and_comes_back_and_nothing_is_overwritten_by_mistake() {
    let lab = Lab::with("hold");
    lab.write("log", "timestamp, index, memory.used [MiB]\n2026/03/01 10:00:00.000, 2, 700\n2026/03/01 10:00:01.500, 2, 900\n");
    lab.sh("vramtrace export log --to csv -o again").succeeded();
    assert_eq!(lab.report("again")["devices"], lab.report("log")["devices"]);
    lab.record("./hold 512").succeeded();
    for (arguments, cause) in [
        ("log --to pprof -o again", "a log has no allocations"),
        ("log --to csv -o log", "would overwrite"),
        ("log --to csv -o run.vram", "would overwrite"),
        ("log --to csv -o nowhere/out", "nowhere/out: cannot write: No such file"),
        ("log --to csv -o /dev/full", "No space left"),
        ("log --to csv -o out --from 1s --until 0.5s", "--from is after --until"),
        ("log --to csv -o out --device 1", "nothing of GPU 1"),
    ] {
        assert!(lab.refusal(&format!("vramtrace export {arguments}")).contains(cause), "{arguments}");
    }
    assert_eq!(lab.report("again")["devices"][0]["peak_device_used_bytes"], 900 * MIB);
}
