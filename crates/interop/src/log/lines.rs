//! Lines of UTF-8 or UTF-16, with any line ending.

use std::io::{self, BufRead, BufReader, Read};

use super::LogError;
use crate::ImportError;

const MAX_LINE_UNITS: usize = 1 << 20;

pub struct Line {
    pub number: u64,
    pub text: String,
    /// False for the last one, if the file ends in it.
    pub has_ending: bool,
}

pub struct Lines<R> {
    input: io::Bytes<BufReader<R>>,
    /// `None` for UTF-8.
    utf16: Option<fn([u8; 2]) -> u16>,
    number: u64,
    follows_a_return: bool,
    units: Vec<u16>,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> io::Result<Self> {
        let mut input = BufReader::new(input);
        let utf16 = match input.fill_buf()? {
            [0xff, 0xfe, ..] | [1..=255, 0, ..] => Some(u16::from_le_bytes as fn(_) -> _),
            [0xfe, 0xff, ..] | [0, 1..=255, ..] => Some(u16::from_be_bytes as _),
            _ => None,
        };
        Ok(Self { input: input.bytes(), utf16, number: 0, follows_a_return: false, units: Vec::new() })
    }

    pub fn next(&mut self) -> Result<Option<Line>, ImportError> {
        self.number += 1;
        self.units.clear();
        let has_ending = loop {
            let Some(unit) = self.unit()? else { break false };
            match (unit, std::mem::replace(&mut self.follows_a_return, unit == 0x0d)) {
                (0x0a, true) => {}
                (0x0a | 0x0d, _) => break true,
                _ if self.units.len() >= MAX_LINE_UNITS => return Err(LogError::LongLine(self.number).into()),
                _ => self.units.push(unit),
            }
        };
        let text = match self.utf16 {
            Some(_) => String::from_utf16_lossy(&self.units),
            None => String::from_utf8_lossy(&self.units.iter().map(|unit| *unit as u8).collect::<Vec<_>>())
                .into_owned(),
        };
        // Files that were joined have a byte order mark each.
        let text = text.trim_start_matches('\u{feff}').to_owned();
        Ok((has_ending || !text.is_empty()).then_some(Line { number: self.number, text, has_ending }))
    }

    #[inline]
    fn unit(&mut self) -> io::Result<Option<u16>> {
        let Some(first) = self.input.next().transpose()? else { return Ok(None) };
        match self.utf16 {
            Some(unit) => Ok(self.input.next().transpose()?.map(|second| unit([first, second]))),
            None => Ok(Some(first.into())),
        }
    }
}
