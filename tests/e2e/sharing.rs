//! Reports as HTML and Markdown. The conformance suite opens them in a browser and a Markdown parser.

use crate::support::*;

pub const MARKUP: &str = "<img src=x onerror=window.ran=1>_a_|@b.c";

/// With `run.vram`, and `main.vram` with a gibibyte less.
pub fn with_markup() -> Lab {
    let lab = Lab::with("markup");
    lab.sh(&format!("mv markup.c '{MARKUP}'")).succeeded();
    let simulator = "$(vramtrace simulate -- printenv LD_LIBRARY_PATH | cut -d: -f1)";
    lab.sh(&format!("cc -g '{MARKUP}' -o markup -L\"{simulator}\" -lcuda")).succeeded();
    lab.sh("vramtrace record --simulate -o main.vram -- ./markup 1 && vramtrace record --simulate --uses -- ./markup 2").succeeded();
    lab
}

#[test]
fn both_forms_have_the_findings_the_comparison_and_the_label() {
    let lab = with_markup();
    for format in ["html", "markdown"] {
        let text = lab.words(&format!("export run.vram --to {format} --baseline main.vram -o -"));
        for part in [
            "SIMULATED",
            "Leak on GPU 0",
            "Compared with main.vram",
            "+1.00 GiB",
            "Savings",
            "Ledger near the peak",
            "site: leak",
        ] {
            assert!(text.contains(part), "no {part} in {text}");
        }
        let without =
            lab.words(&format!("export - --to {format} --baseline main.vram --no-source -o - <run.vram"));
        assert!(without.contains("Leak on GPU 0") && !without.contains("PLAIN("), "{without}");
    }
    assert!(!lab.words("export run.vram --to html -o -").contains("<img"));

    let check = lab.sh("vramtrace check run.vram --baseline main.vram --to markdown");
    assert!(
        check.status.code() == Some(1) && check.stdout.starts_with("## vramtrace check: FAILED"),
        "{}",
        check.stdout
    );
    assert!(
        check.stdout.contains("> SIMULATED") && check.stdout.contains("| 1.00 GiB |"),
        "{}",
        check.stdout
    );
    let without = lab.sh("vramtrace check run.vram --baseline main.vram --to markdown --no-source").stdout;
    assert!(check.stdout.contains("PLAIN(") && !without.contains("PLAIN("), "{without}");
}

#[test]
fn flags_that_do_not_apply_are_refused_and_no_input_is_overwritten() {
    let lab = with_markup();
    for (arguments, cause) in [
        ("--to html --from 1ms -o out", "the whole run"),
        ("--to csv --no-source -o out", "are for --to html"),
        ("--to html --baseline main.vram -o main.vram", "would overwrite"),
        ("--to markdown --device 7 -o out", "GPU 7"),
    ] {
        assert!(
            lab.refusal(&format!("vramtrace export run.vram {arguments}")).contains(cause),
            "{arguments}"
        );
    }
}
