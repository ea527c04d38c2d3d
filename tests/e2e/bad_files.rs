//! A bad file gives what can be saved of it, or one line that names the cause.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn an_unreadable_file_gets_one_line() {
    let lab = Lab::new();
    let header = vramtrace_format::file_header();
    let mut newer = header;
    newer[8] = 99;
    let checksum = crc32fast::hash(&newer[..12]);
    newer[12..].copy_from_slice(&checksum.to_le_bytes());
    let cases: [(&[u8], &str); 6] = [
        (b"", "the file is empty"),
        (&header[..5], "cut off inside its header"),
        (&header, "nothing can be saved"),
        (b"Notes on the run\n", "not a vramtrace snapshot"),
        (&newer, "format version 99"),
        (&[&header[..8], &[0xff; 8]].concat(), "header is corrupt"),
    ];
    let refusal = |file: &str, cause: &str| {
        let outcome = lab.sh(&format!("vramtrace report {file}"));
        assert_eq!(
            (outcome.status.code(), &*outcome.stdout, outcome.stderr.lines().count()),
            (Some(2), "", 1)
        );
        assert!(outcome.stderr.contains(file) && outcome.stderr.contains(cause), "{}", outcome.stderr);
    };
    for (contents, cause) in cases {
        fs::write(lab.path("bad.vram"), contents).unwrap();
        refusal("bad.vram", cause);
    }
    refusal("absent.vram", "No such file");
    refusal("books", "Is a directory");
}

#[test]
fn a_cut_or_corrupt_file_gives_right_figures_and_says_that_it_is_incomplete() {
    let lab = Lab::with("churn");
    lab.record("./churn 100000").succeeded();
    let books = lab.take_books();
    let whole = fs::read(lab.path("run.vram")).unwrap();
    let report_of = |contents: &[u8]| {
        fs::write(lab.path("bad.vram"), contents).unwrap();
        let report = lab.report("bad.vram");
        assert_eq!((&report["complete"], &report["source"]), (&json!(false), &json!("simulator")));
        report
    };

    let cut = &report_of(&whole[..whole.len() * 2 / 3])["devices"][0];
    assert!((1..100_000).contains(&cut["allocations"].as_u64().unwrap()));
    let sites = cut["live_sites"].as_array().unwrap();
    assert!(sites.iter().any(|site| site["line"] == line_of("churn.c", "kept") && site["bytes"] == 12345));

    lab.record("./churn 1").succeeded();
    assert_matches_books(
        &report_of(&[whole.clone(), fs::read(lab.path("run.vram")).unwrap()].concat()),
        &books,
        &ALL_FIGURES,
    );

    // In the file's header, in the first chunk, and in the middle of the events.
    for offset in [3, 20, whole.len() / 2] {
        let mut corrupt = whole.clone();
        corrupt[offset] ^= 0x40;
        assert_matches_books(&report_of(&corrupt), &books, &ALL_FIGURES);
    }
}

#[test]
fn a_recording_of_each_format_version_still_opens() {
    for version in 1..=vramtrace_format::FORMAT_VERSION {
        let report = Lab::new().report(&format!("'{REPOSITORY}/tests/fixtures/format-{version}.vram'"));
        let (device, leak) = (&report["devices"][0], &report["devices"][0]["leaks"][0]);
        assert!(
            report["complete"] == true
                && report["source"] == "simulator"
                && device["end_ledger"]["nvml_bytes"].is_u64()
        );
        assert_eq!(ALL_FIGURES.map(|figure| &device[figure]), [55, 55, 0, 43_843_584, 0]);
        assert_eq!(
            [
                &leak["line"],
                &leak["bytes"],
                &device["steps"][1]["count"],
                &tag(device, "phase=load")["at_peak_bytes"]
            ],
            [26, 3 << 20, 48, 32 << 20]
        );
        assert!(
            leak["file"] == "examples/steps.rs" && report["recordings"][0]["marks"][1]["name"] == "served"
        );
    }
}
