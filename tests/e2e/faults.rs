//! Whatever goes wrong, the program finishes with the right results, and the file opens.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

pub fn lab() -> Lab {
    let lab = Lab::new();
    lab.build("faults.c", "faults", "-rdynamic");
    for (library, size) in [("first", 30), ("second", 7)] {
        lab.write(
            &format!("{library}.c"),
            format!("#include \"driver.h\"\nvoid allocate(void) {{ ALLOC({size}); }}"),
        );
        lab.build(&format!("{library}.c"), &format!("{library}.so"), "-shared -fPIC");
    }
    lab
}

/// Asserts that nothing was lost, and returns the GPU's figures.
#[track_caller]
fn recorded_whole(lab: &Lab, scenario: &str) -> Value {
    lab.record(&format!("./faults {scenario}")).succeeded();
    let report = lab.report("run.vram");
    assert_eq!(
        [&report["recordings"][0]["flaws"], &report["devices"][0]["live_bytes"]],
        [&json!([]), &json!(111)]
    );
    report["devices"][0].clone()
}

/// Asserts that the recording has no flaw but `flaws`, and that its figures fit the program: its
/// 111 bytes, and at most one block of up to 4,103 bytes for each of four threads.
#[track_caller]
fn assert_sound(lab: &Lab, flaws: &[&str]) {
    let report = lab.report("run.vram");
    let found: Vec<_> = list(&report["recordings"][0]["flaws"]).iter().map(|flaw| &flaw["kind"]).collect();
    assert_eq!(found, flaws, "{}", report["recordings"]);
    let [device] = list(&report["devices"]) else { panic!("{:#}", report["devices"]) };
    for figure in ["peak_bytes", "live_bytes"] {
        assert!((111..111 + 4 * 4104).contains(&device[figure].as_u64().unwrap()), "{figure} of {device:#}");
    }
}

#[test]
fn the_disk_fills_in_the_middle_of_a_chunk() {
    let lab = lab();
    let said = lab.record("./faults fills_the_disk").succeeded().stderr;
    assert_eq!(said.matches("No space left on device").count(), 1, "{said}");
    assert_sound(&lab, &["cut_short"]);
    assert_eq!(lab.report("run.vram")["complete"], false);
    lab.take_books();
    recorded_whole(&lab, "fills_the_disk_for_a_while");
    assert_matches_books(&lab.report("run.vram"), &lab.take_books(), &ALL_FIGURES);
}

#[test]
fn the_file_is_deleted() {
    let lab = lab();
    recorded_whole(&lab, "loses_its_file");
    assert_matches_books(&lab.report("run.vram"), &lab.take_books(), &ALL_FIGURES);
}

#[test]
fn a_loss_that_cannot_be_mended_is_said() {
    let lab = lab();
    let said = lab.record("./faults has_its_file_truncated").succeeded().stderr;
    assert_eq!(said.matches("another program has truncated it").count(), 1, "{said}");
    let script = "mkdir folder; vramtrace record --simulate -o folder/run.vram -- ./faults loses_its_folder";
    let said = lab.sh(script).succeeded().stderr;
    assert!(said.contains("cannot be made again") && !said.contains("nothing was recorded"), "{said}");
}

#[test]
fn recognising_a_stack_touches_no_guard_page_and_no_cancellation_point() {
    let lab = lab();
    recorded_whole(&lab, "guards_part_of_its_stack");
    recorded_whole(&lab, "repeats_a_stack_while_cancelled");
}

#[test]
fn a_second_run_leaves_the_file_of_a_running_one_alone() {
    let lab = lab();
    let mut command = lab.command("TMPDIR=$PWD exec vramtrace record --simulate -- ./faults is_killed");
    command.process_group(0);
    let mut first = start_until_ready(command);
    let second = lab.record("./faults recurses");
    lab.sh(&format!("kill -KILL -{}", first.id())).succeeded();
    first.wait().unwrap();
    let said = second.succeeded().stderr;
    assert!(said.contains("vramtrace report run.") && !said.contains("report run.vram"), "{said}");
    assert!(!lab.path("run.vram.1").exists());
    assert_sound(&lab, &["cut_short"]);
}

#[test]
fn a_noexec_folder_is_passed_over() {
    let lab = Lab::with("hold");
    // Mounting one needs root, so the command is told that it is.
    let mount = "#include <string.h>\n#include <sys/statvfs.h>\nint statvfs(const char *path, struct statvfs *found) \
        { found->f_flag = strstr(path, \"noexec\") ? ST_NOEXEC : 0; return 0; }";
    lab.write("mount.c", mount);
    lab.sh("mkdir -m 755 noexec own; cc -D_GNU_SOURCE -shared -fPIC mount.c -o mount.so").succeeded();
    let script = "LD_PRELOAD=$PWD/mount.so XDG_CACHE_HOME=$PWD/noexec XDG_RUNTIME_DIR=$PWD/own \
        vramtrace record --simulate -- sh -c './hold 5; echo $LD_PRELOAD'";
    let preload = lab.sh(script).succeeded().stdout;
    assert!(preload.contains("/own/vramtrace/"), "{preload}");
}

#[test]
fn the_file_is_made_read_only() {
    recorded_whole(&lab(), "has_its_file_made_read_only");
}

