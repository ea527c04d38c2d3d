//! The forms that nvidia-smi and gpustat print.

use serde_json::json;

use crate::support::*;

fn table() -> String {
    let round = |time: &str, gpus: &str| {
        format!(
            "Wed Mar  4 {time} 2026
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 470.82.01    Driver Version: 470.82.01    CUDA Version: 11.4     |
|-------------------------------+----------------------+----------------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
{gpus}
+-----------------------------------------------------------------------------+
| MIG devices:                                                                |
|==================+======================+===========+=======================|
|  1    1   0   0  |     11MiB / 20096MiB | 42      0 |  3   0    2    0    0 |
|                  |      0MiB / 32767MiB |           |                       |
+------------------+----------------------+-----------+-----------------------+

+-----------------------------------------------------------------------------+
| Processes:                                                                  |
|  GPU   GI   CI        PID   Type   Process name                  GPU Memory |
|=============================================================================|
|    0   N/A  N/A         9    C+G   Some App.exe                    N/A      |
|    1     1    0        77      C   serve                            700MiB |
+-----------------------------------------------------------------------------+
epoch 3 is done
"
        )
    };
    rounds(round, |_, gpu, used| {
        format!(
            "|   {gpu}  NVIDIA A10          On   | 00000000:0{gpu}:00.0 Off |                    0 |
| 30%   45C    P0   120W / 150W | {used:6}MiB / 24576MiB |     80%      Default |
|                               |                      |                  N/A |
+-------------------------------+----------------------+----------------------+
"
        )
    })
}

fn query() -> String {
    let round = |time: &str, gpus: &str| {
        format!(
            "\n=======NVSMI LOG=======\n\nTimestamp    : Wed Mar  4 {time} 2026\n\nAttached GPUs    : 2\n{gpus}"
        )
    };
    rounds(round, |_, gpu, used| {
        format!(
            "GPU 00000000:0{gpu}:00.0
    Product Name              : NVIDIA A10
    MIG Devices
        MIG Device
            FB Memory Usage
                Used          : 11 MiB
    FB Memory Usage
        Total                 : 24576 MiB
        Used                  : {used} MiB
    BAR1 Memory Usage
        Used                  : 5 MiB
    Utilization
        Gpu                   : 80 %
    Temperature
        GPU Current Temp      : 45 C
    GPU Power Readings
        Average Power Draw    : N/A
        Instantaneous Power Draw : 120.00 W
    Processes
        Process ID            : 77
            Name              : serve
            Used GPU Memory   : 700 MiB

"
        )
    })
}

fn xml() -> String {
    let round = |time: &str, gpus: &str| {
        format!(
            "<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v12.dtd\">\n<nvidia_smi_log>
<timestamp>Wed Mar  4 {time} 2026</timestamp>\n{gpus}</nvidia_smi_log>\n"
        )
    };
    rounds(round, |_, gpu, used| {
        format!(
            "<gpu id=\"00000000:0{gpu}:00.0\">
  <product_name>NVIDIA A10</product_name>
  <mig_devices><mig_device><fb_memory_usage><used>11 MiB</used></fb_memory_usage></mig_device></mig_devices>
  <fb_memory_usage>
    <total>24576 MiB</total>
    <used>{used} MiB</used>
  </fb_memory_usage>
  <bar1_memory_usage><used>5 MiB</used></bar1_memory_usage>
  <utilization><gpu_util>80 %</gpu_util></utilization>
  <temperature><gpu_temp>45 C</gpu_temp></temperature>
  <power_readings><power_draw>120.00 W</power_draw></power_readings>
  <processes><process_info>
    <pid>77</pid><process_name>s&#101;rve</process_name><used_memory>700 MiB</used_memory>
  </process_info></processes>
</gpu>
"
        )
    })
}

fn gpustat() -> String {
    rounds(
        |time, gpus| format!("node7     Wed Mar  4 {time} 2026  550.54.15\n{gpus}"),
        |_, gpu, used| {
            format!(
                "[{gpu}] NVIDIA A10 | 45°C,  30 %,  80 % (E:   1 %  D:   2 %),  120 / 150 W | {used:5} / 24576 MB | ann:serve/77(700M) bob(4M)\n"
            )
        },
    )
}

