//! `diff`, and `report --at`.

use serde_json::{Value, json};

use crate::support::*;

fn changes(lab: &Lab, arguments: &str) -> Vec<Value> {
    let document: Value =
        serde_json::from_str(&lab.sh(&format!("vramtrace diff --json {arguments}")).succeeded().stdout)
            .unwrap();
    assert_eq!(document["source"], "simulator");
    let sites = list(&list(&document["comparisons"]).last().unwrap()["sites"]).iter();
    sites.map(|site| json!([site["line"], site["moved_from_line"], site["change_bytes"]])).collect()
}

#[test]
fn sites_are_matched_across_a_rebuild_that_moved_them() {
    let line = line_of("two_phases.c", "varies");
    // The second time there is no source text to go by.
    for hide_source in ["true", "mv two_phases.c moved"] {
        let lab = Lab::with("two_phases");
        let record = |file: &str, bytes: u32| {
            let restore = "{ ! test -e moved || mv moved two_phases.c; }";
            lab.sh(&format!(
                "{hide_source} && vramtrace record --simulate -o {file} -- ./two_phases {bytes} && {restore}"
            ))
            .succeeded();
        };
        record("old.vram", 10);
        lab.sh("sed -i '1i /* moved */' two_phases.c && sed -i '1i /* further */' two_phases.c").succeeded();
        lab.build("two_phases.c", "two_phases", "");
        record("new.vram", 25);
        assert_eq!(changes(&lab, "old.vram new.vram"), [json!([line + 2, line, 15])]);
        assert!(
            lab.sh("vramtrace diff old.vram new.vram").succeeded().stdout.contains("+15 B  two_phases.c:")
        );
    }
}

#[test]
fn any_moment_of_one_recording_can_be_shown_and_compared() {
    let lab = Lab::with("two_phases");
    lab.record("./two_phases 10").succeeded();
    let before_peak = lab.report("run.vram")["devices"][0]["peak_seconds"].as_f64().unwrap() - 0.05;
    assert_eq!(
        changes(&lab, &format!("run.vram --from {before_peak}s")),
        [json!([line_of("two_phases.c", "later"), null, 300])]
    );

    let at = &lab.report(&format!("run.vram --at {before_peak}s"))["devices"][0]["at"];
    assert_eq!((&at["live_bytes"], &at["ledger"]["lines"][0]["bytes"]), (&json!(2010), &json!(2010)));
    let outcome = lab.sh("vramtrace report run.vram --at 3h");
    assert_eq!(outcome.status.code(), Some(2));
    assert!(outcome.stderr.contains("that moment is after the recording ends, at"));
}