#[test]
fn it_is_killed_at_any_moment_or_aborts() {
    let lab = lab();
    for round in 0..8u64 {
        let mut command =
            lab.command("rm -f run.vram; TMPDIR=$PWD exec vramtrace record --simulate -- ./faults is_killed");
        command.process_group(0);
        let mut recording = start_until_ready(command);
        // Any delay will do. These spread the kills over several of the recorder's writes.
        std::thread::sleep(Duration::from_micros(round * 37_813 % 90_000));
        lab.sh(&format!("kill -KILL -{}", recording.id())).succeeded();
        assert_eq!(recording.wait().unwrap().signal(), Some(9));
        assert_sound(&lab, &["cut_short"]);
    }
    assert_eq!(lab.record("./faults aborts").status.signal(), Some(6));
    assert_sound(&lab, &["cut_short"]);
    assert!(lab.report("run.vram")["devices"][0]["allocations"].as_u64().unwrap() > 1000);
}

#[test]
fn it_exits_while_threads_allocate() {
    let lab = lab();
    for _ in 0..10 {
        lab.record("./faults exits_while_threads_allocate").succeeded();
        assert_sound(&lab, &[]);
        assert_eq!(lab.report("run.vram")["complete"], true);
    }
}

#[test]
fn it_forks_with_and_without_exec_while_threads_allocate() {
    let lab = lab();
    recorded_whole(&lab, "forks_while_threads_allocate");
    assert_eq!(lab.snapshots(), ["run.vram"]);
}

#[test]
fn odd_stacks_keep_their_lines() {
    let lab = lab();
    for (scenario, mark) in [
        ("allocates_in_thread_destructors", "destructor"),
        ("switches_stacks", "coroutine"),
        ("recurses", "deep"),
    ] {
        let site = &recorded_whole(&lab, scenario)["live_sites"][0];
        assert_eq!([&site["line"], &site["bytes"]], [line_of("faults.c", mark), 111], "{scenario}");
    }
    assert!(lab.text("run.vram --stacks").contains("deeper than the recorder's limit"));
}

#[test]
fn libraries_that_take_each_others_place_are_told_apart() {
    let device = recorded_whole(&lab(), "unloads_libraries");
    let sites: Vec<_> =
        list(&device["live_sites"]).iter().map(|site| json!([site["file"], site["bytes"]])).collect();
    assert_eq!(sites, [json!(["first.c", 90]), json!(["second.c", 21])]);
}

#[test]
fn nvml_hangs() {
    let lab = lab();
    lab.write("hung.c", "int pause(void); int nvmlInit_v2(void) { for (;;) pause(); }");
    lab.sh("mkdir hung && cc -shared -fPIC hung.c -o hung/libnvidia-ml.so.1 && cp hung/libnvidia-ml.so.1 hung/libnvidia-ml.so").succeeded();
    lab.record("sh -c 'LD_LIBRARY_PATH=hung:$LD_LIBRARY_PATH exec ./faults runs_out_of_memory'").succeeded();
    let report = lab.report("run.vram");
    assert_eq!(
        [&report["complete"], &report["devices"][0]["peak_device_used_bytes"]],
        [&json!(true), &Value::Null]
    );
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
}

#[test]
fn an_old_driver_is_recorded_with_what_it_has() {
    let lab = Lab::new();
    let driver = "int cuCtxGetDevice(int *device) { return *device = 0; }
        int cuMemAlloc_v2(long *out, long size) { *out = size << 20; return 0; }
        int cuMemFree_v2(long block) { return !block; }";
    lab.write("old.c", driver);
    lab.write(
        "user.c",
        "#include \"driver.h\"\nint main(void) { PLAIN(111); return cuMemFree_v2(PLAIN(5)); }",
    );
    lab.compile("old.c", "libcuda.so.1", "-shared -fPIC -Wl,-soname,libcuda.so.1");
    lab.compile("user.c", "user", "libcuda.so.1 -Wl,-rpath,$PWD");
    lab.sh("vramtrace record -- ./user").succeeded();
    let device = &lab.report("run.vram")["devices"][0];
    assert_eq!(
        [&device["peak_bytes"], &device["live_bytes"], &device["uuid"]],
        [&json!(116), &json!(111), &Value::Null]
    );
}

#[test]
fn nobody_else_can_write_to_a_snapshot_or_to_the_libraries() {
    let lab = Lab::with("hold");
    // These will not do: others can write to one, or to the one above it, one is a link, and one cannot be made.
    lab.sh("mkdir -m 777 under-open").succeeded();
    lab.sh("umask 022; mkdir -p open/vramtrace linked elsewhere own && chmod 777 open/vramtrace && ln -s ../elsewhere linked/vramtrace").succeeded();
    for folders in [
        "XDG_CACHE_HOME=$PWD/open XDG_RUNTIME_DIR=$PWD/linked",
        "XDG_CACHE_HOME=$PWD/under-open/cache XDG_RUNTIME_DIR=",
        "XDG_CACHE_HOME= XDG_RUNTIME_DIR= HOME=/proc",
    ] {
        let script = format!(
            "umask 0; {folders} TMPDIR=$PWD/own vramtrace record --simulate -- sh -c './hold 5; echo $LD_PRELOAD'"
        );
        let preload = lab.sh(&script).succeeded().stdout;
        assert!(preload.starts_with(lab.path("own").to_str().unwrap()), "{preload}");
    }
    lab.sh("umask 0; vramtrace monitor --simulate --count 1 -o log.vram; vramtrace export run.vram --to csv -o run.csv").succeeded();
    for file in ["run.vram", "run.vram.1", "log.vram", "run.csv"] {
        assert_eq!(lab.path(file).metadata().unwrap().permissions().mode() & 0o022, 0, "{file}");
    }
    assert_eq!(
        lab.sh(
            "find own -mindepth 1 ! -type l -perm /022; find open/vramtrace under-open elsewhere -mindepth 1"
        )
        .succeeded()
        .stdout,
        ""
    );
}
