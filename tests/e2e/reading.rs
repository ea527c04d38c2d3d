//! What the commands print of unusual files, and of files that come through a pipe.

use std::fs;

use serde_json::json;
use vramtrace_format::*;
use vramtrace_text::columns::width;

use crate::support::*;

/// A lab with `run.vram`, in which event number `n` is at `n` seconds, from one.
fn lab_with(events: impl IntoIterator<Item = Event>) -> Lab {
    let timed = (1..).zip(events).map(|(second, event)| {
        let time = Nanos(second * 1_000_000_000);
        match event {
            Event::Allocation(call) => Event::Allocation(Call { time, ..call }),
            Event::Free(call) => Event::Free(Call { time, ..call }),
            Event::Note(_, note) => Event::Note(time, note),
        }
    });
    let events = Vec::from_iter(timed);
    let end = End { time: events.last().unwrap().time(), events: EventIndex(events.len() as u64) };
    let (lab, mut bytes) = (Lab::new(), file_header().to_vec());
    for chunk in [Chunk::Events(EventRun { first: EventIndex(0), events }), Chunk::End(end)] {
        Encoder::default().encode(Source::Simulator, &chunk, &mut bytes).unwrap();
    }
    fs::write(lab.path("run.vram"), bytes).unwrap();
    lab
}

fn block(place: Place, address: u64, size: u64) -> Event {
    Event::Allocation(Call { place, address: Address(address), size: Bytes(size), ..Call::default() })
}

fn note(note: Note) -> Event {
    Event::Note(Nanos(0), Box::new(note))
}

fn lab_with_untimed_log() -> Lab {
    let lab = Lab::new();
    let rows: String = (1..=12).map(|sample| format!("{} MiB\n", 100 * sample)).collect();
    fs::write(lab.path("gpu.csv"), format!("memory.used [MiB]\n{rows}")).unwrap();
    lab
}

#[test]
fn samples_without_times_are_never_shown_as_seconds() {
    let lab = lab_with_untimed_log();
    assert!(
        lab.words("diff gpu.csv --from 5 --to 10")
            .contains("GPU 0, sample 5 → sample 10: 500.00 MiB → 1000.00 MiB")
    );
    let compared = &lab.json("diff gpu.csv --from start --to 10")["comparisons"][0];
    assert_eq!((&compared["from"], &compared["to"]), (&json!("start"), &json!("sample 10")));
    assert!(lab.text("gpu.csv --at 5").contains("At sample 5, the memory used was 500.00 MiB."));
    for command in
        ["report gpu.csv --at 5s", "diff gpu.csv --from 500ms", "export gpu.csv --to csv -o - --until 2s"]
    {
        let outcome = lab.sh(&format!("vramtrace {command}"));
        assert_eq!(outcome.status.code(), Some(2), "{command}");
        assert!(outcome.stderr.contains("has no timestamps"), "{}", outcome.stderr);
    }
    assert!(lab.text("gpu.csv --interval 1s --at 5s").contains("At 5.00 s, the memory used was 600.00 MiB."));
}

#[test]
fn a_comparison_tells_an_unknown_device_from_pinned_host_memory() {
    let lab = lab_with([block(Place::PinnedHost, 8, 100), block(Place::Unknown, 16, 200)]);
    let text = lab.words("diff run.vram --from start");
    assert!(text.contains("Pinned host memory, 0 µs → end: 0 B → 100 B"), "{text}");
    assert!(text.contains("Device unknown, 0 µs → end: 0 B → 200 B"), "{text}");
    let compared = lab.json("diff run.vram --from start");
    assert_eq!(
        Vec::from_iter(list(&compared["comparisons"]).iter().map(|each| &each["heap"])),
        ["pinned_host", "unknown_device"]
    );
}

#[test]
fn an_import_of_unknown_size_is_shown_as_unknown() {
    // Release 1 stored 1.
    for stored in [0, 1] {
        let lab = lab_with([block(Place::Imported, 8, stored)]);
        let imported = &lab.report("run.vram")["imported"][0];
        let fields = [
            "allocations",
            "live_blocks",
            "blocks_of_unknown_size",
            "live_bytes",
            "peak_bytes",
            "allocated_bytes",
        ];
        assert_eq!(json!(fields.map(|field| &imported[field])), json!([1, 1, 1, null, null, null]));
        assert_eq!(
            (&imported["live_sites"][0]["bytes"], &imported["live_sites"][0]["count"]),
            (&json!(null), &json!(1))
        );
        assert!(lab.text("run.vram").contains("Memory unknown unknown unknown unknown Blocks 1 unknown 1 0"));
        assert!(lab.words("export run.vram --to csv -o -").contains(",allocation,imported,0x8,,,"));
    }
}

