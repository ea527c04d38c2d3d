//! The program runs as it would have, whatever happens to the recording.

use std::fs;

use serde_json::json;

use crate::capture::lab_with_odd_drivers;
use crate::support::*;

#[test]
fn the_driver_sees_no_extra_initialisation_context_or_synchronisation() {
    let lab = Lab::new();
    lab.build("every_call.c", "every_call", "-DROUTE=IMPORT");
    lab.sh("vramtrace simulate -- ./every_call").succeeded();
    let unrecorded = lab.take_books();
    lab.record("./every_call").succeeded();
    let mut recorded = lab.take_books();
    assert_matches_books(&lab.report("run.vram"), &recorded, &ALL_FIGURES);
    recorded["nvml_listings"] = json!(0);
    assert_eq!(recorded, unrecorded);
}

#[test]
fn the_preload_library_takes_the_place_of_none_of_the_programs_functions() {
    let script = "vramtrace record -- sh -c 'nm --dynamic --defined-only --just-symbols $LD_PRELOAD'";
    let exports = Lab::new().sh(script).succeeded().stdout;
    let others: Vec<_> = exports.lines().filter(|name| !name.starts_with("la_")).collect();
    assert_eq!(others, ["vramtrace_attach_v1", "vramtrace_stand_down_v1"]);
}

#[test]
fn a_program_with_large_thread_locals_starts() {
    let lab = Lab::with("hold");
    lab.sh("echo '__thread char big[20000]; char *get(void) { return big; }' > big.c").succeeded();
    lab.compile("big.c", "big.so", "-shared -fPIC -ftls-model=initial-exec");
    lab.record("env LD_PRELOAD=./big.so ./hold 5").succeeded();
    assert_eq!(lab.report("run.vram")["devices"][0]["live_bytes"], 5);
}

#[test]
fn thread_locals_that_fill_a_default_stack_leave_the_recorders_threads_room() {
    let lab = Lab::new();
    lab.sh("echo '__thread char big[9 << 20];' > big.h").succeeded();
    lab.build("hold.c", "hold", "-include big.h");
    lab.sh("ulimit -s 8192; vramtrace record --simulate -- ./hold 5").succeeded();
    let report = lab.report("run.vram");
    assert_eq!(json!([report["complete"], report["devices"][0]["live_bytes"]]), json!([true, 5]));
}

#[test]
fn programs_that_manage_their_own_process_are_recorded_whole() {
    let lab = Lab::with("awkward_host");
    lab.build("plugin.c", "plugin.so", "-shared -fPIC");
    for scenario in [
        "waits_for_a_signal",
        "closes_every_descriptor",
        "has_small_threads",
        "clears_its_environment",
        "frees_at_exit",
        "is_being_cancelled",
        "ends_with_its_last_thread",
        "loads_a_plugin",
    ] {
        lab.record(&format!("./awkward_host {scenario}")).succeeded();
        let report = lab.report("run.vram");
        assert_eq!(
            (&report["complete"], &report["devices"][0]["live_bytes"]),
            (&json!(true), &json!(111)),
            "{scenario}"
        );
    }
    assert_eq!(fs::read(lab.path("own.txt")).unwrap(), b"");
}

/// Without NVML, which opens files of its own.
#[test]
fn sampling_takes_no_descriptor_that_the_program_has_just_closed() {
    let lab = Lab::with("awkward_host");
    lab.sh("VRAMTRACE_SIM_NVML=absent vramtrace record --simulate -- ./awkward_host replaces_its_input")
        .succeeded();
    assert_eq!(lab.report("run.vram")["devices"][0]["live_bytes"], 111);
}

#[test]
fn a_full_disk_is_reported_once() {
    let lab = Lab::with("churn");
    let outcome = lab.sh("vramtrace record --simulate -o /dev/full -- ./churn 100000").succeeded();
    assert_eq!(outcome.stdout, "done\n");
    assert_eq!(outcome.stderr.matches("No space left on device").count(), 1, "{}", outcome.stderr);
}

#[test]
fn a_file_size_limit_ends_the_recording_and_not_the_program() {
    let lab = Lab::with("churn");
    let outcome = lab.record("sh -c 'ulimit -f 1000; exec ./churn 300000'").succeeded();
    assert_eq!(outcome.stdout, "done\n");
    assert_eq!(outcome.stderr.matches("recording stopped").count(), 1, "{}", outcome.stderr);
    assert_eq!(lab.report("run.vram")["complete"], false);
}

#[test]
fn a_stalled_disk_costs_detail_and_no_figure() {
    let lab = Lab::with("churn");
    lab.sh("mkfifo pipe").succeeded();
    // Opened for writing too, so that this does not wait for the recorder.
    let idle_reader = fs::File::options().read(true).write(true).open(lab.path("pipe")).unwrap();
    let recording =
        start_until_ready(lab.command("exec vramtrace record --simulate -o pipe -- ./churn 3500000 wait"));

    let mut pipe = fs::File::open(lab.path("pipe")).unwrap();
    drop(idle_reader);
    let mut copy = fs::File::create(lab.path("run.vram")).unwrap();
    let copying = std::thread::spawn(move || std::io::copy(&mut pipe, &mut copy).unwrap());
    eventually(|| fs::metadata(lab.path("run.vram")).unwrap().len() > 1 << 20);
    let output = recording.wait_with_output().unwrap();
    copying.join().unwrap();

    assert!(output.status.success());
    assert_eq!(String::from_utf8_lossy(&output.stderr).matches("the disk is not responding").count(), 1);
    let report = lab.report("run.vram");
    assert_eq!(report["recordings"][0]["flaws"][0]["kind"], "events_bridged");
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
}

#[test]
fn a_driver_that_lacks_a_symbol_is_left_alone() {
    let lab = lab_with_odd_drivers("-DWITHOUT_DEVICE_QUERY");
    let outcome = lab.sh("vramtrace record -- ./user plain first/libcuda.so.1").succeeded();
    assert_eq!(
        outcome.stderr.matches("the CUDA driver lacks cuCtxGetDevice").count(),
        1,
        "{}",
        outcome.stderr
    );
    assert_eq!(lab.snapshots(), [""; 0]);
}
