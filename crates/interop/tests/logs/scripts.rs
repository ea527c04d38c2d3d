//! Columns as people's scripts write them.

use crate::support::*;

/// Reads the log with the columns that its refusal suggests.
#[track_caller]
fn as_suggested(text: &str) -> Log {
    let message = refusal(text);
    let (_, rest) = message.rsplit_once("--columns ").unwrap();
    try_read(text, rest.split(' ').next().unwrap().trim_end_matches('.').trim_matches('\'')).unwrap()
}

#[test]
fn date_lines_are_the_times_and_rules_are_nothing() {
    for date in ["Wed Mar  4 @ UTC 2026", "==== Wed Mar  4 @ AM EDT 2026 ====", "[2026-03-04 @]", "Time: @"] {
        let log = |header: &str| {
            let round =
                |time: &str, rows: &str| format!("{}\n{header}{rows}-----\n", date.replace('@', time));
            rounds(round, |_, gpu, used| format!("{gpu}, {used}, 24576\n"))
        };
        read(log("index, memory.used [MiB], memory.total [MiB]\n")).assert_is_the_run();
        assert!(refusal(log("")).ends_with("--columns index,memory.used,memory.total"));
        as_suggested(&log("")).assert_is_the_run();
    }
    let by_epoch = |time: &str, rows: &str| format!("17726184{}\nmemory.used\n{rows}", &time[6..]);
    read(rounds(by_epoch, |_, _, used| format!("{used}\n"))).assert_is_the_run();
}

#[test]
fn one_date_above_all_rows_is_not_their_time() {
    let log = read(rows("2026-03-04 10:00:00\nindex, memory.used", |_, gpu, used| format!("{gpu}, {used}")));
    assert!(log.notes.contains("no timestamps"), "{log:?}");
}

#[test]
fn a_suggestion_leaves_open_what_it_cannot_tell() {
    let text = rows("", |time, gpu, used| format!("{time}, {gpu}, 24576, {}, {used}", 24_576 - used));
    assert!(refusal(text).contains("--columns timestamp,index,memory.total,?,? (memory.used may be any"));
}

#[test]
fn the_hosts_memory_is_not_the_gpus() {
    let log = |names: &str| {
        rows(&format!("time,gpu,{names}"), |time, gpu, used| format!("{time},{gpu},64000,{used}"))
    };
    for names in
        ["memory_used_mb,vram_mb", "mem_used,gpu_mem_used", "ram_used_mb,memory_used_mb", "cpu,memory.used"]
    {
        read(log(names)).assert_is_the_run();
    }
    assert_eq!(
        read("mem_total,vram_total,vram_used\n65536,1024,5\n").devices[0].capacity.unwrap().0,
        1 << 30
    );
    for names in ["cpu_percent,memory_used_mb", "memory_used_mb,gpu_mem_alloc_mb"] {
        assert!(refusal(log(names)).contains("may be the host's memory"), "{names}");
    }
}

#[test]
fn machines_are_kept_apart_whatever_their_clocks_say() {
    let log = |name: &str| {
        rows(&format!("time,{name},index,memory.used"), |time, node, used| {
            format!("{time},node{node},0,{used}")
        })
    };
    let names: Vec<_> =
        read(log("hostname")).devices.into_iter().map(|device| device.name.unwrap()).collect();
    assert_eq!(names, ["node0:0", "node1:0"]);
    read(log("hostname")).assert_is_the_run();
    let unnamed = rows("time,index,memory.used", |time, _, used| format!("{time},0,{used}"));
    assert!(refusal(&unnamed).contains("several machines"));
    let coarse = unnamed.replace(":05,", ":01,").replace(":10,", ":02,");
    assert!(read(coarse).notes.contains("share each timestamp"));
    as_suggested(&log("box")).assert_is_the_run();
    read(rows("time,node,memory.used", |time, node, used| format!("1{node}{},n{node},{used}", &time[2..])))
        .assert_is_the_run();
}

#[test]
fn a_size_too_small_for_mib_is_asked_about() {
    let with_total = rows("time,gpu,memory_used,memory_total", |time, gpu, used| {
        format!("{time},{gpu},{},24", used / 1024)
    });
    assert!(refusal(&with_total).contains("timestamp,index,memory.used[GiB],memory.total[GiB]"));
    as_suggested(&with_total).assert_is_the_run();
    assert_eq!(as_suggested("memory_used\n1.5\n2.25\n").used(0).last().unwrap().1, 2304);
}

#[test]
fn a_headers_unit_holds_under_columns_unless_they_give_one() {
    for header in
        ["时间,GPU,显存使用（GB）", "Zeit,Karte,Belegt (GB)", "t,n,belegt_gb", "time,gpu,used [GiB]"]
    {
        let text = rows(header, |time, gpu, used| format!("{time},{gpu},{}", used / 1024));
        try_read(&text, "timestamp,index,memory.used").unwrap().assert_is_the_run();
        assert_eq!(try_read(&text, "timestamp,index,memory.used[MiB]").unwrap().used(1)[0].1, 20);
    }
}

