//! What very many blocks and stacks cost the recorded program, and the recorder's memory budget.

use serde_json::{Value, json};

use crate::support::*;

const MIB: f64 = (1 << 20) as f64;

fn bottomless_lab() -> Lab {
    let lab = Lab::new();
    lab.compile("bottomless_driver.c", "libcuda.so.1", "-shared -fPIC -Wl,-soname,libcuda.so.1");
    lab.compile("crowds.c", "crowds", "./libcuda.so.1 -Wl,-rpath,$PWD");
    lab
}

fn simulated_lab() -> Lab {
    let lab = Lab::new();
    lab.build("crowds.c", "crowds", "-DON_SIMULATOR");
    lab
}

fn printed(lab: &Lab, script: &str) -> f64 {
    lab.sh(script).succeeded().stdout.trim().parse().unwrap()
}

/// What recording adds to the most memory that the program ever has, in bytes.
fn added_memory(lab: &Lab, flags: &str, blocks: u64) -> f64 {
    let run = |launcher: &str| printed(lab, &format!("{launcher} ./crowds holds {blocks}")) * 1024.0;
    run(&format!("vramtrace record {flags} --")) - run("")
}

fn flaw_kinds(report: &Value) -> Vec<&str> {
    list(&report["recordings"][0]["flaws"]).iter().map(|flaw| flaw["kind"].as_str().unwrap()).collect()
}

#[test]
fn a_live_block_takes_at_most_80_bytes_with_everything_else_counted_in() {
    let lab = bottomless_lab();
    // Just past a power of two, where a table that doubles has the most to spare.
    let blocks = 1_100_000;
    let per_block = added_memory(&lab, "", blocks) / blocks as f64;
    assert!((40.0..=80.0).contains(&per_block), "{per_block}");
}

#[test]
fn the_recorder_stays_within_its_budget() {
    let lab = bottomless_lab();
    let added = added_memory(&lab, "--max-memory 32MiB", 1_000_000);
    assert!(added <= 32.0 * MIB, "{added}");
}

#[test]
fn calls_do_not_wait_for_the_checkpoints_of_a_million_blocks() {
    let lab = bottomless_lab();
    let most_ms = printed(&lab, "vramtrace record --max-size 16MiB -- ./crowds works_beside_them 1000000");
    assert!(most_ms < 100.0, "{most_ms}");
    let report = lab.report("run.vram");
    assert!(report["complete"] == true && report["recordings"][0]["detail_from_seconds"].is_f64());
    let device = &report["devices"][0];
    assert_eq!([&device["allocations"], &device["frees"]], [3_000_000, 2_000_000]);
}

#[test]
fn a_context_can_end_more_blocks_than_a_chunk_holds() {
    let lab = bottomless_lab();
    lab.sh("vramtrace record -- ./crowds ends_its_context 1100000").succeeded();
    let report = lab.report("run.vram");
    let device = &report["devices"][0];
    assert_eq!(
        json!([report["complete"], device["frees"], device["live_bytes"]]),
        json!([true, 1_100_000, 0])
    );
}

#[test]
fn past_the_budget_a_file_with_every_event_is_still_exact() {
    let lab = simulated_lab();
    let outcome =
        lab.sh("vramtrace record --simulate --max-memory 32MiB -- ./crowds frees_most 70000").succeeded();
    assert_eq!(outcome.stderr.matches("memory budget").count(), 1, "{}", outcome.stderr);
    let report = lab.report("run.vram");
    assert_eq!(flaw_kinds(&report), [""; 0]);
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    let is_destroyed = |event: &&_| matches!(event, vramtrace_format::Event::Free(call) if call.api.name() == "cuEventDestroy");
    assert_eq!(lab.events("run.vram").iter().filter(is_destroyed).count(), 99);
}

#[test]
fn past_the_budget_a_file_that_rolled_says_what_is_unknown() {
    let lab = bottomless_lab();
    lab.sh("VRAMTRACE_MAX_MEMORY=32MiB vramtrace record --max-size 4MiB -- ./crowds works_beside_them 70000")
        .succeeded();
    let report = lab.report("run.vram");
    let device = &report["devices"][0];
    assert_eq!(flaw_kinds(&report), ["blocks_left_out"]);
    assert_eq!(device["allocations"], 2_070_000);
    for unknown in ["peak_bytes", "live_bytes", "frees", "freed_bytes"] {
        assert_eq!(device[unknown], Value::Null, "{unknown}");
    }
    let of_sites = list(&device["allocating_sites"]).iter().map(|site| site["bytes"].as_u64());
    assert_eq!(of_sites.sum::<Option<u64>>(), device["allocated_bytes"].as_u64());
    assert!(lab.text("run.vram").contains("reached its memory budget"));
}

#[test]
fn past_the_budget_the_end_of_a_context_makes_the_figures_unknown() {
    let lab = bottomless_lab();
    lab.sh("vramtrace record --max-memory 32MiB -- ./crowds ends_its_context 70000").succeeded();
    let report = lab.report("run.vram");
    assert_eq!(flaw_kinds(&report), ["blocks_left_out"]);
    assert_eq!(
        json!([report["devices"][0]["allocations"], report["devices"][0]["live_bytes"]]),
        json!([70000, null])
    );
}

#[test]
fn past_the_budget_several_threads_make_the_peak_unknown() {
    let lab = bottomless_lab();
    lab.sh("vramtrace record --max-memory 32MiB -- ./crowds shares_them 70000").succeeded();
    let report = lab.report("run.vram");
    assert_eq!(flaw_kinds(&report), ["blocks_left_out"]);
    assert_eq!(report["devices"][0]["peak_bytes"], Value::Null);
}

#[test]
fn a_child_without_the_recorders_threads_does_not_wait_for_them() {
    let lab = bottomless_lab();
    let sleeps = printed(&lab, "vramtrace record -- ./crowds forks_without_handlers 200000");
    assert!(sleeps < 1000.0, "{sleeps}");
    assert_eq!(lab.report("run.vram")["devices"][0]["allocations"], 1);
}

#[test]
fn past_the_budget_new_stacks_are_left_out_and_the_totals_stay_exact() {
    let lab = simulated_lab();
    lab.sh("vramtrace record --simulate --max-memory 32MiB -- ./crowds branches 9000").succeeded();
    let report = lab.report("run.vram");
    assert_eq!(report["recordings"][0]["lacks_lines"], false);
    assert_eq!(flaw_kinds(&report), ["stacks_left_out"]);
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
}

#[test]
fn a_budget_that_is_too_small_is_refused() {
    assert!(Lab::new().refusal("vramtrace record --max-memory 1MiB -- true").contains("at least 32"));
}
