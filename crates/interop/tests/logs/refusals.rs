//! Files that are no logs, and logs beyond the limits.

use crate::support::*;

#[test]
fn a_file_that_is_not_read_is_named_with_the_way_to_one_that_is() {
    let summary =
        "|=====|\n|  PyTorch CUDA memory summary, device ID 0  |\n| Allocated memory | 512 MiB | 600 MiB |\n";
    let trace = format!("{{\"traceEvents\": [{}]}}", "{\"ph\": \"X\"},".repeat(100_000));
    let wide: String = "memory.used\n5\n".chars().flat_map(|letter| [letter, '\0']).collect();
    for (text, what, advice) in [
        (summary, "memory_summary()", "_dump_snapshot"),
        (&trace, "profiler's trace", "_dump_snapshot"),
        ("{\n  \"traceEvents\": [\n    1,\n    2\n  ]\n}\n", "profiler's trace", "_dump_snapshot"),
        ("{\"model_type\": \"llama\"}", "model's config", "vramtrace estimate"),
        ("| N/A 61C P0 22W / 70W | 1386MiB / 6144MiB | 0% Default |\n", "lines taken out", "nvidia-smi -l 1"),
        (&wide, "without a byte order mark", "UTF-8"),
    ] {
        let message = refusal(text);
        assert!(message.contains(what) && message.contains(advice), "{message}");
    }
    assert!(refusal("Notes on the run\n").starts_with("not a vramtrace snapshot"));
}

#[test]
fn each_limit_is_named() {
    let nested: String = (1..40).map(|depth| " ".repeat(depth) + "a\n").collect();
    let table = "| NVIDIA-SMI 550 |\n";
    let gpu = "| 0 T4 On | 0:0.0 Off | 0 |\n| 40C | 1MiB / 999MiB | 0% |\n";
    let processes: String = (0..1025).map(|pid| format!("| 0 {pid} C a 1MiB |\n")).collect();
    let hosts: String = (0..257).map(|host| format!("n{host},5\n")).collect();
    for (text, limit) in [
        (format!("<nvidia_smi_log>{}", "<a>".repeat(40)), "32 levels"),
        (format!("==NVSMI LOG==\nGPU 0:0.0\n{nested}"), "32 levels"),
        (format!("{{\n\"query_time\": [\n{}", "1234567890,\n".repeat(400_000)), "bytes in one JSON object"),
        (format!("{table}{}", gpu.repeat(257)), "256 GPUs"),
        (format!("{table}{gpu}| Processes: |\n{processes}"), "1024 processes"),
        (format!("host,memory.used\n{hosts}"), "256 machines"),
    ] {
        let message = refusal(text);
        assert!(message.contains(limit), "{message}");
    }
}
