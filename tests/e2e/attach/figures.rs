//! What a recording of a running process says.

use serde_json::{Value, json};

use super::support::*;
use crate::support::*;

const SOURCE: &str = "attach_target.c";
const MIB: u64 = 1 << 20;

fn start() -> (Lab, Server) {
    let lab = Lab::with("attach_target");
    let server = Server::start(&lab, "./attach_target");
    (lab, server)
}

fn verdicts(report: &Value) -> Vec<Value> {
    list(&report["devices"][0]["leaks"])
        .iter()
        .map(|leak| json!([leak["line"], leak["verdict"], leak["doubt"]]))
        .collect()
}

fn line(ledger: &Value, name: &str) -> u64 {
    list(&ledger["lines"]).iter().find(|line| line["name"] == name).unwrap()["bytes"].as_u64().unwrap()
}

#[test]
fn the_leaking_line_is_named_and_the_figures_are_those_of_the_books() {
    let (lab, idle) = start();
    idle.end();
    let before = lab.take_books();
    // The launcher's audit library brings a second libc.
    let mut server = Server::under(&lab, "vramtrace simulate --", "./attach_target");
    server.record(&lab, "", &["cache 3", "leak 400"]);
    server.end();

    let report = lab.report("run.vram");
    let device = &report["devices"][0];
    assert_eq!(
        (&report["source"], &report["recordings"][0]["flaws"]),
        (&json!("simulator"), &json!([{"kind": "joined"}]))
    );
    assert_matches_books_since(device, &before, &lab.take_books());
    assert_eq!(verdicts(&report), [json!([line_of(SOURCE, "leak"), "growing", null])]);
    assert_eq!((&device["frees_of_earlier_blocks"], &device["earlier_blocks"]), (&json!(3), &Value::Null));
    let text = lab.text("run.vram");
    assert!(text.contains("MID-RUN") && text.contains("allocate(&block, MIB, NULL)"), "{text}");
    assert_eq!(lab.sh("vramtrace check run.vram --no-leaks").status.code(), Some(1));
}

#[test]
fn what_was_there_before_is_one_line_of_the_ledger_and_may_be_freed() {
    let (lab, mut server) = start();
    let ledger_after = |server: &mut Server, orders: &[&str]| {
        server.record(&lab, "", orders);
        let report = lab.report("run.vram");
        assert_eq!(report["recordings"][0]["flaws"], json!([{"kind": "joined"}]));
        let ledger = report["devices"][0]["end_ledger"].clone();
        let sum: i64 = list(&ledger["lines"]).iter().map(|line| line["bytes"].as_i64().unwrap()).sum();
        assert_eq!(
            (json!(sum), line(&ledger, "unexplained")),
            (ledger["nvml_bytes"].clone(), 0),
            "{ledger:#}"
        );
        ledger
    };
    let idle = ledger_after(&mut server, &[]);
    assert_eq!(line(&idle, "earlier"), idle["process_bytes"]);
    let leaking = ledger_after(&mut server, &["leak 100"]);
    assert_eq!(line(&leaking, "live_allocations"), 100 * MIB);
    assert!(line(&leaking, "earlier") > 2224 * MIB && line(&leaking, "pool_idle") < 64 * MIB, "{leaking:#}");
    let unloaded = ledger_after(&mut server, &["serve 1", "unload"]);
    assert_eq!(line(&unloaded, "earlier"), line(&leaking, "earlier") + 100 * MIB - 1024 * MIB);
}

#[test]
fn a_full_cache_that_replaces_its_earlier_blocks_is_no_leak() {
    let (lab, mut server) = start();
    server.record(&lab, "", &["cache 400"]);
    let report = lab.report("run.vram");
    assert_eq!(verdicts(&report), [json!([line_of(SOURCE, "cache"), "inconclusive", "replaces_earlier"])]);
    assert_eq!(report["devices"][0]["since_joining"]["peak_rise_bytes"], 8 * MIB);
    server.record(&lab, "", &["cache 3000"]);
    assert_eq!(verdicts(&lab.report("run.vram")), Vec::<Value>::new());
}

#[test]
fn a_ring_of_pages_is_no_leak_and_nvml_shows_no_growth() {
    let lab = Lab::with("attach_target");
    for nvml in ["", "VRAMTRACE_SIM_NVML=host-pids"] {
        let mut server =
            Server::under(&lab, &format!("env {nvml} vramtrace simulate --awkward --"), "./attach_target");
        server.ask("pages 512");
        let attached = server.attach(&lab, "");
        // A listing is dropped if a page is mapped meanwhile, and NVML's word is unknown if only the last is kept.
        eventually(|| lab.sh("vramtrace report run.vram --json").stdout.contains("\"end_ledger\": {"));
        server.ask("pages 500");
        attached.interrupt(&lab).succeeded();

        let report = lab.report("run.vram");
        assert_eq!(verdicts(&report), [json!([line_of(SOURCE, "page"), "inconclusive", "replaces_earlier"])]);
        let leak = &report["devices"][0]["leaks"][0];
        assert!(
            leak["nvml"] == "not_confirmed" && leak["nvml_rise_bytes"].as_u64() <= Some(64 * MIB),
            "{leak}"
        );
        std::fs::remove_file(lab.path("run.vram")).unwrap();
    }
}

#[test]
fn earlier_blocks_that_go_once_or_at_shutdown_hide_no_leak() {
    for orders in [&["leak 300", "unload", "leak 100"][..], &["leak 400", "evict"]] {
        let (lab, mut server) = start();
        server.record(&lab, "", orders);
        let expected = json!([line_of(SOURCE, "leak"), "growing", null]);
        assert_eq!(verdicts(&lab.report("run.vram")), [expected], "{orders:?}");
    }
}

