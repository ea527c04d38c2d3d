//! Logs of nvidia-smi and of `monitor`.

use super::*;

const HEADER: &str = "timestamp, index, name, memory.total [MiB], memory.used [MiB], power.draw [W]\n";

/// Every two seconds, GPU 0 gains 10 MiB and GPU 1 stays level.
fn rows(row: impl Fn(u64, u64, u64) -> String) -> String {
    (0..100)
        .flat_map(|sample| {
            [(0, 1000 + 10 * sample), (1, 500)].map(|(gpu, used)| row(2 * sample, gpu, used) + "\n")
        })
        .collect()
}

fn stamp(second: u64, gpu: u64) -> String {
    format!("2026/03/01 10:{:02}:{:02}.{:03}", second / 60, second % 60, 100 + 3 * gpu)
}

fn plain(second: u64, gpu: u64, used: u64) -> String {
    format!("{}, {gpu}, Tesla T4, 15360 MiB, {used} MiB, [N/A]", stamp(second, gpu))
}

#[track_caller]
fn assert_the_same_run(lab: &Lab, flags: &str, rate: Option<u64>) {
    let report = lab.report(&format!("log {flags}"));
    let [growing, level] = list(&report["devices"]) else { panic!("{report:#}") };
    assert_eq!(
        [&report["source"], &report["complete"], &growing["peak_bytes"]],
        [&json!("nvidia-smi"), &json!(true), &Value::Null],
        "{report:#}"
    );
    assert_eq!(
        [&growing["peak_device_used_bytes"], &level["peak_device_used_bytes"], &level["log"]["samples"]],
        [1990 * MIB, 500 * MIB, 100]
    );
    let found =
        growing["log"]["growth"]["bytes_per_second"].as_f64().map(|rate| (rate / MIB as f64).round() as u64);
    assert_eq!(
        (found, &level["log"]["growth"], finding_kinds(&report)),
        (rate, &Value::Null, vec!["device_growth"])
    );
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let (lab, usual) = (Lab::new(), HEADER.to_owned() + &rows(plain));
    let utf16 = "\u{feff}"
        .encode_utf16()
        .chain(usual.replace('\n', "\r\n").encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    let forms = [
        usual.replace(" MiB,", ","),
        rows(|second, gpu, used| [HEADER, ""][gpu as usize].to_owned() + &plain(second, gpu, used)),
        "Run 7, on the small node\n\n".to_owned() + &usual,
        "sep=;\ntimestamp;index;memory.used [MiB];power.draw [W];;\n".to_owned()
            + &rows(|second, gpu, used| {
                format!(
                    "{:02}:{:02},1;{gpu};{};11,64 W;;",
                    (59 + second / 60) % 60,
                    second % 60,
                    vramtrace_text::words::count(used).replace(',', ".")
                )
            }),
        "\"Time\",\"GPU\",\"Memory Used (MiB)\"\n".to_owned()
            + &rows(|second, gpu, used| {
                format!("{},{gpu},\"{}\"", 1_760_000_000 + second, vramtrace_text::words::count(used))
            }),
        "timestamp, uuid, memory.used [MiB]\n".to_owned()
            + &rows(|second, gpu, used| format!("{}, GPU-{gpu}, {used}", stamp(second, gpu))),
        "timestamp, memory.used [MiB]\n".to_owned()
            + &rows(|second, gpu, used| format!("{}, {used}", stamp(second, gpu))),
        "#Date       Time        gpu    pwr    mem     fb\n#YYYYMMDD   HH:MM:SS    Idx      W      %     MB\n"
            .to_owned() + &rows(|second, gpu, used| {
            format!(" 20260301   10:{:02}:{:02}  {gpu}  -  7  {used}", second / 60, second % 60)
        }),
    ];
    for contents in forms.map(String::into_bytes).into_iter().chain([usual.clone().into_bytes(), utf16]) {
        lab.write("log", contents);
        assert_the_same_run(&lab, "", Some(5));
    }
    lab.sh("gzip log && mv log.gz log").succeeded();
    assert_the_same_run(&lab, "", Some(5));
}

#[test]
fn what_a_log_does_not_say_is_asked_for_or_unknown() {
    let lab = Lab::new();
    lab.write("log", rows(plain));
    assert!(lab.refusal("vramtrace report log").contains("--columns timestamp,"));
    assert!(
        lab.refusal("vramtrace report log --columns timestamp,memory.used")
            .contains("names 2 columns, and line 1 has 6")
    );
    assert_the_same_run(&lab, "--columns timestamp,index,name,-,memory.used,-", Some(5));

    lab.write(
        "log",
        "time,memory.used\n".to_owned()
            + &rows(|second, _, used| format!("{},{used}", 1_760_000_000 + second)),
    );
    assert!(lab.refusal("vramtrace report log").contains("Give --gpus 2"));
    assert_the_same_run(&lab, "--gpus 2", Some(5));

    lab.write(
        "log",
        "# gpu fb bar1\n# Idx MB MB\n".to_owned() + &rows(|_, gpu, used| format!("  {gpu} {used} 2")),
    );
    assert_the_same_run(&lab, "", None);
    assert!(lab.text("log").contains("climbs steadily, at 10.00 MiB per sample"));
    assert_the_same_run(&lab, "--interval 2s", Some(5));
}

#[test]
fn lines_that_make_no_sense_and_a_torn_end_are_left_out_and_said() {
    let lab = Lab::new();
    lab.write(
        "log",
        "index, memory.used [MiB]\n0, 1500\nUnable to determine the device handle\n0, [N/A]\n0, 1600\n0, 16",
    );
    let report = lab.report("log");
    assert_eq!(
        report["recordings"][0]["flaws"],
        json!([{"kind": "cut_short"}, {"kind": "unread_lines", "count": 1, "first": 3}])
    );
    let log = &report["devices"][0]["log"];
    assert_eq!(
        [&log["samples"], &log["used_bytes"]["samples"], &log["used_bytes"]["minimum"]],
        [3.0, 2.0, (1500 * MIB) as f64]
    );
}

#[test]
fn a_list_of_processes_gives_their_sum_and_not_the_cards() {
    let lab = Lab::new();
    let list = rows(|second, which, used| {
        format!("{}, {}, python train.py --gpus 0,1, {used} MiB", stamp(second, which), 70 + which)
    });
    lab.write("log", "timestamp, pid, process_name, used_gpu_memory [MiB]\n".to_owned() + &list);
    let device = &lab.report("log")["devices"][0];
    assert_eq!([&device["peak_device_used_bytes"], &device["log"]["used_bytes"]], [&Value::Null; 2]);
    assert_eq!(
        [&device["log"]["processes_used_bytes"]["maximum"], &device["log"]["samples"]],
        [(2490 * MIB) as f64, 100.0]
    );
    assert!(
        lab.text("log").contains("largest rise is in process 70 (python train.py --gpus 0,1): 990.00 MiB")
    );
}

#[test]
fn logs_are_checked_and_compared() {
    let lab = Lab::new();
    lab.write("log", HEADER.to_owned() + &rows(plain));
    lab.write("level", HEADER.to_owned() + &rows(|second, gpu, _| plain(second, gpu, 1000)));
    lab.write("short", HEADER.to_owned() + &plain(0, 0, 1000));
    let codes = [
        "log --max-peak 1989M",
        "log --max-peak 1990M",
        "log",
        "level",
        "short",
        "log --baseline level",
        "level --baseline level",
    ]
    .map(|arguments| lab.sh(&format!("vramtrace check {arguments}")).status.code().unwrap());
    assert_eq!(codes, [1, 0, 1, 0, 3, 1, 0]);
    assert!(lab.words("diff level log").contains("GPU 0, peak → peak: 1000.00 MiB → 1.94 GiB (+990.00 MiB)"));
    assert_eq!(lab.json("diff log --from 20s --to 40s")["comparisons"][0]["change_bytes"], 100 * MIB);
}

#[test]
fn a_monitors_logs_open_and_stay_simulated() {
    let rig = crate::watch::Rig::new();
    let _tenant = rig.start(3, "./tenant 100");
    for log in ["log.vram", "log.csv", "log.jsonl", "processes.csv --processes"] {
        rig.sh(&format!("vramtrace monitor --interval 100ms --count 2 -o {log}")).succeeded();
    }
    let figures = |file| {
        let report = rig.lab.report(file);
        let device = list(&report["devices"]).iter().find(|device| device["index"] == 3).unwrap();
        [
            &report["source"],
            &device["uuid"],
            &device["log"]["processes"][0]["used_bytes"]["maximum"],
            &device["peak_device_used_bytes"],
        ]
        .map(Value::clone)
    };
    let native = figures("log.vram");
    assert!(!native.contains(&Value::Null), "{native:?}");
    assert_eq!([&native[0], &native[2]], [&json!("simulator"), &json!((356 * MIB) as f64)]);
    assert_eq!([figures("log.csv"), figures("log.jsonl")], [native.clone(), native.clone()]);
    assert_eq!(figures("processes.csv")[..3], native[..3]);
}

#[test]
fn gpus_are_never_mixed_up() {
    let lab = Lab::new();
    let unnamed = |second, gpu, used| format!("{}, {used}", stamp(second, gpu));
    let lacking_a_row = rows(unnamed).replace(&(unnamed(180, 0, 1900) + "\n"), "");
    lab.write("log", "timestamp, memory.used\n".to_owned() + &lacking_a_row);
    let report = lab.report("log");
    assert_eq!(
        [&report["complete"], &report["devices"][1]["peak_device_used_bytes"]],
        [&json!(false), &json!(500 * MIB)]
    );

    lab.write("log", "name, memory.used\n".to_owned() + &rows(|_, gpu, used| format!("Card {gpu}, {used}")));
    assert_the_same_run(&lab, "", None);
    lab.write("log", "index, uuid, memory.used\n0, GPU-a, 5\n0, GPU-b, 6\n");
    assert!(lab.refusal("vramtrace report log").contains("line 3 is of another card"));
}

#[test]
fn units_and_decimals_are_heeded_and_impossible_sizes_refused() {
    let lab = Lab::new();
    lab.write(
        "log",
        "time [ms],gpu,memory_used_mb\n".to_owned()
            + &rows(|second, gpu, used| format!("{},{gpu},{used}.000", 1000 * second)),
    );
    assert_the_same_run(&lab, "", Some(5));
    for log in ["memory.used, memory.total\n40960, 1000\n", "used\n17179869184\n"] {
        lab.write("log", log);
        assert!(lab.refusal("vramtrace report log").contains("line 2 has a size larger than the card"));
    }
    assert_eq!(lab.report("log --columns 'used[B]'")["devices"][0]["peak_device_used_bytes"], 16_384 * MIB);

    lab.write(
        "log",
        "index, memory.used\n".to_owned()
            + &rows(|second, gpu, _| format!("{gpu}, {}", if second < 80 { "5" } else { "[Unknown Error]" })),
    );
    assert_eq!(lab.sh("vramtrace check log --max-peak 1G").status.code(), Some(3));
}
