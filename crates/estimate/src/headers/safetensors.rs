//! A length, and that much JSON.

use std::collections::BTreeMap;
use std::io::Read;

use serde::Deserialize;
use serde_json::Value;

use super::{Header, StoredTensor, bad_tensor, end_of, values_in};
use crate::{Count, Problem};
use vramtrace_text::words::excerpt;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
}

pub fn read(mut file: impl Read, file_length: u64) -> Result<Header, Problem> {
    let mut length = [0; LENGTH_BYTES as usize];
    file.read_exact(&mut length)
        .map_err(|_| Problem::BadHeader("it ends within the first 8 bytes".to_owned()))?;
    let length = u64::from_le_bytes(length);
    let room = file_length.saturating_sub(LENGTH_BYTES);
    if length > room.min(MAX_HEADER_BYTES) {
        let most = room.min(MAX_HEADER_BYTES);
        return Err(Problem::BadHeader(format!(
            "it claims to be {length} bytes long, and can be {most} at most"
        )));
    }
    let mut json = Vec::new();
    file.take(length).read_to_end(&mut json)?;
    let mut entries: BTreeMap<String, Value> =
        serde_json::from_slice(&json).map_err(|error| Problem::BadHeader(excerpt(&error.to_string())))?;
    entries.remove("__metadata__");

    let placed = entries.into_iter().map(|(name, entry)| tensor(name, entry));
    let (starts, tensors): (Vec<_>, Vec<_>) = placed.collect::<Result<_, _>>()?;
    let claimed = end_of(starts.into_iter().zip(&tensors).collect(), 0)?;
    Header::new(tensors, claimed, (room - length).into())
}

/// With its offset.
fn tensor(name: String, entry: Value) -> Result<(Count, StoredTensor), Problem> {
    let Entry { dtype, shape, data_offsets: [start, end] } =
        serde_json::from_value(entry).map_err(|error| {
            bad_tensor(&name, format_args!("is not described: {}", excerpt(&error.to_string())))
        })?;
    let bits = bits(&dtype)
        .ok_or_else(|| bad_tensor(&name, format_args!("has the unknown type {:?}", excerpt(&dtype))))?;
    let values = values_in(&name, &shape)?;
    let bytes = (values * bits).div_ceil(8);
    if end.checked_sub(start).map(Count::from) != Some(bytes) {
        return Err(bad_tensor(&name, format_args!("needs {bytes} bytes, but lies from {start} to {end}")));
    }
    Ok((start.into(), StoredTensor { name, dimensions: shape, kind: dtype.to_lowercase(), values, bytes }))
}

/// A type's name has its width in it, as in `BF16` and `F8_E4M3`.
fn bits(dtype: &str) -> Option<Count> {
    if dtype == "BOOL" {
        return Some(8);
    }
    let width = ["BF", "F", "I", "U", "C"].iter().find_map(|class| dtype.strip_prefix(class))?;
    width.split('_').next()?.parse().ok().filter(|bits| [4, 6, 8, 16, 32, 64].contains(bits))
}