#[test]
fn a_cache_that_evicts_seldom_or_in_a_batch_is_no_leak_until_it_outgrows_the_room() {
    let (inconclusive, growing) = (json!(["inconclusive", "replaces_earlier"]), json!(["growing", null]));
    for (orders, expected) in [
        (&["budget 270"][..], &inconclusive),
        (&["leak 100", "evict", "leak 500"], &inconclusive),
        (&["leak 100", "evict", "leak 900"], &growing),
        (&["leak 100", "unload", "leak 500"], &growing),
    ] {
        let (lab, mut server) = start();
        server.ask("fill");
        server.record(&lab, "", orders);
        let expected = json!([line_of(SOURCE, "leak"), expected[0], expected[1]]);
        assert_eq!(verdicts(&lab.report("run.vram")), [expected], "{orders:?}");
    }
}

#[test]
fn no_time_until_full_is_given_while_earlier_blocks_make_up_for_a_part_of_a_leak() {
    for (order, has_time) in [("leak 400", true), ("outrun 400", false)] {
        let (lab, mut server) = start();
        server.record(&lab, "", &[order]);
        let leak = &lab.report("run.vram")["devices"][0]["leaks"][0];
        assert_eq!((&leak["verdict"], leak["seconds_until_full"].is_number()), (&json!("growing"), has_time));
    }
}

#[test]
fn a_server_that_frees_earlier_blocks_is_not_said_to_be_loading() {
    let (lab, mut server) = start();
    server.record(&lab, "", &["both 100"]);
    let doubts: Vec<_> = verdicts(&lab.report("run.vram")).iter().map(|leak| leak[2].clone()).collect();
    assert_eq!(doubts, ["replaces_earlier"; 2]);
}

#[test]
fn an_idle_process_is_said_to_have_allocated_nothing() {
    let (lab, mut server) = start();
    server.record(&lab, "", &[]);
    assert!(lab.text("run.vram").contains("allocated nothing"));
    assert_eq!(lab.sh("vramtrace check run.vram").status.code(), Some(3));
}

#[test]
fn a_healthy_server_passes_for_leaks_and_no_limit_on_its_peak() {
    let (lab, mut server) = start();
    server.record(&lab, "", &["serve 1000"]);
    let check = |flags: &str| lab.sh(&format!("vramtrace check run.vram {flags}")).status.code().unwrap();
    assert_eq!(
        ["--no-leaks", "--max-peak 1GiB", "--max-peak 1MiB", "--baseline run.vram --max-growth 1%"]
            .map(check),
        [0, 3, 1, 3]
    );
}

#[test]
fn it_takes_the_flags_of_record() {
    let (lab, mut server) = start();
    server.record(&lab, "--max-size 1MiB --max-memory 64MiB -o capped.vram", &["cache 5", "churn 400000"]);
    let report = lab.report("capped.vram");
    let figures = ["allocations", "frees_of_earlier_blocks"].map(|name| &report["devices"][0][name]);
    assert_eq!(json!(figures), json!([400_085, 5]));
    assert!(
        lab.path("capped.vram").metadata().unwrap().len() <= MIB
            && lab.text("capped.vram").contains("Events before")
    );
    server.record(&lab, "--uses", &["serve 10"]);
    assert!(lab.report("run.vram")["devices"][0]["savings"].is_array());
    lab.sh(&format!("vramtrace attach {} --duration 300ms", server.pid)).succeeded();
    assert!(lab.report("run.vram")["recordings"][0]["duration_seconds"].as_f64() >= Some(0.3));
}

#[test]
fn a_process_in_a_container_with_a_read_only_root_has_its_lines() {
    let lab = Lab::with("attach_target");
    // Only the container has the program and its source, and nothing in it is writable.
    lab.write(
        "enter.sh",
        format!(
            r#"set -e; mkdir root; mount -t tmpfs none root; cp "$1" root/app; cp -L '{simulator}/libcuda.so.1' root
            mkdir -p root/usr root/proc "root$PWD"; ln -s usr/lib usr/lib64 root; cp -p {SOURCE} "root$PWD"; rm "$1" {SOURCE}
            mount --rbind /usr root/usr; mount -o remount,bind,ro root/usr; mount -t proc none root/proc; mount -o remount,ro root
            exec env -i LD_LIBRARY_PATH=/ "$(command -v chroot)" root /app"#,
            simulator = *SIMULATOR_DIR
        ),
    );
    let child = start_until_ready(
        lab.command("exec unshare --map-root-user --mount --pid --net --fork sh enter.sh attach_target"),
    );
    let pid = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id()))
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    let mut server = Server::of(child, pid);
    server.record(&lab, "", &["leak 400"]);
    server.end();
    assert_eq!(verdicts(&lab.report("run.vram")), [json!([line_of(SOURCE, "leak"), "growing", null])]);
    assert!(lab.text("run.vram").contains("allocate(&block, MIB, NULL)"));
}

#[test]
fn doctor_shows_the_command_for_a_process_that_grows() {
    let lab = Lab::with("attach_target");
    let machine = format!("env VRAMTRACE_SIM_MACHINE='{}' vramtrace", lab.path("books").display());
    let mut server = Server::under(&lab, &format!("{machine} simulate --"), "./attach_target");
    let advice = |lab: &Lab| lab.sh(&format!("{machine} doctor --simulate --wait 600ms")).succeeded().stdout;
    let command = format!("vramtrace attach {}", server.pid);
    assert!(!advice(&lab).contains(&command));
    server.tell("leak 30000");
    assert!(one_line(&advice(&lab)).contains(&command));
    lab.sh(&format!("kill {}", server.pid)).succeeded();
}
