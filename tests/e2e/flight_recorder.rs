//! Recording under a cap, and automatic snapshots.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use vramtrace_format::Chunk;

use crate::support::*;

const SOURCE: &str = "long_runs.c";
const MIB: u64 = 1 << 20;

fn lab() -> Lab {
    let lab = Lab::new();
    lab.build(SOURCE, "long_runs", "-rdynamic -lm");
    lab
}

fn start(lab: &Lab, variables: &str, scenario: &str) -> Child {
    let mut command = lab.command(&format!(
        "TMPDIR=$PWD {variables} exec vramtrace record --simulate --max-size 2M -- ./long_runs {scenario}"
    ));
    command.process_group(0);
    start_until_ready(command)
}

fn kill(lab: &Lab, mut group: Child) {
    lab.sh(&format!("kill -KILL -{}", group.id())).succeeded();
    group.wait().unwrap();
    // The program may die a moment after its launcher.
    eventually(|| !vramtrace_store::write::is_in_use(&lab.path("run.vram")));
}

fn has_rolled(recording: &Value) -> bool {
    recording["detail_from_seconds"].is_f64()
}

/// The most that the recording's files took together while `work` ran.
fn most_disk_used(lab: &Lab, work: impl FnOnce()) -> u64 {
    let used = || {
        let entries = fs::read_dir(lab.path("")).unwrap().flatten();
        let own = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"run."));
        own.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
    };
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let watcher = threads.spawn(|| {
            let mut most = 0;
            while !is_done.load(Ordering::Relaxed) {
                most = most.max(used());
                std::thread::sleep(Duration::from_micros(500));
            }
            most
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let most = watcher.join().unwrap().max(used());
        assert!(most > 0, "no file was measured");
        most
    })
}

#[test]
fn a_slow_leak_is_found_after_eight_hours_a_kill_and_the_loss_of_the_binary() {
    let lab = lab();
    let used = most_disk_used(&lab, || {
        let recording = start(&lab, "", "eight_hours");
        let seconds = || lab.report("run.vram")["recordings"][0]["duration_seconds"].as_f64().unwrap();
        eventually(|| seconds() > 8.0 * 3600.0);
        kill(&lab, recording);
    });
    assert!(used <= 2 * MIB, "{used}");
    lab.sh("rm long_runs long_runs.c").succeeded();

    let report = lab.report("run.vram");
    let (recording, device) = (&report["recordings"][0], &report["devices"][0]);
    assert_eq!(recording["flaws"], json!([{"kind": "cut_short"}]));
    // The cap holds one to three hours of events, depending on when they last rolled off.
    assert!(recording["detail_from_seconds"].as_f64().unwrap() > 4.5 * 3600.0);
    let [leak] = list(&device["leaks"]) else { panic!("{:#}", device["leaks"]) };
    assert_eq!(
        json!([leak["line"], leak["verdict"], leak["nvml"]]),
        json!([line_of(SOURCE, "leak"), "growing", "confirmed"])
    );
    let per_hour = leak["bytes_per_second"].as_f64().unwrap() * 3600.0;
    println!(
        "{per_hour:.0} bytes an hour, at most {used} on the disk, {} allocations",
        device["allocations"]
    );
    assert!((per_hour / 200e6 - 1.0).abs() < 0.1, "{per_hour}");
    // Both happened in the first second.
    assert_eq!(
        json!([device["peak_bytes"], device["peak_sites"][0]["line"]]),
        json!([44u64 << 30, line_of(SOURCE, "spike")])
    );
    assert_eq!(device["out_of_memory"][0]["line"], line_of(SOURCE, "refused"));
}

#[test]
fn a_recording_that_rolled_is_complete_and_exact() {
    let lab = lab();
    let used = most_disk_used(&lab, || {
        _ = lab.sh("vramtrace record --simulate --max-size 1MiB -- ./long_runs for_a_while").succeeded()
    });
    let report = lab.report("run.vram");
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    assert_eq!((&report["complete"], used <= MIB), (&json!(true), true));
    assert!(lab.chunks("run.vram").iter().any(|chunk| matches!(chunk, Chunk::Trimmed(_))));
    assert!(lab.text("run.vram").contains("its totals, peak and verdicts include them."));
}

