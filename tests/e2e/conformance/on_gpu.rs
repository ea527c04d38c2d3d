//! The bundle of `conformance/on-gpu`, around the debug build and on the simulator.

use super::frameworks::support::{PYTORCH, python_with_pytorch};
use crate::support::*;

const SIMULATED: &str = "**SIMULATED: NO GPU WAS USED.";

const MISBEHAVING_CHECKS: &str = r#"
import os, signal
from harness.workload import python_workload

def hang(trial):
    trial.equal("before", 1, 1)
    trial.run("sh", "-c", f"trap '' ABRT; echo $$ >{os.environ['SLEEPER']}; exec sleep 600")

CHECKS = {
    "hang": hang,
    "wrong": lambda trial: trial.equal("sum", 1 + 1, 3),
    "unknown": lambda trial: trial.equal("figure", None, None),
    "crash": lambda trial: os.kill(os.getpid(), signal.SIGKILL),
    "error": lambda trial: 1 / 0,
    "silent": lambda trial: None,
    "lacking": lambda trial: python_workload("no_such_framework", "cycles.py"),
    "last": lambda trial: trial.equal("sum", 1 + 1, 2),
}
"#;

const MISBEHAVING_WORKLOADS: &str = r#"
from functools import partial
from harness.layout import BIN, PROGRAMS
from harness.loops import CLEAN, loop
from harness.workload import Workload

def expect_clean(command, words):
    return partial(loop, lambda trial: Workload(command, PROGRAMS / "server.c"), words, CLEAN)

CHECKS = {
    "leaking": expect_clean([BIN / "driver-server"], ["leak"]),
    "broken": expect_clean(["sh", "-c", "echo no such card >&2; exit 5"], []),
    "harmed": expect_clean(["sh", "-c", 'test -z "$VRAMTRACE_RECORD_OUTPUT"'], []),
}
"#;

fn bundle() -> Lab {
    let lab = Lab::new();
    lab.sh(&format!("'{REPOSITORY}/conformance/on-gpu' --binary \"$(command -v vramtrace)\" bundle"))
        .succeeded();
    lab
}

struct Table(String);

impl Table {
    #[track_caller]
    fn of(lab: &Lab, command: &str, exit_code: i32) -> Self {
        let outcome = lab.sh(command);
        assert_eq!(outcome.status.code(), Some(exit_code), "{}\n{}", outcome.stdout, outcome.stderr);
        let text = std::fs::read_to_string(lab.path("out/table.md")).unwrap();
        Self(one_line(&text))
    }

    /// Each row is given by its start, without the first bar.
    #[track_caller]
    fn assert_has(&self, rows: &[&str]) {
        for row in rows {
            assert!(self.0.contains(&format!("| {row}")), "no {row} in {}", self.0);
        }
    }
}

#[test]
#[ignore = "needs Python: the conformance suite runs it"]
fn a_check_that_fails_or_hangs_is_reported_and_the_rest_still_run() {
    let lab = bundle();
    lab.write("bundle/checks/bad.py", MISBEHAVING_CHECKS);
    lab.write("bundle/checks/unreadable.py", "CHECKS = {");
    let run = "SLEEPER=$PWD/sleeper bundle/run out --simulate";
    Table::of(&lab, &format!("{run} --check-limit 6 bad unreadable"), 1).assert_has(&[
        "bad.hang | passed | before",
        "bad.hang | FAILED | the check | stopped after 6 s",
        "bad.wrong | FAILED | sum | 2 (expected 3)",
        "bad.unknown | FAILED",
        "bad.crash | FAILED | the check | signal 9",
        "bad.error | FAILED | the check | exit status 1: ZeroDivisionError",
        "bad.silent | FAILED",
        "bad.lacking | skipped | the check | no_such_framework is not installed",
        "bad.last | passed",
        "unreadable | FAILED | the check | exit status 1: SyntaxError",
    ]);
    // A dead process has no command line, even if nothing has reaped it.
    eventually(|| {
        lab.sh("test -s sleeper && ! grep -qs sleep /proc/$(cat sleeper)/cmdline").status.success()
    });

    // Neither skipping nor running out of time is a pass.
    Table::of(&lab, &format!("{run} bad.lacking"), 3);
    let cut_short = Table::of(&lab, &format!("{run} --limit 2 bad.hang bad.last"), 3);
    assert!(!cut_short.0.contains("bad.last | passed"), "{}", cut_short.0);
}

/// The rows that depend on when the sampler ran are not held to a result.
#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn the_bundle_judges_its_workloads_and_keeps_their_recordings() {
    let lab = bundle();
    lab.write("bundle/checks/bad.py", MISBEHAVING_WORKLOADS);
    let checks = "bad attach command.demo command.gpus driver.leak pytorch.graph cupy.leak uses";
    let run =
        format!("{} bundle/run out --simulate --check-limit 400 {checks}", python_with_pytorch(PYTORCH));
    let table = Table::of(&lab, &run, 1);
    assert!(
        table.0.starts_with(SIMULATED) && table.0.contains("Simulated GPU (sm_90), driver 0.0-simulated")
    );
    let leak_line = line_of("conformance/bundle/programs/server.c", "leak");
    table.assert_has(&[
        "bad.leaking | FAILED | verdict | leak, check exits 1 (expected no_leaks, check exits 0)",
        "bad.broken | FAILED | the program | exit status 5, even unrecorded: no such card",
        "bad.harmed | FAILED | the program | exit status 1, and ONLY WHEN RECORDED",
        "attach.pytorch | passed | own count since the attach",
        "attach.pytorch | passed | leak's line",
        "command.demo | passed | verdict",
        "command.gpus | passed | free, by NVML",
        "cupy.leak | skipped",
        "driver.leak | passed | verdict",
        &format!("driver.leak | passed | leak's line | server.c:{leak_line} |"),
        // 64 MiB of weights, and 200 cycles that each take 6 MiB for a while and keep 2 MiB.
        &format!(
            "driver.leak | passed | own count, driver | allocations 401; peak_bytes {}; live_bytes {} |",
            468 << 20,
            464 << 20
        ),
        "pytorch.graph | passed | own count, pytorch",
        "pytorch.graph | passed | graphs made | 1",
        "uses.operands | passed | cuBLAS in f32 | seen",
        "uses.operands | passed | cuBLASLt with a bias | seen",
        "uses.operands | passed | cuDNN | seen",
    ]);

    assert_eq!(lab.sh("ls out").stdout, "recordings.zip\ntable.md\n");
    lab.sh("python3 -m zipfile -e out/recordings.zip kept").succeeded();
    assert_eq!(lab.report("kept/driver.leak/run.vram")["devices"][0]["leaks"][0]["line"], leak_line);
}
