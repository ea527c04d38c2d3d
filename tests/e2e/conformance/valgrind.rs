//! The end-to-end programs once more, with memcheck watching the recorder.

use crate::support::*;

const MEMCHECK: &str =
    "vramtrace simulate -- valgrind --quiet --error-exitcode=97 --fair-sched=yes --read-inline-info=no";

#[track_caller]
fn assert_clean(lab: &Lab, program: &str) {
    let said = lab.sh(&format!("rm -f *.vram; {MEMCHECK} {program}")).succeeded().stderr;
    // A forked child's errors are not in the exit status.
    assert!(!said.contains("==    at 0x"), "{program}: {said}");
    assert!(lab.report("run.vram")["devices"][0]["allocations"].as_u64() > Some(0), "{program}");
}

fn build_with_recorder(lab: &Lab, name: &str, flags: &str) {
    lab.build_with_recorder(&format!("{name}.c"), name, flags);
}

#[test]
#[ignore = "needs valgrind: the conformance suite runs it"]
fn memcheck_finds_no_error_in_the_hooks() {
    let lab = Lab::new();
    build_with_recorder(&lab, "every_call", "-DROUTE=IMPORT");
    build_with_recorder(&lab, "rest_of_driver", "");
    build_with_recorder(&lab, "awkward_host", "");
    for program in [
        "every_call",
        "rest_of_driver virtual_memory",
        "rest_of_driver graphs",
        "awkward_host frees_at_exit",
        "awkward_host is_being_cancelled",
        "awkward_host forks",
    ] {
        assert_clean(&lab, &format!("./{program}"));
    }

    let overrun = "int main(void) { volatile char *heap = malloc(1); use_device(0); heap[1] = 0; }";
    lab.write("wrong.c", format!("#include \"driver.h\"\n{overrun}"));
    build_with_recorder(&lab, "wrong", "");
    assert_eq!(lab.sh(&format!("{MEMCHECK} ./wrong")).status.code(), Some(97), "memcheck is not watching");
}

#[test]
#[ignore = "needs valgrind: the conformance suite runs it"]
fn memcheck_finds_no_error_in_the_library() {
    let lab = Lab::new();
    for scenario in ["budget", "mixed"] {
        assert_clean(&lab, &format!("test-program-library {scenario}"));
    }
}

#[test]
#[ignore = "needs valgrind: the conformance suite runs it"]
fn memcheck_finds_no_error_under_faults() {
    let lab = crate::faults::lab();
    build_with_recorder(&lab, "faults", "-rdynamic");
    for scenario in [
        "allocates_in_thread_destructors",
        "unloads_libraries",
        "recurses",
        "switches_stacks",
        "loses_its_file",
        "exits_while_threads_allocate",
    ] {
        assert_clean(&lab, &format!("./faults {scenario}"));
    }
}
