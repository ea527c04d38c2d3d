//! `record` between the user and the program.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};

use serde_json::json;

use crate::support::*;

#[test]
fn stdio_and_the_exit_status_are_the_programs() {
    let outcome = Lab::new().sh("echo in | vramtrace record -- sh -c 'cat; echo err >&2; exit 7'");
    assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(7), "in\n"));
    assert!(outcome.stderr.starts_with("err\n"));
}

#[test]
fn a_signal_reaches_the_program_once_however_it_is_addressed() {
    let lab = Lab::with("count_signals");
    for group_prefix in ["", "-"] {
        let mut command = lab.command("exec vramtrace record -- ./count_signals");
        command.process_group(0);
        let mut recording = start_until_ready(command);
        // `record` deals with signals in order, so a second SIGINT would arrive before this SIGTERM.
        lab.sh(&format!("kill -INT {group_prefix}{0} && kill -TERM {0}", recording.id())).succeeded();
        assert_eq!(recording.wait().unwrap().code(), Some(1), "sent to {group_prefix}PID");
    }
}

#[test]
fn record_dies_by_the_signal_that_killed_the_program() {
    assert_eq!(Lab::new().record("sh -c 'kill -TERM $$'").status.signal(), Some(15));
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let outcome = Lab::new()
        .sh("trap '' HUP PIPE; vramtrace record -- sh -c 'kill -HUP $$; kill -PIPE $$; echo alive'")
        .succeeded();
    assert_eq!(outcome.stdout, "alive\n");
}

#[test]
fn each_process_that_uses_cuda_gets_a_file() {
    let lab = Lab::with("hold");
    let outcome = lab.record("sh -c 'ls; ./hold 1; sleep 0; ./hold 2'").succeeded();
    let snapshots = lab.snapshots();
    assert_eq!(snapshots.len(), 2);
    let report = lab.report(&format!("run.vram {}", snapshots[0]));
    assert_eq!([0, 1].map(|index| report["devices"][index]["live_bytes"].as_u64()), [Some(1), Some(2)]);
    assert_eq!(snapshots[0], format!("run.{}.vram", report["recordings"][1]["pid"]));
    assert!(snapshots.iter().all(|name| outcome.stderr.contains(&format!("vramtrace report {name}"))));
}

#[test]
fn a_wrapper_may_overwrite_ld_preload() {
    let lab = Lab::new();
    let early = "__attribute__((constructor)) static void early(void) { use_device(0); FREE(ALLOC(900)); }";
    lab.write("early.c", format!("#include \"driver.h\"\n{early}"));
    lab.build("early.c", "early.so", "-shared -fPIC");
    lab.build("hold.c", "hold", "-Wl,--no-as-needed ./early.so");
    lab.record("sh -c 'LD_PRELOAD=libm.so.6 exec ./hold 5'").succeeded();
    let report = lab.report("run.vram");
    assert_eq!(
        json!([report["recordings"][0]["flaws"], report["devices"][0]["peak_bytes"]]),
        json!([[], 900])
    );
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
}

#[test]
fn a_program_keeps_its_name_and_arguments_when_ld_preload_is_put_back() {
    let lab = Lab::new();
    lab.write(
        "script",
        "#!/bin/sh -e\nread name < /proc/$$/comm; echo \"$name $0 $# $1 ${LD_PRELOAD%%:/*}\"",
    );
    lab.sh("chmod +x script; ln -s /bin/sh link").succeeded();
    for (program, name) in [("./script", "script"), ("./link ./script", "link")] {
        let outcome = lab.record(&format!("env LD_PRELOAD=libm.so.6 {program} ./script ''")).succeeded();
        assert_eq!(outcome.stdout, format!("{name} ./script 2 ./script libm.so.6\n"));
    }
    lab.write("nested", "#!./script");
    lab.sh("chmod +x nested").succeeded();
    let outcome = lab.record("env LD_PRELOAD=libm.so.6 ./nested ''").succeeded();
    assert_eq!(outcome.stdout, "nested ./script 2 ./nested libm.so.6\n");
}

