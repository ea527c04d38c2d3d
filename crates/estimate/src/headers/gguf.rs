//! GGUF, versions 2 and 3: keys and values, then a list of tensors.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Seek};

use serde_json::Value;

pub use super::gguf_config::{config, doubt};
use super::{Header, StoredTensor, bad_tensor, end_of, values_in};
use crate::{Count, Format, Problem};
use vramtrace_text::words::excerpt;

pub const MAGIC: &[u8] = b"GGUF";

/// The largest vocabularies take a tenth of this.
const MAX_HEADER_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: u64 = 1 << 18;
const MAX_DIMENSIONS: u64 = 8;
/// Longer texts and lists are a tokeniser's, and are passed over.
const MAX_KEPT_LENGTH: u64 = 512;
const DEFAULT_ALIGNMENT: u64 = 32;

const FLOAT_32: u64 = 6;
const STRING: u64 = 8;
const ARRAY: u64 = 9;
const FLOAT_64: u64 = 12;

pub type Metadata = BTreeMap<String, Value>;

pub fn read(file: impl Read + Seek, file_length: u64) -> Result<(Header, Metadata), Problem> {
    let limit = file_length.min(MAX_HEADER_BYTES);
    let mut reader = Reader { file: BufReader::new(file), position: 0, limit, is_big_endian: false };
    if reader.bytes(4, "the start")? != MAGIC {
        return Err(Problem::BadHeader("it does not begin with GGUF".to_owned()));
    }
    match reader.number(4, "the version")? {
        2 | 3 => {}
        0x0300_0000 => reader.is_big_endian = true,
        other => {
            return Err(Problem::BadHeader(format!(
                "it is GGUF version {other}, and only 2 and 3 are known"
            )));
        }
    }
    let tensor_count = reader.count(8, MAX_ENTRIES, "the number of tensors")?;
    let mut metadata = Metadata::new();
    for _ in 0..reader.count(8, MAX_ENTRIES, "the number of keys")? {
        let key = reader.name("a key")?;
        let what = format!("the value of {:?}", excerpt(&key));
        let kind = reader.number(4, &what)?;
        metadata.insert(key, if kind == ARRAY { reader.list(&what)? } else { reader.scalar(kind, &what)? });
    }
    let (starts, tensors): (Vec<_>, Vec<_>) =
        (0..tensor_count).map(|_| reader.tensor()).collect::<Result<_, _>>()?;

    let alignment = match metadata.get("general.alignment") {
        None => DEFAULT_ALIGNMENT,
        Some(value) => {
            let valid = value.as_u64().filter(|bytes| bytes.is_power_of_two() && *bytes <= MAX_HEADER_BYTES);
            valid.ok_or_else(|| Problem::bad_value("general.alignment", value, "a power of two"))?
        }
    };
    let claimed = end_of(starts.into_iter().zip(&tensors).collect(), Count::from(alignment) - 1)?;
    let found = file_length.saturating_sub(reader.position.next_multiple_of(alignment));
    Ok((Header::new(tensors, claimed, found.into())?, metadata))
}

struct Reader<R> {
    file: BufReader<R>,
    position: u64,
    /// No header goes beyond this, whatever it claims.
    limit: u64,
    is_big_endian: bool,
}

impl<R: Read + Seek> Reader<R> {
    fn tensor(&mut self) -> Result<(Count, StoredTensor), Problem> {
        let name = self.name("a tensor's name")?;
        let what = format!("the tensor {:?}", excerpt(&name));
        let rank = self.count(4, MAX_DIMENSIONS, &format!("the number of dimensions of {what}"))?;
        let mut dimensions = (0..rank).map(|_| self.number(8, &what)).collect::<Result<Vec<_>, _>>()?;
        dimensions.reverse();
        let (code, start) = (self.number(4, &what)?, self.number(8, &what)?);
        let format = Format::from_gguf_code(code as u32)
            .ok_or_else(|| bad_tensor(&name, format_args!("has the unknown type {code}")))?;
        let row = Count::from(dimensions.last().copied().unwrap_or(1));
        if !row.is_multiple_of(format.values_per_block()) {
            return Err(bad_tensor(
                &name,
                format_args!("has rows of {row} values, which are not whole {format} blocks"),
            ));
        }
        let values = values_in(&name, &dimensions)?;
        let tensor =
            StoredTensor { name, dimensions, kind: format.to_string(), values, bytes: format.bytes(values) };
        Ok((start.into(), tensor))
    }