#[test]
fn a_process_is_only_on_the_gpu_that_its_row_names() {
    let log = |processes: &str| {
        let round = |_: &str, rows: &str| format!("timestamp, index, uuid, memory.used\n{rows}{processes}");
        read(rounds(round, |time, gpu, used| format!("{time}, {gpu}, GPU-{gpu}, {used}\n")))
    };
    let unnamed = log("pid, used_gpu_memory [MiB]\n77, 700 MiB\n");
    unnamed.assert_is_the_run();
    assert!(
        unnamed.processes(0).is_empty()
            && unnamed.processes(1).is_empty()
            && unnamed.notes.contains("left out")
    );
    let named = log("gpu_uuid, pid, used_gpu_memory [MiB]\nGPU-1, 77, 700 MiB\n");
    named.assert_is_the_run();
    assert_eq!((named.processes(0), named.processes(1)), (vec![], vec![(77, None, Some(700))]));
}

#[test]
fn a_figure_that_no_card_has_is_not_reported() {
    assert!(refusal("memory.used, memory.total\n5 MiB, 24 MiB\n").contains("no card has"));
    assert!(refusal("memory.used, memory.total\n5, 25165824\n").contains("no card has"));
    assert!(refusal("memory.used\n2097152\n").contains("larger than the card"));
    let log = read("memory.used, power.draw, temperature.gpu\n5, 120500, 200\n");
    let sample = &log.samples[&0][0].1;
    assert_eq!((sample.power_milliwatts, sample.temperature_celsius, log.used(0)[0].1), (None, None, 5));
    assert!(
        refusal("timestamp, memory.used\n2026/02/31 10:00:00, 5\n").contains("where timestamp should be")
    );
}

#[test]
fn a_scripts_sizes_without_a_unit_or_a_card_are_asked_about_or_noted() {
    let log = |name: &str, scale: fn(u64) -> u64| {
        rows(&format!("time,gpu,{name}"), |time, gpu, used| format!("{time},{gpu},{}", scale(used)))
    };
    as_suggested(&log("gpu_memory_used", |mib| mib / 1024)).assert_is_the_run();
    assert!(refusal(log("gpu_memory_used", |mib| mib * 20)).ends_with("memory.used[KiB]'"));
    assert!(read(log("gpu_memory_used", |mib| mib)).notes.contains("taken to be MiB"));
    // An idle card, under nvidia-smi's own name.
    assert_eq!(read(log("memory.used", |mib| mib / 1024)).used(1)[0].1, 20);
}

#[test]
fn a_header_of_unknown_names_is_quoted_and_its_units_are_kept() {
    for (header, example) in [
        ("time,gpu,allocated_gb,reserved_gb", "'timestamp,index,?,?'"),
        ("clock,step,first_mem_gb,second_mem_gb", "'-,-,?,?'"),
    ] {
        let text = rows(header, |time, gpu, used| format!("{time},{gpu},{},22", used / 1024));
        let message = refusal(&text);
        assert!(message.contains(header) && message.contains(example), "{message}");
        try_read(&text, "timestamp,index,memory.used,-").unwrap().assert_is_the_run();
    }
}

#[test]
fn memory_that_alone_is_not_named_for_the_gpu_is_noted() {
    assert!(read("memory_used_mb,gpu_util\n5000,90\n").notes.contains("not the host's"));
}

#[test]
fn machines_that_are_named_above_or_before_their_lines_are_not_merged() {
    let table = "| NVIDIA-SMI 550 |\n| 0 T4 On | 0:0.0 Off | 0 |\n| 40C | 1MiB / 999MiB | 0% |\n+---+\n";
    for reading in [table, "index, memory.used [MiB]\n0, 5000 MiB\n"] {
        for label in ["node@", "=== gpu-@.lab ===", "Host: 10.0.0.@"] {
            let round =
                ["1", "2"].map(|number| format!("{}\n{reading}", label.replace('@', number))).concat();
            assert!(refusal(round.repeat(3)).contains("take turns under"), "{round}");
            assert!(read(&round).notes.contains("If those are machines"), "{round}");
        }
        assert!(!read(format!("node1\n{reading}").repeat(4)).notes.contains("machines"));
    }
    for names in [["0", "1"], ["node1", "node2"]] {
        let lines = ["index, memory.used [MiB]", "0, 5000 MiB"];
        let text = lines.map(|line| names.map(|name| format!("{name}: {line}\n")).concat()).concat();
        assert!(refusal(text).contains("srun -l"));
    }
}