#[test]
fn a_program_without_a_path_is_started_again_too() {
    let lab = Lab::new();
    lab.write("show", "echo $LD_PRELOAD");
    lab.write(
        "start.c",
        r#"#include "driver.h"
        #include <sys/mman.h>
        #include <sys/sendfile.h>
        int main(void) {
            int copy = memfd_create("sh", MFD_CLOEXEC);
            sendfile(copy, open("/bin/sh", O_RDONLY), NULL, 1 << 30);
            setenv("LD_PRELOAD", "libm.so.6", 1);
            return fexecve(copy, (char *[]){"sh", "show", NULL}, environ);
        }"#,
    );
    lab.build("start.c", "start", "");
    let shown = lab.record("./start").succeeded().stdout;
    assert!(shown.starts_with("libm.so.6:/"), "{shown}");
}

#[test]
fn forked_children_leave_their_parents_file_whole() {
    let lab = Lab::with("awkward_host");
    lab.record("./awkward_host forks").succeeded();
    let report = lab.report(&lab.snapshots().join(" "));
    let mut live: Vec<_> =
        report["devices"].as_array().unwrap().iter().map(|device| device["live_bytes"].as_u64()).collect();
    live.sort();
    assert_eq!((&report["complete"], live), (&json!(true), vec![Some(111), Some(222)]));
}

#[test]
fn no_cuda_activity_is_a_message_and_leaves_an_earlier_file_in_place() {
    let lab = Lab::new();
    fs::write(lab.path("run.vram"), "earlier").unwrap();
    let outcome = lab.record("true").succeeded();
    assert!(
        outcome.stderr.contains("nothing was recorded") && outcome.stderr.contains("from an earlier run")
    );
    assert_eq!(fs::read(lab.path("run.vram")).unwrap(), b"earlier");
}

#[test]
fn an_earlier_recording_is_set_aside() {
    let lab = Lab::with("hold");
    for bytes in 1..=3 {
        lab.record(&format!("./hold {bytes}")).succeeded();
    }
    let report = lab.report("run.vram.1 run.vram.2 run.vram");
    assert_eq!([0, 1, 2].map(|index| report["devices"][index]["live_bytes"].as_u64().unwrap()), [1, 2, 3]);
}

#[test]
fn a_link_is_followed_and_left_in_place() {
    let lab = Lab::with("hold");
    lab.sh("ln -s books/real.vram run.vram").succeeded();
    lab.record("./hold 5").succeeded();
    assert!(lab.path("run.vram").is_symlink());
    assert_eq!(lab.report("books/real.vram")["devices"][0]["live_bytes"], 5);
}

#[test]
fn a_server_left_in_the_background_still_gets_the_file() {
    let lab = Lab::with("hold");
    fs::write(lab.path("run.vram"), "earlier").unwrap();
    // The server starts once `record` has exited, and this returns when the server closes its output.
    let record = "vramtrace record --simulate -- sh -c '(read cue < go; ./hold 5) &'";
    let outcome = lab.sh(&format!("mkfifo go && {record} && echo > go")).succeeded();
    assert!(outcome.stderr.contains("left processes running"), "{}", outcome.stderr);
    assert_eq!(lab.report("run.vram")["devices"][0]["live_bytes"], 5);
}

#[test]
fn mistakes_are_named_before_the_program_runs() {
    let lab = Lab::new();
    for (arguments, code, cause) in [
        ("-- ./absent", 127, "cannot run ./absent"),
        ("-- ./books", 126, "Permission denied"),
        ("-o absent/run.vram -- echo ran", 2, "cannot record to absent/run.vram"),
        ("-o books -- echo ran", 2, "is a directory"),
        ("--gpus 3 -- echo ran", 2, "--simulate"),
        ("--simulate --gpu-memory lots -- echo ran", 2, "expected a size"),
    ] {
        let outcome = lab.sh(&format!("vramtrace record {arguments}"));
        assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(code), ""), "{arguments}");
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}