    /// Null if it is too long to keep.
    fn list(&mut self, what: &str) -> Result<Value, Problem> {
        let (kind, length) = (self.number(4, what)?, self.number(8, what)?);
        if kind == STRING {
            self.check_room(length.saturating_mul(8), what)?;
            (0..length).try_for_each(|_| self.number(8, what).and_then(|length| self.skip(length, what)))?;
        } else if length > MAX_KEPT_LENGTH {
            self.skip(length.saturating_mul(width_of(kind, what)?), what)?;
        } else {
            return (0..length).map(|_| self.scalar(kind, what)).collect();
        }
        Ok(Value::Null)
    }

    /// Null for a fraction or a long text, since no size is one.
    fn scalar(&mut self, kind: u64, what: &str) -> Result<Value, Problem> {
        if kind != STRING {
            let number = self.number(width_of(kind, what)?, what)?;
            return Ok(if [FLOAT_32, FLOAT_64].contains(&kind) { Value::Null } else { number.into() });
        }
        match self.number(8, what)? {
            length @ ..=MAX_KEPT_LENGTH => Ok(String::from_utf8_lossy(&self.bytes(length, what)?).into()),
            length => self.skip(length, what).map(|()| Value::Null),
        }
    }

    fn name(&mut self, what: &str) -> Result<String, Problem> {
        let length = self.count(8, u16::MAX.into(), &format!("the length of {what}"))?;
        Ok(String::from_utf8_lossy(&self.bytes(length, what)?).into_owned())
    }

    fn count(&mut self, width: u64, most: u64, what: &str) -> Result<u64, Problem> {
        match self.number(width, what)? {
            count if count > most => {
                Err(Problem::BadHeader(format!("{what} is {count}, and can be {most} at most")))
            }
            count => Ok(count),
        }
    }

    fn number(&mut self, width: u64, what: &str) -> Result<u64, Problem> {
        let mut bytes = [0; 8];
        self.advance(width, what)?;
        self.file.read_exact(&mut bytes[..width as usize])?;
        if self.is_big_endian {
            bytes[..width as usize].reverse();
        }
        Ok(u64::from_le_bytes(bytes))
    }

    fn bytes(&mut self, length: u64, what: &str) -> Result<Vec<u8>, Problem> {
        self.advance(length, what)?;
        let mut bytes = vec![0; length as usize];
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn skip(&mut self, length: u64, what: &str) -> Result<(), Problem> {
        self.advance(length, what)?;
        Ok(self.file.seek_relative(length as i64)?)
    }

    fn advance(&mut self, length: u64, what: &str) -> Result<(), Problem> {
        self.check_room(length, what).map(|()| self.position += length)
    }

    fn check_room(&self, length: u64, what: &str) -> Result<(), Problem> {
        if length <= self.limit - self.position {
            return Ok(());
        }
        let end = if self.limit == MAX_HEADER_BYTES {
            "the 256 MiB that a header may take"
        } else {
            "the end of the file"
        };
        Err(Problem::BadHeader(format!("{what} runs past {end}")))
    }
}

fn width_of(kind: u64, what: &str) -> Result<u64, Problem> {
    match kind {
        0 | 1 | 7 => Ok(1),
        2 | 3 => Ok(2),
        4..=6 => Ok(4),
        10..=12 => Ok(8),
        _ => Err(Problem::BadHeader(format!("{what} has the unknown type {kind}"))),
    }
}
