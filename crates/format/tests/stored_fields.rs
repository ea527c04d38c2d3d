//! Every field that release 1 stored must still be read. Most have defaults, so one that was renamed
//! would silently read as zero. Here each fixture is read and written again, and nothing may be lost.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};
use vramtrace_format::{Encoder, Item, Reader};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/release-1");

fn snapshots() -> Vec<(String, Vec<u8>)> {
    let paths = fs::read_dir(FIXTURES).unwrap().map(|entry| entry.unwrap().path());
    let snapshots = paths.filter(|path| path.extension().is_some_and(|extension| extension == "vram"));
    snapshots.map(|path| (path.file_name().unwrap().display().to_string(), fs::read(path).unwrap())).collect()
}

/// The chunks of a file as `docs/format.md` lays them out, read without this crate's types.
fn stored_chunks(mut bytes: &[u8]) -> Value {
    let mut chunks = Vec::new();
    while let Some((header, rest)) = bytes.split_first_chunk::<24>() {
        let stored;
        (stored, bytes) = rest.split_at(u32::from_le_bytes(header[8..12].try_into().unwrap()) as usize);
        let payload = &mut &*zstd::decode_all(stored).unwrap();
        let contents = match header[4] {
            3 => json!({"first_event": varint(payload), "table": event_table(payload)}),
            4 => json!({"summary": parsed(counted_bytes(payload)), "table": event_table(payload)}),
            _ => parsed(payload),
        };
        chunks.push(json!({"chunk_kind": header[4], "chunk_source": header[5], "contents": contents}));
    }
    chunks.into()
}

fn event_table(payload: &mut &[u8]) -> Value {
    let mut table = json!({"events": varint(payload)});
    while !payload.is_empty() {
        let (id, mut column) = (varint(payload), counted_bytes(payload));
        table[format!("column {id}")] = match id {
            10 => std::iter::from_fn(|| (!column.is_empty()).then(|| parsed(counted_bytes(&mut column))))
                .collect(),
            _ => json!(crc32fast::hash(column)),
        };
    }
    table
}

fn varint(input: &mut &[u8]) -> u64 {
    let length = input.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    let bytes = input.split_off(..length).unwrap();
    bytes.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}

fn counted_bytes<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let length = varint(input) as usize;
    input.split_off(..length).unwrap()
}

fn parsed(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap()
}

/// Calls `visit` with the JSON pointer of each value that has none inside it.
fn leaves(value: &Value, pointer: &str, visit: &mut impl FnMut(&str, &Value)) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, value)| leaves(value, &format!("{pointer}/{key}"), visit))
        }
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| leaves(item, &format!("{pointer}/{index}"), visit)),
        _ => visit(pointer, value),
    }
}

#[test]
fn every_stored_value_comes_back() {
    for (name, file) in snapshots() {
        let (mut encoder, mut written) = (Encoder::default(), Vec::new());
        for item in Reader::new(&*file).unwrap() {
            let Item::Chunk(source, chunk) = item.unwrap() else { panic!("a chunk of {name} is not read") };
            encoder.encode(source, &chunk, &mut written).unwrap();
        }
        let written = stored_chunks(&written);
        leaves(&stored_chunks(&file[16..]), "", &mut |pointer, stored| {
            assert_eq!(written.pointer(pointer), Some(stored), "{name} has lost {pointer}");
        });
    }
}

/// Without this, the test above could pass a field that is read as zero, or that no fixture has.
#[test]
fn the_fixtures_give_every_field_a_value() {
    let (mut has_value, mut kinds) = (BTreeMap::<String, bool>::new(), BTreeSet::new());
    for (_, file) in snapshots() {
        leaves(&stored_chunks(&file[16..]), "", &mut |pointer, value| {
            let is_default = [json!(0), json!(false), json!(null), json!(""), json!([])].contains(value);
            let names: Vec<_> = pointer.split('/').filter(|name| name.parse::<usize>().is_err()).collect();
            for name in &names[1..] {
                *has_value.entry(name.to_string()).or_default() |= !is_default;
            }
            if pointer.ends_with("kind") {
                kinds.insert(value.to_string().replace('"', ""));
            }
        });
    }
    let never_set: Vec<_> = has_value.iter().filter(|(_, is_set)| !**is_set).map(|(name, _)| name).collect();
    // Only a live block can have outlived a step, and live blocks are stored in column 13.
    assert_eq!(never_set, ["outlived"]);

    // These are stored only when they have a value.
    let optional = "estimates tagged_at_peak levels lifetimes freed_by modules stacks threads devices \
        sub_allocators started_late unhooked_functions unserved_functions exit_code nvml_error truncated \
        caller build_id file_stamp function path build_dir line source measured";
    let columns = (0..14).map(|id| format!("column {id}"));
    for name in optional.split(' ').map(str::to_owned).chain(columns) {
        assert!(has_value.contains_key(&name), "no fixture has {name}");
    }
    let chunks_and_notes = "1 2 3 4 5 6 7 init_failed device_sample host_sample telemetry tag_set \
        mark estimate step_began step_ended";
    for kind in chunks_and_notes.split(' ') {
        assert!(kinds.contains(kind), "no fixture has the kind {kind}");
    }
}
