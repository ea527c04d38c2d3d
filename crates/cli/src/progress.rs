//! Shows how far a long read has got, on a terminal only.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use vramtrace_text::words;

use crate::terminal;

const DELAY: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(200);
/// Short enough not to wrap, which would leave lines behind.
const MAX_NAME_CHARS: usize = 40;

pub struct Progress {
    file: File,
    name: String,
    read_bytes: u64,
    /// When to show it next, and the file's length. `None` if it is never shown.
    due: Option<(Instant, u64)>,
    shown_chars: usize,
}

impl Progress {
    pub fn new(file: File, path: &Path) -> Self {
        let length = file
            .metadata()
            .ok()
            .map(|metadata| metadata.len())
            .filter(|length| *length > 0 && io::stderr().is_terminal());
        let name = words::inert(path.file_name().unwrap_or_default().display())
            .chars()
            .take(MAX_NAME_CHARS)
            .collect();
        Self {
            file,
            name,
            read_bytes: 0,
            due: length.map(|length| (Instant::now() + DELAY, length)),
            shown_chars: 0,
        }
    }

    fn clear(&mut self) {
        if self.shown_chars > 0 {
            terminal::tell(&format!("\r{}\r", " ".repeat(std::mem::take(&mut self.shown_chars))));
        }
    }
}

impl Read for Progress {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.read_bytes += count as u64;
        if let Some((due, length)) = self.due.as_mut().filter(|(due, _)| Instant::now() >= *due) {
            let line = format!("\rReading {}: {}%", self.name, (100 * self.read_bytes / *length).min(100));
            (*due, self.shown_chars) = (Instant::now() + INTERVAL, line.len());
            terminal::tell(&line);
        }
        Ok(count)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
