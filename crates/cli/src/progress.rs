//! Shows how far a long read has got, on a terminal only.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use vramtrace_store::read::Progress;
use vramtrace_text::columns;

use crate::terminal;

const DELAY: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(200);
/// Short enough not to wrap, which would leave lines behind.
const MAX_NAME_COLUMNS: usize = 40;

/// The line is cleared when this is dropped.
pub fn of_reading(path: &Path) -> impl Progress + Send + use<> {
    let name = columns::clipped(&path.file_name().unwrap_or_default().to_string_lossy(), MAX_NAME_COLUMNS);
    let (mut due, mut line) = (io::stderr().is_terminal().then(|| Instant::now() + DELAY), Line::default());
    move |share: f32| {
        if let Some(due) = due.as_mut().filter(|due| Instant::now() >= **due) {
            *due = Instant::now() + INTERVAL;
            line.show(&format!("Reading {name}: {}%", (100.0 * share) as u32));
        }
        ControlFlow::Continue(())
    }
}

#[derive(Default)]
struct Line {
    shown_columns: usize,
}

impl Line {
    fn show(&mut self, text: &str) {
        self.shown_columns = columns::width(text);
        terminal::tell(&format!("\r{text}"));
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if self.shown_columns > 0 {
            terminal::tell(&format!("\r{}\r", " ".repeat(self.shown_columns)));
        }
    }
}