#[test]
fn restarts_share_one_cap_and_every_kill_leaves_a_file_that_opens() {
    let lab = lab();
    lab.record("./long_runs for_a_while").succeeded();
    lab.sh("mv run.vram uncapped && cp uncapped run.vram.1").succeeded();
    let uncapped = fs::metadata(lab.path("uncapped")).unwrap().len();
    let used = most_disk_used(&lab, || {
        for round in 0..8 {
            let mut recording = start(&lab, "", "for_ever");
            eventually(|| lab.sh("vramtrace report run.vram").stdout.contains("long_runs.c:"));
            drop(recording.stdin.take());
            eventually(|| has_rolled(&lab.report("run.vram")["recordings"][0]));
            // Any delay will do. These spread the kills over a roll-over and the time between two.
            std::thread::sleep(Duration::from_millis(round * 37));
            kill(&lab, recording);
            let earlier = (round > 0).then(|| format!("run.vram.{}", round + 1));
            for file in earlier.iter().map(String::as_str).chain(["run.vram"]) {
                let report = lab.report(file);
                assert_eq!(report["recordings"][0]["flaws"], json!([{"kind": "cut_short"}]));
                assert_eq!(report["devices"][0]["peak_sites"][0]["line"], line_of(SOURCE, "weights"));
            }
        }
    });
    assert!(used - uncapped <= 2 * MIB, "{used}");
    lab.sh("cmp uncapped run.vram.1").succeeded();
}

#[test]
fn a_users_copies_are_not_taken_for_earlier_runs() {
    let lab = lab();
    let record = "vramtrace record --simulate --max-size 1M -- ./long_runs for_a_while";
    let copies = "run.2026-12-24.vram run.20261224.vram run.vram.20261224";
    lab.sh(&format!("{record}; for copy in original {copies}; do cp run.vram $copy; done; {record}"))
        .succeeded();
    lab.sh(&format!("for copy in {copies}; do cmp original $copy || exit; done; test -e run.vram.1"))
        .succeeded();
}

#[test]
fn the_processes_of_one_run_both_roll_and_stay_complete() {
    let lab = lab();
    let used = most_disk_used(&lab, || {
        lab.sh("vramtrace record --simulate --max-size 2M -- ./long_runs two_ranks").succeeded();
    });
    let files = lab.snapshots();
    let report = lab.report(&files.join(" "));
    assert_eq!(
        json!([report["complete"], report["devices"][0]["allocations"], report["devices"][1]["allocations"]]),
        json!([true, 300_001, 300_001])
    );
    assert_eq!(list(&report["recordings"]).iter().map(has_rolled).collect::<Vec<_>>(), [true, true]);
    assert!(used <= 2 * MIB, "{used}");
}

#[test]
fn a_cap_too_small_for_the_live_blocks_is_kept_and_said() {
    let lab = lab();
    let mut stderr = String::new();
    let used = most_disk_used(&lab, || {
        stderr = lab
            .sh("vramtrace record --simulate --max-size 1M -- ./long_runs too_many_blocks")
            .succeeded()
            .stderr
    });
    assert!(stderr.contains("alone need a maximum size of over") && used <= MIB, "{used} {stderr}");
    assert_eq!(lab.report("run.vram")["complete"], false);
}

#[test]
fn each_trigger_writes_one_snapshot() {
    let lab = lab();
    let mut recording = start(&lab, "VRAMTRACE_SNAPSHOT_ON=oom,usr2,10GiB", "troubles");
    eventually(|| lab.path("run.threshold-2.vram").exists());
    lab.sh(&format!("kill -USR2 {}", recording.id())).succeeded();
    eventually(|| lab.path("run.signal-3.vram").exists());
    drop(recording.stdin.take());
    assert!(recording.wait().unwrap().success());
    assert_eq!(lab.snapshots(), ["run.oom-1.vram", "run.signal-3.vram", "run.threshold-2.vram", "run.vram"]);
    lab.sh("rm long_runs").succeeded();
    let report = lab.report("run.oom-1.vram run.threshold-2.vram run.signal-3.vram");
    assert_eq!(
        json!([
            report["complete"],
            report["devices"][0]["out_of_memory"][0]["line"],
            report["devices"][1]["peak_bytes"]
        ]),
        json!([true, line_of(SOURCE, "trouble"), 11u64 << 30])
    );
}

#[test]
fn snapshots_without_a_rate_limit_are_still_bounded_and_the_first_is_kept() {
    let lab = lab();
    lab.sh("VRAMTRACE_SNAPSHOT_ON=oom VRAMTRACE_SNAPSHOT_INTERVAL=0 vramtrace record --simulate -- ./long_runs troubles </dev/null").succeeded();
    let files = lab.snapshots();
    assert_eq!((files.len(), &*files[0], &*files[7]), (9, "run.oom-1.vram", "run.oom-20.vram"));
}

#[test]
fn the_snapshot_is_there_when_the_program_aborts_at_once() {
    let lab = lab();
    lab.sh("VRAMTRACE_SNAPSHOT_ON=oom vramtrace record --simulate -- ./long_runs aborts");
    let report = lab.report("run.oom-1.vram");
    assert_eq!((&report["complete"], finding_kinds(&report)[0]), (&json!(true), "out_of_memory"));
}
