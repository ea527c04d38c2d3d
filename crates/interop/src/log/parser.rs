//! What the parser of each form of log takes and gives.

use std::collections::VecDeque;

use super::LogError;
use super::columns::Column;
use super::lines::Line;
use super::rows::Row;
use crate::ImportError;

/// How nvidia-smi begins a line when it has no reading to give.
const FAILURES: [&str; 4] =
    ["Unable to determine", "Failed to initialize NVML", "NVIDIA-SMI has failed", "No devices were found"];

pub trait Parser {
    fn take(&mut self, line: &Line, output: &mut Output) -> Result<(), ImportError>;

    /// At the end of the file.
    fn finish(&mut self, _output: &mut Output) -> Result<(), ImportError> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Output {
    pub rows: VecDeque<Row>,
    pub has_had_rows: bool,
    /// How many lines, and the number of the first.
    pub unread: Option<(u64, u64)>,
    /// Why the first of those is no row.
    pub first_error: Option<LogError>,
    pub is_cut: bool,
    pub is_dmon: bool,
    pub is_gpustat: bool,
    /// Of the first row, in a log that has columns.
    pub columns: Vec<Column>,
    pub notes: Vec<String>,
}

impl Output {
    pub fn push(&mut self, row: Row) {
        self.has_had_rows = true;
        self.rows.push_back(row);
    }

    pub fn push_or_leave(&mut self, line: u64, row: Result<Row, LogError>) {
        match row {
            Ok(row) => self.push(row),
            Err(error) => {
                self.first_error.get_or_insert(error);
                self.leave_unread(line);
            }
        }
    }

    pub fn leave_unread(&mut self, line: u64) {
        self.unread.get_or_insert((0, line)).0 += 1;
    }

    /// For a line that should have been part of a reading.
    pub fn leave_damaged(&mut self, line: &Line) {
        if line.has_ending { self.leave_unread(line.number) } else { self.is_cut = true }
    }

    /// For a line between two readings. A program's own output may be there, and costs no reading.
    pub fn pass_over(&mut self, line: &Line) {
        if FAILURES.iter().any(|failure| line.text.trim_start().starts_with(failure)) {
            self.leave_unread(line.number);
        }
    }

    pub fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.to_owned());
        }
    }
}
