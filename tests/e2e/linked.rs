//! `vramtrace::start` in a program.

use serde_json::json;

use crate::support::*;

#[test]
fn a_linked_program_records_itself_with_names() {
    let lab = Lab::new();
    let outcome = lab
        .sh("cp \"$(command -v linked)\" server && vramtrace simulate -- ./server && rm server")
        .succeeded();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("first weight: 0.5\n", ""));
    let report = lab.report("run.vram");
    assert_eq!((&report["source"], &report["complete"]), (&json!("simulator"), &json!(true)));
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    let leak = &report["devices"][0]["live_sites"][0];
    assert_eq!(leak["source_text"], "let activations = stream.clone_dtod(&weights)?;");
    assert_eq!((&leak["function"], &leak["count"]), (&json!("main"), &json!(10)));
}

#[test]
fn linked_and_launched_at_once_there_is_one_recorder() {
    let lab = Lab::new();
    let outcome = lab.sh("vramtrace record --simulate -o outer.vram -- allocator").succeeded();
    assert!(outcome.stdout.contains("would exceed the budget"), "{}", outcome.stdout);
    assert_eq!(lab.snapshots(), ["outer.vram"]);
    let report = lab.report("outer.vram");
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    assert_eq!(
        (&report["complete"], &tag(&report["devices"][0], "part=kv")["peak_bytes"]),
        (&json!(true), &json!(40 << 20))
    );
}

#[test]
fn without_a_usable_driver_the_program_goes_on() {
    let lab = Lab::new();
    // Stands in front of any real driver on this machine.
    let outcome =
        lab.sh("touch libcuda.so libcuda.so.1; LD_LIBRARY_PATH=. test-program-start only-start").succeeded();
    assert_eq!(outcome.stdout, "active: false\n");
    assert_eq!(
        outcome.stderr,
        "vramtrace: not recording to \"run.vram\": no CUDA driver (libcuda.so.1) was found\n"
    );
    assert_eq!(lab.snapshots(), [""; 0]);
}

#[test]
fn starting_initialises_nothing() {
    let lab = Lab::new();
    assert_eq!(
        lab.sh("vramtrace simulate -- test-program-start only-start").succeeded().stdout,
        "active: true\n"
    );
    assert_eq!(std::fs::read_dir(lab.path("books")).unwrap().count(), 0);
    assert!(lab.text("run.vram").ends_with("No CUDA allocation was recorded."));
}

#[test]
fn the_callers_mistakes_are_errors() {
    let lab = Lab::new();
    let run =
        |scenario| lab.sh(&format!("vramtrace simulate -- test-program-start {scenario}")).succeeded().stdout;
    assert!(run("bad-path").starts_with("cannot create the snapshot \"missing/run.vram\": No such file"));
    assert_eq!(run("twice"), "a recording is already running in this process\n");
    assert_eq!(lab.report("run.vram")["devices"][0]["live_bytes"], 100);
}

#[test]
fn a_late_or_second_start_has_the_figures_since_then() {
    for (scenario, freed_earlier) in [("late", 0), ("again", 70)] {
        let lab = Lab::new();
        let outcome = lab.sh(&format!("vramtrace simulate -- test-program-start {scenario}")).succeeded();
        let report = lab.report("run.vram");
        assert_eq!((&*outcome.stderr, &report["recordings"][0]["flaws"]), ("", &json!([{"kind": "joined"}])));
        let figures =
            ["allocations", "frees", "peak_bytes", "since_joining"].map(|name| &report["devices"][0][name]);
        let since = json!({"freed_earlier_bytes": freed_earlier, "peak_rise_bytes": 100 - freed_earlier});
        assert_eq!(json!(figures), json!([1, 1, 100, since]), "{scenario}");
    }
}

#[test]
fn turning_recording_on_and_off_takes_no_more_memory_each_time() {
    let outcome = Lab::new().sh("vramtrace simulate -- test-program-start on-and-off").succeeded();
    let pages: Vec<u64> = outcome.stdout.lines().map(|line| line.parse().unwrap()).collect();
    // One session has over a thousand pages.
    let least = |rounds: std::ops::Range<usize>| *pages[rounds].iter().min().unwrap();
    assert!(least(50..60) < least(10..20) + 500, "{pages:?}");
}

#[test]
fn exit_without_dropping_completes_the_file() {
    let lab = Lab::new();
    lab.sh("vramtrace simulate -- test-program-start exit").succeeded();
    let report = lab.report("run.vram");
    assert_eq!((&report["complete"], &report["devices"][0]["live_bytes"]), (&json!(true), &json!(100)));
}
