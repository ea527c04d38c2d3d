//! Lines of text with any line ending, and without a terminal's colours.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};

use super::LogError;
use crate::ImportError;

const MAX_LINE_BYTES: usize = 1 << 20;
const BEGINNING_BYTES: u64 = 64 << 10;

pub struct Line {
    pub number: u64,
    pub text: String,
    /// False for the last one, if the file ends in it.
    pub has_ending: bool,
}

pub struct Lines<R> {
    input: Chain<Cursor<Vec<u8>>, BufReader<R>>,
    number: u64,
    follows_a_return: bool,
}

impl<R: Read> Lines<R> {
    /// `input` is UTF-8.
    pub fn new(mut input: R) -> io::Result<Self> {
        let mut beginning = Vec::new();
        input.by_ref().take(BEGINNING_BYTES).read_to_end(&mut beginning)?;
        Ok(Self {
            input: Cursor::new(beginning).chain(BufReader::new(input)),
            number: 0,
            follows_a_return: false,
        })
    }

    /// Enough of the file to tell what it is.
    pub fn beginning(&self) -> String {
        String::from_utf8_lossy(self.input.get_ref().0.get_ref()).into_owned()
    }

    pub fn next(&mut self) -> Result<Option<Line>, ImportError> {
        self.number += 1;
        if std::mem::take(&mut self.follows_a_return) && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }
        let mut bytes = Vec::new();
        let has_ending = loop {
            let buffer = self.input.fill_buf()?;
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let taken = end.unwrap_or(buffer.len());
            bytes.extend_from_slice(&buffer[..taken]);
            self.follows_a_return = buffer.get(taken) == Some(&b'\r');
            self.input.consume(taken + usize::from(end.is_some()));
            if bytes.len() > MAX_LINE_BYTES {
                return Err(LogError::LongLine(self.number).into());
            } else if end.is_some() || taken == 0 {
                break end.is_some();
            }
        };
        let text = String::from_utf8_lossy(&bytes);
        // Files that were joined have a byte order mark each.
        let text = text.trim_start_matches('\u{feff}');
        let text = if text.contains('\x1b') {
            anstream::adapter::strip_str(text).to_string()
        } else {
            text.to_owned()
        };
        Ok((has_ending || !text.is_empty()).then_some(Line { number: self.number, text, has_ending }))
    }
}
