//! The library in other hosts, built with `panic = "abort"` and fat LTO, and stripped.

use serde_json::json;

use super::installed;
use crate::support::*;

fn check_host(binary: &str, folder: &str) {
    let lab = Lab::new();
    let built = format!("'{}/{binary}'", installed("VRAMTRACE_HOSTS_DIR"));
    lab.sh(&format!(
        "mkdir debug && objcopy --only-keep-debug {built} debug/host.debug && strip -o host {built}"
    ))
    .succeeded();
    assert_eq!(
        lab.sh("vramtrace simulate -- ./host").succeeded().stdout,
        format!("{}\n", (4 << 20) + 100 * 4000)
    );
    assert_eq!(lab.report("run.vram")["recordings"][0]["lacks_lines"], true);

    let report = lab.report("run.vram --symbols debug");
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    let leak = &report["devices"][0]["leaks"][0];
    assert_eq!(
        json!([
            report["complete"],
            leak["line"],
            leak["function"],
            leak["per_step"][0]["bytes"],
            leak["tags"][0]["value"]
        ]),
        json!([
            true,
            line_of(&format!("conformance/hosts/{folder}/src/main.rs"), "leak"),
            "main",
            4000,
            "/generate"
        ])
    );
}

#[test]
#[ignore = "needs a build of its own: the conformance suite runs it"]
fn with_cudarcs_defaults() {
    check_host("host-cudarc-defaults", "cudarc-defaults");
}

#[test]
#[ignore = "needs a build of its own: the conformance suite runs it"]
fn on_cudarc_0_13() {
    check_host("host-cudarc-013", "cudarc-0.13");
}

#[test]
#[ignore = "needs a build of its own: the conformance suite runs it"]
fn the_library_brings_no_gui_cli_or_async_runtime() {
    let (lab, cargo) = (Lab::new(), env!("CARGO"));
    let tree = |flags: &str| {
        let command = format!(
            "{cargo} tree --locked --manifest-path '{REPOSITORY}/Cargo.toml' --package vramtrace {flags} --edges normal --prefix none"
        );
        lab.sh(&command).succeeded().stdout
    };
    let has = |tree: &str, start: &str| tree.lines().any(|line| line.starts_with(start));
    let all = tree("--all-features --format '{p} {f}'");
    assert!(has(&all, "cudarc "), "{all}");
    for unwanted in
        ["tokio", "async-", "futures", "smol", "mio", "clap", "ratatui", "egui", "eframe", "winit"]
    {
        assert!(!has(&all, unwanted), "{unwanted} in {all}");
    }
    // Only the feature `report` brings the analysis.
    let features = all.lines().next().and_then(|root| root.rsplit(' ').next()).unwrap().split(',');
    let others = Vec::from_iter(features.filter(|feature| *feature != "report")).join(",");
    let lean = tree(&format!("--features {others}"));
    assert!(
        has(&all, "vramtrace-analysis") && has(&lean, "cudarc ") && !has(&lean, "vramtrace-analysis"),
        "{lean}"
    );
}
