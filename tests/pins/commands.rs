//! The JSON, the CSV and the exit codes of the commands that read files.

use std::fs;

use serde_json::{Value, json};

use crate::golden::{assert_golden, differences};
use crate::support::{csv_rows, fixtures, run, vramtrace};

/// The snapshots that end in a checkpoint.
const WITH_CHECKPOINT: [&str; 7] =
    ["labelled", "trimmed", "out-of-memory", "every-kind", "no-gpu", "started-late", "verdicts"];

/// Keeps the values at `paths`, such as `devices/at`. A path goes through every item of a list.
fn only(value: &Value, paths: &[&str]) -> Value {
    match value {
        _ if paths.is_empty() || paths.contains(&"") => value.clone(),
        Value::Array(items) => items.iter().map(|item| only(item, paths)).collect(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, _)| {
                let steps = paths.iter().map(|path| path.split_once('/').unwrap_or((path, "")));
                let inside: Vec<_> = steps.filter(|(first, _)| first == key).map(|(_, rest)| rest).collect();
                (!inside.is_empty()).then(|| (key.clone(), only(value, &inside)))
            };
            fields.iter().filter_map(field).collect()
        }
        _ => value.clone(),
    }
}

/// Holds each command's exit code and output to `golden/NAME.json`. Where a command has paths after
/// it, only those parts are pinned, as another command has pinned the rest.
#[track_caller]
fn pin(name: &str, commands: &[(&str, &[&str])]) {
    let output = |(arguments, paths): &(&str, &[&str])| {
        let outcome = run(&mut vramtrace(arguments));
        let output = if arguments.contains("--to csv") { csv_rows(&outcome.stdout) } else { outcome.json() };
        (arguments.to_string(), json!({"exit_code": outcome.exit_code, "output": only(&output, paths)}))
    };
    assert_golden(name, &commands.iter().map(output).collect(), &[]);
}

macro_rules! reports {
    ($($test:ident: $file:literal,)*) => {
        $(#[test]
        fn $test() {
            pin(&stringify!($test).replace('_', "-"), &[(concat!("report --json ", $file), &[])]);
        })*
    };
}

reports! {
    report_labelled: "labelled.vram",
    report_trimmed: "trimmed.vram",
    report_killed: "killed.vram",
    report_out_of_memory: "out-of-memory.vram",
    report_every_kind: "every-kind.vram",
    report_no_gpu: "no-gpu.vram",
    report_started_late: "started-late.vram",
    report_unhooked: "unhooked.vram",
    report_format_1: "../format-1.vram",
    report_verdicts: "verdicts.vram",
    report_monitor: "monitor.vram",
    report_torch: "torch.pickle.gz",
    report_torch_untimed: "torch-untimed.pickle.gz",
    report_smi: "smi.csv",
    report_smi_processes: "smi-processes.csv",
    report_smi_untimed: "smi-untimed.csv",
}

#[test]
fn report_more_files() {
    let figures = &[
        "source",
        "complete",
        "findings/kind",
        "recordings/flaws",
        "recordings/offset_seconds",
        "recordings/detail_from_seconds",
        "job_gpus",
        "devices/recording",
        "devices/peak_bytes",
        "devices/live_bytes",
        "devices/allocations",
        "devices/earlier_blocks",
        "devices/frees_of_earlier_blocks",
        "devices/leaks/verdict",
        "devices/peak_device_used_bytes",
        "devices/log/samples",
        "devices/log/processes",
    ];
    pin(
        "report-more-files",
        &[
            ("report --json rank-0.vram rank-1.vram", figures),
            ("report --json on-demand.vram", figures),
            ("report --json torch-mid-run.pickle.gz", figures),
            ("report --json monitor.csv", figures),
            ("report --json monitor.jsonl", figures),
        ],
    );
}

#[test]
fn report_options() {
    let level = &["devices/at/seconds", "devices/at/live_bytes", "sub_allocators/at/live_bytes"];
    let sites = &["devices/peak_sites/file", "devices/peak_sites/line", "devices/peak_sites/is_own"];
    let log =
        &["recordings/started_unix_ns", "recordings/duration_seconds", "devices/index", "devices/log/growth"];
    pin(
        "report-options",
        &[
            ("report --json labelled.vram --at served#2", &["devices/at", "sub_allocators/at"]),
            ("report --json labelled.vram --at start", level),
            ("report --json labelled.vram --at peak", level),
            ("report --json labelled.vram --at end", level),
            ("report --json labelled.vram --at 250ms", level),
            ("report --json trimmed.vram --at loaded", &["devices/at"]),
            ("report --json trimmed.vram --at served#last", level),
            ("report --json rank-0.vram rank-1.vram --at 1.2s", level),
            ("report --json torch.pickle.gz --at warm-up", level),
            ("report --json torch-untimed.pickle.gz --at 20", level),
            ("report --json torch.pickle.gz --own torch/nn", sites),
            ("report --json torch.pickle.gz --fold train.py", sites),
            ("report --json killed.vram --top 1 --symbols .", sites),
            ("report --json smi.csv --time-zone +02:00", log),
            ("report --json smi-untimed.csv --interval 5s", log),
            ("report --json smi-untimed.csv --columns -,-,-,memory.used,-,-,- --gpus 2", log),
        ],
    );
}