fn gpustat_json(is_indented: bool) -> String {
    let round = |time: &str, gpus: &str| {
        let gpus: Vec<serde_json::Value> = gpus.lines().map(|gpu| gpu.parse().unwrap()).collect();
        let object =
            json!({"hostname": "node7", "query_time": format!("2026-03-04T{time}.250000"), "gpus": gpus});
        if is_indented { format!("{object:#}\n") } else { format!("{object}\n") }
    };
    rounds(round, |_, gpu, used| {
        let object = json!({
            "index": gpu, "name": "NVIDIA A10", "memory.used": used, "memory.total": 24576, "fan.speed": null,
            "temperature.gpu": 45, "utilization.gpu": 80, "power.draw": 120,
            "processes": [{"pid": 77, "command": "serve", "gpu_memory_usage": 700}],
        });
        format!("{object}\n")
    })
}

fn all() -> [String; 6] {
    [table(), query(), xml(), gpustat(), gpustat_json(false), gpustat_json(true)]
}

#[test]
fn each_form_gives_the_cards_and_their_processes() {
    for text in all() {
        let log = read(&text);
        log.assert_is_the_run();
        let (card, sample) = (&log.devices[1], &log.samples[&1][0].1);
        assert_eq!((card.name.as_deref(), card.capacity.unwrap().0), (Some("NVIDIA A10"), 24 << 30));
        assert_eq!(
            [sample.utilisation_percent, sample.temperature_celsius, sample.power_milliwatts],
            [80, 45, 120_000].map(Some)
        );
        assert_eq!(log.processes(1), [(77, Some("serve"), Some(700))], "{text}");
    }
    assert_eq!(read(table()).processes(0), [(9, Some("Some App.exe"), None)]);
}

#[test]
fn each_form_reads_the_same_however_it_was_saved() {
    for text in all() {
        let utf16 =
            |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
        let texts = [
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            format!("\u{feff}{text}"),
            text.lines().map(|line| format!("\x1b[1;32m{line}\x1b(B\x1b[m\n")).collect(),
            "Loading the model\n".repeat(500) + &text,
            text.trim_end().to_owned(),
        ];
        for saved in texts
            .map(String::into_bytes)
            .into_iter()
            .chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
        {
            assert_eq!(read(saved), read(&text), "{text}");
        }
    }
}

#[test]
fn a_log_cut_at_any_byte_has_no_wrong_figure() {
    for text in all() {
        let (whole, mut flagged) = (read(&text), 0);
        for end in 0..text.len() {
            let Ok(log) = try_read(&text.as_bytes()[..end], "") else {
                assert!(end <= text.len() / 3, "{}", &text[..end]);
                continue;
            };
            flagged += usize::from(!log.has_end);
            for (gpu, samples) in &log.samples {
                assert!(whole.used(*gpu).starts_with(&log.used(*gpu)), "{}", &text[..end]);
                for ((_, sample), (_, right)) in samples.iter().zip(&whole.samples[gpu]) {
                    assert!(
                        sample
                            .processes
                            .iter()
                            .all(|process| process.used.is_none() || right.processes.contains(process))
                    );
                }
            }
        }
        assert!(flagged > text.len() / 4, "{flagged} of {text}");
    }
}

#[test]
fn a_tables_missing_figures_are_unknown_and_a_lost_reading_is_counted() {
    let log = read(table().replace("  2048MiB / 24576MiB", "Not Supported").replace("120W /", "ERR! /"));
    assert_eq!((log.used(0), log.samples[&0].len()), (vec![(0.0, 1024), (10.0, 3072)], 3));
    assert_eq!(log.samples[&0][0].1.power_milliwatts, None);
    assert_eq!(read(table() + "Failed to initialize NVML: Unknown Error\n").unread_lines, 1);
    assert!(refusal(table() + &table().replace(":01:00.0", ":02:00.0")).contains("of another card"));
}

#[test]
fn one_table_above_a_query_is_a_title() {
    let first: String = table().lines().take(16).map(|line| format!("{line}\n")).collect();
    read(first + &rows("time, index, memory.used", |time, gpu, used| format!("{time}, {gpu}, {used}")))
        .assert_is_the_run();
}

#[test]
fn accounted_peaks_are_listed_and_never_added_up() {
    let log = read(
        "gpu_name, pid, max_memory_usage [MiB], time [ms]\nT4, 5, 0 MiB, 900 ms\nT4, 6, 9000 MiB, 70 ms\n",
    );
    assert_eq!(log.processes(0), [(5, None, None), (6, None, Some(9000))]);
    assert_eq!(log.devices[0].name.as_deref(), Some("T4"));
    assert!(
        !log.samples[&0][0].1.has_only_processes
            && log.used(0).is_empty()
            && log.notes.contains("not added up")
    );
}
