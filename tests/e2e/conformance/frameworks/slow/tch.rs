//! tch-rs, under `record` and with `start` linked in.

use crate::conformance::frameworks::support::*;
use crate::support::*;

const SOURCE: &str = "conformance/frameworks/rust/tch/src/main.rs";

/// Returns what the leaking run printed.
fn check(launcher: &str, arguments: &str) -> String {
    let [_, leaking] = [false, true].map(|leaks| {
        let (lab, how) = (Lab::new(), if leaks { "leak" } else { "healthy" });
        let program = format!("'{}/rust/debug/with-tch' {how} {arguments}", frameworks());
        let outcome = lab.sh(&format!("vramtrace {launcher} -- {program}")).succeeded();
        assert_verdict(&lab, "pytorch", SOURCE, leaks);
        let text = lab.text("run.vram");
        let mut below = text
            .split(&format!("main.rs:{}", line_of(SOURCE, "backward")))
            .skip(1)
            .collect::<Vec<_>>()
            .into_iter();
        assert!(below.any(|rest| rest.contains("AddmmBackward0")), "{text}");
        outcome.stdout
    });
    leaking
}

#[test]
#[ignore = "needs tch-rs: conformance/run --all runs it"]
fn under_record() {
    check("record --simulate", "");
}

#[test]
#[ignore = "needs tch-rs: conformance/run --all runs it"]
fn with_start_linked_in() {
    let metrics = check("simulate", "start");
    assert!(metrics.contains("pytorch"), "{metrics}");
}
