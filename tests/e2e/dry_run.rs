//! `record --simulate` with a card, and programs that were linked against the toolkit.

use serde_json::json;

use crate::support::*;

fn dry_run(lab: &Lab, card: &str, program: &str) -> (Option<i32>, String) {
    let outcome = lab.sh(&format!("vramtrace record --simulate --card '{card}' -- {program}"));
    (outcome.status.code(), one_line(&outcome.stderr))
}

#[test]
fn it_tells_the_peak_or_the_line_that_runs_out_and_its_own_limits() {
    let (lab, gib) = (Lab::with("hold"), 1u64 << 30);
    let hold = |card, size: u64| dry_run(&lab, card, &format!("./hold {size}"));
    let (code, text) = hold("24 GB", 22 * gib);
    assert!(text.contains("simulated card of 24.00 GiB") && code == Some(0), "{text}");
    assert!(
        text.contains("the program fits. Its requested peak is 22.00 GiB (23,622,320,128 bytes)"),
        "{text}"
    );
    assert!(
        text.contains("Kernels did not run, so control flow") && text.contains("workspaces are not modelled")
    );
    assert!(hold("24G", 23 * gib).1.contains("too close to call"));

    let (code, text) = hold("NVIDIA L4", 23 * gib);
    let line = line_of("hold.c", "held");
    assert!(
        text.contains(&format!(
            "does not fit. It runs out at hold.c:{line} in main, which asks for 23.00 GiB"
        )),
        "{text}"
    );
    assert_eq!(code, Some(2));
    assert!(hold("100MiB", 1).1.contains("does not fit. There was no room for a context"));
    assert!(dry_run(&lab, "24G", "./hold 4096 abort-soon").1.contains("at least 4.00 KiB"));
}

/// `./toolkit_user` must have been linked against a `libcudart` that has symbol versions.
pub fn check_toolkit_user(lab: &Lab) {
    let stderr = lab.record("./toolkit_user").succeeded().stderr;
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    let report = lab.report("run.vram");
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    let held = &report["devices"][0]["live_sites"][0];
    assert_eq!(
        json!([held["line"], held["bytes"], report["complete"]]),
        json!([line_of("toolkit_user.c", "block"), 3 << 20, true])
    );

    let (_, text) = dry_run(lab, "h100", "./toolkit_user more");
    assert_eq!(text.matches("called cudaGraphClone, which is not simulated").count(), 1, "{text}");
    assert!(text.contains("at least 4.00 MiB") && text.contains("could not serve cudaGraphClone"), "{text}");
    assert_eq!(lab.sh("vramtrace check run.vram --max-peak 1G").status.code(), Some(3));
}

#[test]
fn a_program_linked_against_the_runtime_loads_and_is_told_what_is_not_simulated() {
    let lab = Lab::new();
    // A library to link against, with the runtime's name and symbol version and no code worth running.
    let stubs = format!(
        "grep -o '[_a-z]*cuda[A-Za-z]*(' '{REPOSITORY}/tests/programs/toolkit_user.c' | sort -u | sed 's/.*/void &) {{}}/'"
    );
    std::fs::write(lab.path("versions"), "libcudart.so.12 { global: *; };").unwrap();
    lab.sh(&format!("{stubs} | cc -shared -fPIC -x c - -o libcudart.so -Wl,-soname,libcudart.so.12,--version-script=versions")).succeeded();
    lab.compile("toolkit_user.c", "toolkit_user", "-L. -lcudart -Wl,-z,now");
    check_toolkit_user(&lab);
}