#[test]
fn forty_names_of_marks_keep_their_counts() {
    let lab = lab_with((0..120).map(|position| note(Note::Mark { name: format!("m{}", position % 40) })));
    let recording = &lab.report("run.vram")["recordings"][0];
    assert_eq!((list(&recording["marks"]).len(), &recording["lists_all_marks"]), (40, &json!(true)));
    assert_eq!(
        recording["marks"][39],
        json!({"name": "m39", "count": 3, "first_seconds": 40.0, "last_seconds": 120.0})
    );
    assert!(lab.text("run.vram").contains("40.00 s m39 (3 times, the last at 2 min 0 s)"));
}

#[test]
fn columns_line_up_after_wide_characters() {
    let tag = Tag::new("part", "重み");
    let weights = Call {
        place: Place::Device(DeviceIndex(0)),
        address: Address(8),
        size: Bytes(1024),
        tags: TagSetId(1),
        ..Call::default()
    };
    let lab = lab_with([
        note(Note::TagSet { id: TagSetId(1), tags: vec![tag.clone()] }),
        note(Note::Estimate(TagEstimate { tag, bytes: Bytes(2048) })),
        Event::Allocation(weights),
    ]);
    let rows = "1, 推論サーバー, 2048 MiB\n2, server, 2048 MiB\n";
    fs::write(lab.path("apps.csv"), format!("pid, process_name, used_gpu_memory [MiB]\n{rows}")).unwrap();
    for (command, figure) in [("estimate --against run.vram", "2.00 KiB"), ("report apps.csv", "2.00 GiB")] {
        let text = lab.sh(&format!("vramtrace {command}")).succeeded().stdout;
        let tables = text
            .split("\n\n")
            .filter(|table| table.contains(['重', '推']) && table.matches(figure).count() > 1);
        let columns = |table: &str| {
            Vec::from_iter(table.lines().filter_map(|line| Some(width(&line[..line.find(figure)?]))))
        };
        let all = Vec::from_iter(tables.map(columns));
        assert!(
            !all.is_empty() && all.iter().all(|starts| starts.iter().all(|start| *start == starts[0])),
            "{text}"
        );
    }
}

#[test]
fn a_dash_reads_standard_input_in_every_command() {
    let lab = lab_with([
        note(Note::TagSet { id: TagSetId(1), tags: vec![Tag::new("part", "kv")] }),
        Event::Allocation(Call {
            place: Place::Device(DeviceIndex(0)),
            address: Address(8),
            size: Bytes(4096),
            tags: TagSetId(1),
            ..Call::default()
        }),
    ]);
    fs::copy(lab.path("run.vram"), lab.path("other.vram")).unwrap();
    let commands = [
        "report FILE",
        "report FILE other.vram",
        "diff FILE --from start",
        "diff other.vram FILE",
        "check FILE --max-peak part=kv:1KiB",
        "check other.vram --baseline FILE",
        "estimate 1KiB --against FILE",
        "export FILE --to csv -o -",
    ];
    for command in commands {
        let named = lab.sh(&format!("vramtrace {}", command.replace("FILE", "run.vram")));
        let piped =
            lab.sh(&format!("gzip <run.vram | TMPDIR=books vramtrace {}", command.replace("FILE", "-")));
        assert!(
            named.stdout.contains("4096") || named.stdout.contains("4.00 KiB"),
            "{command}: {}",
            named.stderr
        );
        assert_eq!(
            (piped.status, one_line(&piped.stdout)),
            (named.status, one_line(&named.stdout.replace("run.vram", "-"))),
            "{command}"
        );
    }
    assert_eq!(fs::read_dir(lab.path("books")).unwrap().count(), 0, "a copy of the pipe was left behind");
    for (script, message) in [
        ("vramtrace report - - <run.vram", "only one of the files"),
        (": | vramtrace report -", "the file is empty"),
    ] {
        let outcome = lab.sh(script);
        assert!(outcome.status.code() == Some(2) && outcome.stderr.contains(message), "{}", outcome.stderr);
    }
}