/// A reader that has missed events goes on from the next checkpoint, so that must hold every figure.
#[test]
fn the_last_checkpoint_alone_gives_the_same_figures() {
    const EVENTS: u8 = 3;
    let folder = tempfile::tempdir().unwrap();
    for name in WITH_CHECKPOINT {
        let file = format!("{name}.vram");
        let bytes = fs::read(fixtures().join(&file)).unwrap();
        let (mut kept, mut rest) = (bytes[..16].to_vec(), &bytes[16..]);
        while !rest.is_empty() {
            let length = 24 + u32::from_le_bytes(rest[8..12].try_into().unwrap()) as usize;
            kept.extend(rest.split_off(..length).filter(|chunk| chunk[4] != EVENTS).unwrap_or_default());
        }
        assert!(kept.len() < bytes.len());
        fs::write(folder.path().join(&file), kept).unwrap();

        let figures = |folder: &std::path::Path| {
            let report = run(vramtrace("report --json").arg(folder.join(&file))).succeeded().json();
            let of_recording =
                ["recordings/marks", "recordings/objects", "recordings/host", "recordings/init_failure"];
            only(&report, &[["devices", "sub_allocators", "pinned_host", "imported"], of_recording].concat())
        };
        assert_eq!(differences(&figures(&fixtures()), &figures(folder.path()), name), [""; 0]);
    }
}

#[test]
fn diff() {
    let totals = &[
        "source",
        "complete",
        "comparisons/index",
        "comparisons/sub_allocator",
        "comparisons/from",
        "comparisons/to",
        "comparisons/before_bytes",
        "comparisons/after_bytes",
        "comparisons/change_bytes",
    ];
    pin(
        "diff",
        &[
            ("diff --json labelled.vram --from loaded --to served#last", &[]),
            ("diff --json smi.csv --from 10s --to 1min", &[]),
            ("diff --json labelled.vram trimmed.vram", totals),
            ("diff --json trimmed.vram --from loaded", totals),
            ("diff --json every-kind.vram --from start --to peak", totals),
            ("diff --json torch.pickle.gz killed.vram --to end", totals),
        ],
    );
}

#[test]
fn check() {
    let verdicts =
        &["status", "recordings/checks/check", "recordings/checks/status", "recordings/checks/device"];
    pin(
        "check",
        &[
            ("check --json labelled.vram --max-peak 100MiB --max-peak part=kv:1GiB --no-leaks", &[]),
            ("check --json rank-0.vram --baseline rank-1.vram", &[]),
            ("check --json killed.vram --suppressions suppressions.txt", &[]),
            ("check --json rank-0.vram --baseline rank-1.vram --max-growth 100%", verdicts),
            ("check --json rank-0.vram rank-1.vram --max-peak 300MiB", verdicts),
            ("check --json rank-0.vram", verdicts),
            ("check --json every-kind.vram", verdicts),
            ("check --json out-of-memory.vram --max-peak 800MiB", verdicts),
            ("check --json unhooked.vram --max-peak 1GiB", verdicts),
            ("check --json torch.pickle.gz", verdicts),
            ("check --json smi.csv --max-peak 2GiB --no-leaks", verdicts),
        ],
    );
}

#[test]
fn estimate() {
    pin(
        "estimate",
        &[
            ("estimate --json config.json", &[]),
            ("estimate --json config.json --card l4 --tokens 999 --batch 4 --quant q8_0 --kv-dtype fp8", &[]),
            ("estimate --json config.json --card 1GiB --tp 2 --dtype f32 --context-overhead 900MiB", &[]),
            ("estimate --json weights.safetensors", &["parameters", "weights_bytes", "stored_bytes"]),
            ("estimate --json estimate.toml --against out-of-memory.vram", &["against/devices/refused"]),
            ("estimate --json --against labelled.vram", &[]),
            ("estimate --json estimate.toml --against trimmed.vram", &["total_bytes", "against"]),
            ("estimate --json config.json --all-logits --against killed.vram", &["against"]),
        ],
    );
}

#[test]
fn export() {
    pin(
        "export",
        &[
            ("export -o - --to json out-of-memory.vram --from peak", &[]),
            ("export -o - --to json labelled.vram --from loaded --until served", &["tags", "events/event"]),
            ("export -o - --to json labelled.vram --from served#last", &["events"]),
            ("export -o - --to json killed.vram --from peak", &["flaws", "events/stream"]),
            ("export -o - --to json monitor.vram --device 0", &[]),
            ("export -o - --to csv out-of-memory.vram", &[]),
            ("export -o - --to csv labelled.vram --until loaded", &[]),
            ("export -o - --to csv smi.csv --until 2s", &[]),
        ],
    );
}

#[test]
fn exit_codes() {
    let codes = [
        ("report labelled.vram --stacks", 0),
        ("report killed.vram", 0),
        ("report absent.vram", 2),
        ("report estimate.toml", 2),
        ("report labelled.vram --at no-such-mark", 2),
        ("report trimmed.vram --at 200ms", 2),
        ("report labelled.vram --no-such-flag", 2),
        ("no-such-command", 2),
        ("diff started-late.vram labelled.vram", 3),
        ("diff smi.csv labelled.vram", 2),
        ("check rank-0.vram --max-peak 1GiB", 0),
        ("check labelled.vram", 1),
        ("check absent.vram", 2),
        ("check no-gpu.vram", 3),
        ("estimate absent.json", 2),
        ("export labelled.vram -o - --to pytorch", 0),
        ("export labelled.vram -o - --to pprof --profile growth", 0),
        ("export labelled.vram -o - --to perfetto", 0),
        ("gpus --simulate --devices 9", 2),
        ("simulate -- false", 1),
        ("simulate -- ./absent", 127),
        ("simulate -- ./config.json", 126),
        ("man", 0),
    ];
    for (arguments, code) in codes {
        let outcome = run(&mut vramtrace(arguments));
        assert_eq!(outcome.exit_code, Some(code), "{arguments}: {}", outcome.stderr);
    }
    let folder = tempfile::tempdir().unwrap();
    let recorded = run(vramtrace("record --simulate -- sh -c").arg("exit 7").current_dir(&folder));
    assert_eq!(recorded.exit_code, Some(7));
}
