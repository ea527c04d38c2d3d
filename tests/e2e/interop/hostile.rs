//! Files that must be refused quickly, in little memory, and without running anything.

use super::*;

/// In KiB. The command's own mappings take a part of it.
const MEMORY_CAP: u32 = 600_000;

#[test]
fn cut_cyclic_nested_and_expanding_files_are_refused_under_a_cap() {
    let (lab, whole) = (Lab::new(), pickled(&Torch::leaking().snapshot()));
    let start = |rest: &[&[u8]]| [&[&b"\x80\x04"[..]], rest].concat().concat();
    let key = |name: &str| [&[0x8c, name.len() as u8], name.as_bytes()].concat();
    // Each list has the one before it twice.
    let doubling: Vec<u8> = (0..30).flat_map(|slot| [b'0', b'h', slot, b'h', slot, 0x86, 0x94]).collect();
    let entry = &pickled(&json!({"action": "alloc", "addr": 512, "size": 1}))[2..];
    let cases = [
        (whole[..whole.len() / 2].to_vec(), "cut off after"),
        (start(&[b"X\xff\xff\xff\x7fabc"]), "cut off after"),
        (start(&[b"]\x94h\x00a."]), "contains itself"),
        (start(&[b"}\x94", &key("other"), b"h\x00s", &key("segments"), b"]s."]), "contains itself"),
        (start(&[&b"]".repeat(100_000), &b"a".repeat(99_999), b"."]), "nested more than 32 deep"),
        (start(&[&b"(".repeat(100_000)]), "nested more than 32 deep"),
        (start(&[b"]\x94", &doubling, b"."]), "a segment is not a dict"),
        (
            start(&[
                b"}",
                &key("device_traces"),
                b"]]",
                &entry[..entry.len() - 1],
                b"\x94a(",
                &b"h\x00".repeat(1000),
                b"eas.",
            ]),
            "more than once",
        ),
        (start(&[&b"]".repeat(8 << 20)]), "expands far beyond its size"),
        (start(&[b"Nr\xff\xff\xff\x7f."]), "corrupt at byte"),
        (start(&[b"cos\nsystem\n", &key("touch ran"), b"\x85R."]), "names os.system"),
        (start(&[&key("os"), &key("system"), b"\x93", &key("touch ran"), b"\x85R."]), "names os.system"),
        (start(&[b"NNR."]), "not plain data"),
        (b"\x80\x06N.".to_vec(), "protocol 6"),
        (pickled(&json!({"weights": []})), "neither segments nor device_traces"),
        (
            pickled(&json!([{"device": 1 << 30, "address": 1, "total_size": 1, "blocks": []}])),
            "more than 256 devices",
        ),
        (b"PK\x03\x04rest".to_vec(), "zip archive"),
        ([&b"memory.used\n1\n"[..], &b"1".repeat(2 << 20)].concat(), "line 3 is over 1 MiB"),
    ];
    let refusal = |file: &str| lab.refusal(&format!("ulimit -v {MEMORY_CAP}; vramtrace report {file}"));
    for (contents, cause) in cases {
        lab.write("hostile", contents);
        let message = refusal("hostile");
        assert!(message.contains(cause), "{cause}: {message}");
    }
    assert!(!lab.path("ran").exists());

    lab.write("whole", whole);
    lab.write("piece", b"N0".repeat(1 << 19));
    lab.sh(r"gzip <whole | head -c 2000 >cut.gz; gzip piece; printf '\200\004' | gzip >bomb; cat $(yes piece.gz | head -4000) >>bomb").succeeded();
    assert!(refusal("cut.gz").contains("the gzip stream is cut off"));
    assert!(refusal("bomb").contains("expands more than 200 times"));
}
