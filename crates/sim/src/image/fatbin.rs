//! A fatbin holds the same code for several GPUs, each perhaps compressed.

use std::borrow::Cow;

pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const ZSTD_MAGIC: [u8; 4] = 0xfd2f_b528_u32.to_le_bytes();
const CUBIN: usize = 2;
const SIMULATED_ARCHITECTURE: usize = 90;
const MAX_CODE_BYTES: usize = 1 << 30;

struct Entry<'a> {
    kind: usize,
    architecture: usize,
    /// Zero unless it is compressed.
    raw_bytes: usize,
    stored: &'a [u8],
}

/// The cubin or PTX that is nearest to the simulated GPU.
pub fn best_code(fatbin: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut rest = fatbin.get(number::<2>(fatbin, 6)?..)?;
    let entries = std::iter::from_fn(|| next_entry(&mut rest));
    let Entry { raw_bytes, stored, .. } = entries
        .min_by_key(|entry| (entry.architecture.abs_diff(SIMULATED_ARCHITECTURE), entry.kind != CUBIN))?;
    match raw_bytes {
        0 => Some(stored.into()),
        MAX_CODE_BYTES.. => None,
        _ if stored.starts_with(&ZSTD_MAGIC) => zstd::bulk::decompress(stored, raw_bytes).ok().map(Cow::from),
        _ => lz4_flex::block::decompress(stored, raw_bytes).ok().map(Cow::from),
    }
}

fn next_entry<'a>(rest: &mut &'a [u8]) -> Option<Entry<'a>> {
    let (header, payload);
    (header, *rest) = rest.split_at_checked(number::<4>(rest, 4)?)?;
    (payload, *rest) = rest.split_at_checked(number::<8>(header, 8)?)?;
    let (stored, raw_bytes) = match number::<4>(header, 16)? {
        0 => (payload, 0),
        compressed_bytes => (payload.get(..compressed_bytes)?, number::<8>(header, 56)?),
    };
    Some(Entry { kind: number::<2>(header, 0)?, architecture: number::<4>(header, 28)?, raw_bytes, stored })
}

fn number<const BYTES: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    Some(
        bytes
            .get(at..)?
            .first_chunk::<BYTES>()?
            .iter()
            .rfold(0, |number, byte| number << 8 | usize::from(*byte)),
    )
}
