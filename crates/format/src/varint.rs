//! LEB128 integers, and a cursor that reads them.

/// A chunk passed its checksum but its contents make no sense.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

#[inline(always)]
pub fn put(out: &mut Vec<u8>, value: u64) {
    match value {
        ..0x80 => out.push(value as u8),
        0x80..0x4000 => out.extend_from_slice(&[value as u8 | 0x80, (value >> 7) as u8]),
        _ => put_long(out, value),
    }
}

#[inline(never)]
fn put_long(out: &mut Vec<u8>, mut value: u64) {
    if value < 1 << 56 {
        // Spreads seven bits to each byte without a loop, whose length would be hard to predict.
        let halves = (value & 0x0fff_ffff) | (value >> 28) << 32;
        let quarters = (halves & 0x3fff_0000_3fff) | (halves & 0x0fff_c000_0fff_c000) << 2;
        let bytes = (quarters & 0x007f_007f_007f_007f) | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
        let (end, more) = (out.len() + length(value), 0x0080_8080_8080_8080 >> (64 - 8 * length(value)));
        out.extend_from_slice(&(bytes | more).to_le_bytes());
        return out.truncate(end);
    }
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The number of bytes that [`put`] adds.
pub fn length(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Maps a wrapping difference to a number that is small if the difference is, in either direction.
#[inline]
pub fn zigzag(difference: u64) -> u64 {
    (difference << 1) ^ ((difference as i64) >> 63) as u64
}

#[inline]
pub fn unzigzag(value: u64) -> u64 {
    (value >> 1) ^ (value & 1).wrapping_neg()
}

#[inline]
pub fn narrow<T: TryFrom<u64>>(value: u64) -> Result<T, Malformed> {
    T::try_from(value).map_err(|_| Malformed)
}

#[derive(Clone, Copy, Default)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, Malformed> {
        if let [first @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok((*first).into());
        }
        if let [low, high @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(u64::from(*high) << 7 | u64::from(low & 0x7f));
        }
        self.long_number()
    }

    fn long_number(&mut self) -> Result<u64, Malformed> {
        let mut value = 0;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(Malformed)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(self.number()?).map_err(|_| Malformed)?;
        let (bytes, rest) = self.0.split_at_checked(length).ok_or(Malformed)?;
        self.0 = rest;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_come_back() {
        for value in (0..64).flat_map(|shift| [u64::MAX >> shift, 1 << shift, 0x9e37_79b9_7f4a_7c15 >> shift])
        {
            let mut bytes = Vec::new();
            put(&mut bytes, value);
            assert_eq!((Cursor(&bytes).number(), bytes.len()), (Ok(value), length(value)));
        }
    }
}
