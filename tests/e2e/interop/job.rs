//! Several files as one job.

use super::*;
use crate::watch::{CONTEXT, Rig};

/// Two processes on GPU 0, with 100 and 300 MiB, and one on GPU 1. The first has gone before a fourth comes.
fn recorded_job() -> Rig {
    let rig = Rig::new();
    let start = |gpu, name: &str, size: u32| {
        let tenant = start_until_ready(rig.command(&format!(
            "CUDA_VISIBLE_DEVICES={gpu} exec vramtrace record -o {name}.vram -- ./tenant {size}"
        )));
        let is_read = || {
            rig.json(&format!("report {name}.vram"))["devices"][0]["peak_ledger"]["lines"][0]["bytes"]
                == u64::from(size) * MIB
        };
        eventually(|| rig.sh(&format!("vramtrace report {name}.vram")).status.success() && is_read());
        tenant
    };
    let [first, second, other] =
        [(0, "a", 100), (0, "b", 300), (1, "c", 50)].map(|(gpu, name, size)| start(gpu, name, size));
    first.wait_with_output().unwrap();
    [second, start(0, "d", 20), other].into_iter().for_each(|tenant| _ = tenant.wait_with_output().unwrap());
    rig
}

#[test]
fn ranks_share_a_clock_and_each_gpus_ledger_names_its_processes() {
    let rig = recorded_job();
    let report = rig.lab.report("a.vram b.vram c.vram d.vram");
    let (recordings, [shared, own]) = (list(&report["recordings"]), list(&report["job_gpus"])) else {
        panic!("{report:#}")
    };
    let of_processes = |field: &str| {
        list(&shared["processes"]).iter().map(|process| process[field].as_u64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!([&shared["peak_bytes"], &own["peak_bytes"]], [400 * MIB, 50 * MIB]);
    assert_eq!(of_processes("pid"), [0, 1, 3].map(|rank| recordings[rank]["pid"].as_u64().unwrap()));
    assert_eq!(of_processes("bytes_in_ledger"), [100 * MIB + CONTEXT, 300 * MIB + CONTEXT, 0]);
    let ledger = |line: &str| shared["ledger"][line].as_u64().unwrap();
    assert_eq!(
        [ledger("other_processes_bytes"), ledger("nvml_bytes") - ledger("driver_reserved_bytes")],
        [0, 400 * MIB + 2 * CONTEXT]
    );

    let late = recordings[3]["offset_seconds"].as_f64().unwrap();
    assert!(
        recordings[0]["offset_seconds"] == 0.0 && late >= recordings[0]["duration_seconds"].as_f64().unwrap()
    );
    let at = rig.lab.report(&format!("a.vram b.vram d.vram --at {}", late - 1e-6));
    assert_eq!(
        [0, 1, 2].map(|rank| known(&at["devices"][rank])["at"]["live_bytes"].as_u64()),
        [None, Some(300 * MIB), None]
    );
    assert!(
        rig.lab
            .text("a.vram d.vram")
            .starts_with("Times in a.vram count from its own start, because it does not overlap")
    );

    let files = ["a.vram", "missing", "b.vram"].map(|name| rig.lab.path(name)).into();
    let mut window =
        crate::viewer::window::Window::with(vramtrace_viewer::Options { files, ..Default::default() });
    window.read("Peak 100.00 MiB");
    window.read("missing: No such file");
    window.click("b.vram, GPU 0");
    window.read("Peak 300.00 MiB");
    window.click("Ledger");
    window.read(&format!("a.vram (pid {}): 356.00 MiB, read at", recordings[0]["pid"]));
}

#[test]
fn pytorchs_ranks_and_a_log_are_aligned_by_the_wall_clock() {
    let (lab, mut late) = (Lab::new(), Torch::leaking());
    lab.write("early", pickled(&late.snapshot()));
    late.trace
        .iter_mut()
        .for_each(|entry| entry["time_us"] = json!(entry["time_us"].as_u64().unwrap() + 250_000));
    lab.write("late", pickled(&late.snapshot()));
    lab.write(
        "log",
        "timestamp, memory.used [MiB]\n2025/10/09 10:53:19.000, 5\n2025/10/09 10:53:22.000, 9\n",
    );
    let offsets = |flags: &str| {
        list(&lab.report(&format!("early late log {flags}"))["recordings"])
            .iter()
            .map(|each| each["offset_seconds"].as_f64())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [offsets(""), offsets("--time-zone +02:00")],
        [[Some(0.0), Some(0.25), None], [Some(1.0), Some(1.25), Some(0.0)]]
    );
    let text = lab.text("early late");
    assert!(
        text.contains("early 0 350.00 MiB 799.0 ms") && text.contains("late 0 350.00 MiB 1.05 s"),
        "{text}"
    );
}
