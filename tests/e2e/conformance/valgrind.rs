//! The end-to-end programs once more, with memcheck watching the recorder.

const MEMCHECK: &str = "valgrind --quiet --error-exitcode=97 --fair-sched=yes";

#[test]
#[ignore = "needs valgrind: the conformance suite runs it"]
fn memcheck_finds_no_error_in_the_recorder() {
    let lab = crate::faults::lab();
    lab.build("every_call.c", "every_call", "-DROUTE=IMPORT");
    lab.build("rest_of_driver.c", "rest_of_driver", "");
    lab.build("awkward_host.c", "awkward_host", "");
    let faults = [
        "allocates_in_thread_destructors",
        "unloads_libraries",
        "recurses",
        "switches_stacks",
        "loses_its_file",
        "exits_while_threads_allocate",
    ];
    let awkward = ["frees_at_exit", "is_being_cancelled", "forks"];
    let programs = faults
        .map(|name| format!("faults {name}"))
        .into_iter()
        .chain(awkward.map(|name| format!("awkward_host {name}")));
    for program in programs.chain(["every_call", "rest_of_driver"].map(str::to_owned)) {
        lab.sh("rm -f *.vram").succeeded();
        let said = lab.record(&format!("{MEMCHECK} ./{program}")).succeeded().stderr;
        assert!(!said.contains("Invalid") && !said.contains("uninitialised"), "{program}: {said}");
        assert!(lab.report("run.vram")["devices"][0]["allocations"].as_u64() > Some(0), "{program}");
    }

    lab.write("wrong.c", "#include \"driver.h\"\nint main(void) { volatile char *heap = malloc(1); use_device(0); return heap[1] & 0; }");
    lab.build("wrong.c", "wrong", "");
    assert_eq!(
        lab.record(&format!("{MEMCHECK} ./wrong")).status.code(),
        Some(97),
        "memcheck is not watching"
    );
}
