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
        let contents = match (header[4], header[6]) {
            (3, 0) => json!({"first_event": varint(payload), "table": event_table(payload)}),
            (3, _) => json!({"first_event": varint(payload), "table": as_plain(&packed_rows(payload))}),
            (4, 1) => {
                let tables =
                    std::iter::from_fn(|| Some(counted_bytes(payload)).filter(|table| !table.is_empty()));
                let rows: Vec<_> = tables.flat_map(|mut table| packed_rows(&mut table)).collect();
                json!({"summary": parsed(payload), "table": as_plain(&rows)})
            }
            (4, _) => json!({"summary": parsed(counted_bytes(payload)), "table": event_table(payload)}),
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

/// An event's values by the IDs of a plain table's columns, and its JSON if it is a note.
type Row = ([u64; 15], Option<Value>);

fn packed_rows(payload: &mut &[u8]) -> Vec<Row> {
    let (count, mut columns) = (varint(payload), [&[][..]; 10]);
    while !payload.is_empty() {
        let id = varint(payload) as usize;
        columns[id] = counted_bytes(payload);
    }
    let [slots, times, stacks, references, addresses, sizes, roundings, shapes, exact_times, notes] =
        &mut columns;
    let add = |to: u64, zigzag: u64| to.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
    let (mut rows, mut time) = (Vec::<Row>::new(), 0);
    let (mut in_slots, mut latest_sizes) = ([([0; 9], 0); 64], [0; 1024]);
    for code in *slots {
        time = match varint(times) {
            step @ 0..2 => time + step,
            2 => add(time, varint(exact_times)),
            code => (time / 1000 + code - 2) * 1000,
        };
        if *code == 128 {
            rows.push(([3, time, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], Some(parsed(counted_bytes(notes)))));
            continue;
        }
        let (shape, address) = &mut in_slots[usize::from(code % 64)];
        *shape = shape.map(|field| if *code >= 64 { add(field, varint(shapes)) } else { field });
        let [flags, api, place, stream, thread, result, tags, step, outlived] = *shape;
        let (stack, reference) = (varint(stacks), varint(references) as usize);
        let expected;
        (*address, expected) = match rows.get(rows.len() - reference / 2) {
            Some((earlier, _)) => (earlier[7], earlier[8]),
            None => (add(*address, varint(addresses)), latest_sizes[stack as usize % 1024]),
        };
        let size = if reference % 2 == 1 { expected } else { varint(sizes) };
        if flags & 1 == 0 {
            latest_sizes[stack as usize % 1024] = size;
        }
        let (kind, rounding) = (1 + (flags & 1), if flags & 2 == 0 { 0 } else { varint(roundings) });
        let row = [
            kind, time, thread, stack, api, place, stream, *address, size, result, 0, tags, step, outlived,
            rounding,
        ];
        rows.push((row, None));
    }
    assert_eq!(rows.len() as u64, count);
    rows
}

/// What `event_table` would make of the same events.
fn as_plain(rows: &[Row]) -> Value {
    let mut table = json!({"events": rows.len()});
    for id in 0..15 {
        let last_kind = [3, 3, 2, 2, 2, 2, 2, 2, 2, 2, 0, 1, 1, 1, 1][id];
        let (mut column, mut previous) = (Vec::new(), 0);
        for mut value in rows.iter().filter(|(row, _)| row[0] <= last_kind).map(|(row, _)| row[id]) {
            if [1, 2, 6, 7, 12].contains(&id) {
                let difference = value.wrapping_sub(std::mem::replace(&mut previous, value)) as i64;
                value = (difference << 1 ^ difference >> 63) as u64;
            }
            while value >= 0x80 {
                column.push(value as u8 | 0x80);
                value >>= 7;
            }
            column.push(value as u8);
        }
        table[format!("column {id}")] = json!(crc32fast::hash(&column));
    }
    table["column 10"] = rows.iter().filter_map(|(_, note)| note.clone()).collect();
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
