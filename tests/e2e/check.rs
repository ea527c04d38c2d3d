//! `check`, and each of its exit codes.

use crate::estimate::SOURCE;
use crate::support::*;

/// Asserts the exit code, and returns the text with each run of white space as one space.
#[track_caller]
fn check(lab: &Lab, arguments: &str, code: i32) -> String {
    let outcome = lab.sh(&format!("vramtrace check {arguments}"));
    let text = one_line(&(outcome.stdout + &outcome.stderr));
    assert_eq!(outcome.status.code(), Some(code), "{text}");
    text
}

/// With a recording named after each mistake.
fn recordings(mistakes: &[&str]) -> Lab {
    let lab = Lab::with("model");
    for mistake in mistakes {
        lab.sh(&format!("vramtrace record --simulate -o {mistake}.vram -- ./model {mistake}"));
    }
    lab
}

fn site(mark: &str) -> String {
    format!("{SOURCE}:{}", line_of(SOURCE, mark))
}

#[test]
fn the_peak_passes_at_its_limit_and_fails_a_byte_below_with_its_lines() {
    let lab = recordings(&["none"]);
    let peak = lab.report("none.vram")["devices"][0]["peak_bytes"].as_u64().unwrap();
    assert!(check(&lab, &format!("none.vram --no-leaks --max-peak {peak}"), 0).contains("SIMULATED"));
    let text = check(&lab, &format!("none.vram --max-peak {}", peak - 1), 1);
    assert!(
        text.contains("1 B over the limit") && text.contains(&format!("64.00 MiB {}", site("scores"))),
        "{text}"
    );
    assert!(check(&lab, "none.vram --max-peak 1.5gb", 0).contains("limit of 1.40 GiB (1,500,000,000 bytes)"));
    assert!(check(&lab, "none.vram --max-peak 24", 2).contains("no unit"));
    check(&lab, "missing.vram", 2);
}

#[test]
fn a_tag_has_a_limit_of_its_own() {
    let lab = Lab::new();
    lab.sh("vramtrace simulate -- estimate").succeeded();
    check(&lab, "run.vram --max-peak part=kv:32MiB", 0);
    let text = check(&lab, "run.vram --max-peak part=kv:31MiB --max-peak 1G", 1);
    let line = |mark| format!("examples/estimate.rs:{}", line_of("examples/estimate.rs", "kv") - mark);
    assert!(text.contains(&format!("32.00 MiB {}", line(0))) && !text.contains(&line(1)), "{text}");
    assert!(check(&lab, "run.vram --max-peak part=vk:1G", 3).contains("the tag part=vk"));
}

#[test]
fn a_leak_fails_until_it_is_suppressed() {
    let lab = recordings(&["leak", "none"]);
    assert!(check(&lab, "none.vram leak.vram", 1).contains(&format!("FAILED {} leaked", site("logits"))));
    std::fs::write(lab.path("known"), format!("# ours\r\nleak:{}\r\nleak:gone.c\r\n", site("logits")))
        .unwrap();
    let text = check(&lab, "leak.vram --no-leaks --suppressions known", 0);
    assert!(
        text.contains("suppressed model.c") && text.contains("matched nothing: line 3, leak:gone.c"),
        "{text}"
    );
    assert!(check(&lab, "leak.vram --suppressions model.c", 2).contains("model.c: line 1"));
}

#[test]
fn growth_is_held_to_a_baseline() {
    let lab = recordings(&["none", "second-copy", "killed"]);
    check(&lab, "none.vram --baseline second-copy.vram", 0);
    let text = check(&lab, "second-copy.vram --baseline none.vram", 1);
    assert!(text.contains(&format!("16.00 MiB {}", site("second-copy"))), "{text}");
    for (allowance, code) in [("16MiB", 0), ("15MiB", 1), ("11%", 0), ("10%", 1)] {
        check(&lab, &format!("second-copy.vram --baseline none.vram --max-growth {allowance}"), code);
    }
    std::fs::write(lab.path("known"), format!("growth:{}", site("second-copy"))).unwrap();
    check(&lab, "second-copy.vram --baseline none.vram --suppressions known", 0);
    assert!(check(&lab, "second-copy.vram --baseline killed.vram", 3).contains("In the baseline"));
}

#[test]
fn too_little_evidence_never_passes_and_can_still_fail() {
    let lab = recordings(&["killed", "dies"]);
    assert!(
        check(&lab, "killed.vram --max-peak 1G --no-leaks", 3)
            .contains("Incomplete: the recording has no end")
    );
    check(&lab, "killed.vram --max-peak 100M", 1);
    assert!(check(&lab, "dies.vram --max-peak 200G", 3).contains("ran out of memory"));
    assert!(check(&lab, "dies.vram --max-peak 80G", 1).contains(&format!("100.00 GiB {}", site("scores"))));

    lab.build("hold.c", "hold", "");
    lab.record("./hold 4096").succeeded();
    check(&lab, "run.vram --max-peak 1G", 0);
    assert!(check(&lab, "run.vram --no-leaks", 3).contains("too short"));
    lab.record("./hold 0");
    assert!(check(&lab, "run.vram --max-peak 1G", 3).contains("no allocation"));
    let document: serde_json::Value =
        serde_json::from_str(&lab.sh("vramtrace check run.vram --json").stdout).unwrap();
    assert_eq!(
        [&document["status"], &document["recordings"][0]["checks"][0]["check"]],
        ["undecided", "recording"]
    );
}

#[test]
fn a_run_that_failed_was_refused_or_kept_a_late_block_does_not_pass() {
    let lab = recordings(&["gives-up", "turns-away", "late-block"]);
    assert!(check(&lab, "gives-up.vram --max-peak 1G", 3).contains("exited with 101"));
    assert!(
        check(&lab, "turns-away.vram --max-peak 1G", 3)
            .contains(&format!("100.00 GiB {}", site("turned-away")))
    );
    check(&lab, "turns-away.vram --max-peak 200G", 0);
    assert!(check(&lab, "late-block.vram --no-leaks", 3).contains(&format!("1.00 MiB {}", site("late"))));
}

#[test]
fn a_suppressed_line_does_not_excuse_the_growth_of_another() {
    let lab = Lab::with("two_peaks");
    for (name, sizes) in [("before", "1000 1200 0"), ("moved", "1001 1200 900"), ("hidden", "3000 2900 0")] {
        lab.sh(&format!("vramtrace record --simulate -o {name}.vram -- ./two_peaks {sizes}")).succeeded();
    }
    std::fs::write(lab.path("known"), format!("growth:two_peaks.c:{}", line_of("two_peaks.c", "known")))
        .unwrap();
    check(&lab, "moved.vram --baseline before.vram --suppressions known", 1);
    assert!(
        check(&lab, "hidden.vram --baseline before.vram --suppressions known", 3)
            .contains("other lines grew too")
    );
}
