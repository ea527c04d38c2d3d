//! The HTML report in Chromium, and the Markdown one through a parser of other people's.

use serde_json::{Value, json};
use vramtrace_format::Bytes;
use vramtrace_text::words::bytes;

use super::frameworks::support::{PYTORCH, pytorch};
use super::installed;
use crate::sharing::{MARKUP, with_markup};
use crate::support::*;

fn read(lab: &Lab, arguments: &str) -> Value {
    let python = format!("PYTHONPATH='{}' python3", installed("VRAMTRACE_PYTHON_DIR"));
    let output = lab
        .sh(&format!("{python} '{REPOSITORY}/tests/programs/read_page.py' {arguments}"))
        .succeeded()
        .stdout;
    let seen: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(
        json!([list(&seen["requests"]).len(), seen["errors"], seen["has_run_markup"]]),
        json!([1, [], false]),
        "{seen:#}"
    );
    seen
}

/// `heap` is the first on the page.
fn assert_page_agrees(lab: &Lab, heap: &str) -> Value {
    lab.sh("vramtrace export run.vram --to html -o run.html").succeeded();
    let (report, size) = (lab.report("run.vram"), lab.path("run.html").metadata().unwrap().len());
    println!("{size} bytes");
    assert!(size < 2_000_000);
    let (heap, site) = (
        &report[heap][0],
        list(&report["findings"])
            .iter()
            .map(|finding| &finding["site"])
            .find(|site| !site.is_null())
            .unwrap(),
    );
    let seen = read(lab, &format!("run.html ':{} '", heap["peak_sites"][0]["line"]));
    for field in ["peak_bytes", "live_bytes", "allocations", "failed_allocations"] {
        assert_eq!(seen["figures"][field], heap[field], "{field}");
    }
    assert_eq!(
        list(&seen["findings"]),
        Vec::from_iter(list(&report["findings"]).iter().map(|finding| finding["text"].clone()))
    );
    let line = seen["line"].as_str().unwrap();
    assert!(
        line.contains(&format!(":{}", site["line"])) && line.contains(site["source_text"].as_str().unwrap()),
        "{line}"
    );
    let [largest, peak] = [&heap["peak_sites"][0]["bytes"], &heap["peak_bytes"]]
        .map(|size| bytes(Bytes(size.as_u64().unwrap())));
    assert_eq!(seen["matches"], format!("{largest} of {peak} is under calls that match."));
    assert!(seen["tip"].as_str().unwrap().contains(" around "), "{}", seen["tip"]);
    assert_eq!([&seen["has_zoomed"], &seen["has_dark_theme"]], [true, true]);
    seen
}

#[test]
#[ignore = "needs Chromium: the conformance suite runs it"]
fn paths_tags_and_source_lines_that_are_markup_stay_text() {
    let lab = with_markup();
    let source = r#"</script></code><img src=x onerror="window.ran=1"> ` | **[a](b)**"#;
    lab.sh("vramtrace export run.vram --to markdown --baseline main.vram -o run.md; vramtrace check run.vram --to markdown >check.md");
    for seen in [assert_page_agrees(&lab, "devices"), read(&lab, "run.md"), read(&lab, "check.md")] {
        let text = seen["text"].as_str().unwrap();
        assert!(text.contains(MARKUP) && text.contains(source), "{text}");
    }
    lab.sh("vramtrace simulate -- test-program-library markup-text").succeeded();
    lab.sh("vramtrace export run.vram --to markdown -o tags.md && vramtrace export run.vram --to html -o tags.html").succeeded();
    for arguments in ["tags.html a", "tags.md"] {
        assert!(
            read(&lab, arguments)["text"].as_str().unwrap().contains("<img src=x> *a* | [b](c)=<img src=x>")
        );
    }
}

#[test]
#[ignore = "needs Chromium, candle and PyTorch: the conformance suite runs it"]
fn the_pages_of_candle_and_pytorch_are_small_and_agree_with_the_json() {
    let lab = Lab::new();
    lab.record(&format!("'{}/unmodified'", installed("VRAMTRACE_CANDLE_DIR"))).succeeded();
    assert_page_agrees(&lab, "devices");
    lab.record(&pytorch(PYTORCH, "serve leak")).succeeded();
    assert_page_agrees(&lab, "sub_allocators");
}
