//! Finds the headers among a log's lines, and reads the rows under them.

use std::io::Read;

use super::LogError;
use super::cells::{self, SEPARATORS, Separator};
use super::columns::{Column, Meaning, size_unit};
use super::lines::{Line, Lines};
use super::rows::Row;
use super::stamps::Stamp;
use crate::ImportError;
use vramtrace_text::words::excerpt;

/// Titles and a script's chatter.
const MAX_LINES_BEFORE_ROWS: u64 = 200;
const MAX_COLUMNS: usize = 4096;

pub struct Table<R> {
    lines: Lines<R>,
    given: Vec<Column>,
    /// The header's text, and what it says.
    header: String,
    layout: Option<(Separator, Vec<Column>)>,
    is_under_header: bool,
    previous_last_cell: Option<usize>,
    first_error: Option<LogError>,
    pub rows: u64,
    /// How many, and the number of the first.
    pub unread: Option<(u64, u64)>,
    pub is_cut: bool,
}

impl<R: Read> Table<R> {
    pub fn new(lines: Lines<R>, given: Vec<Column>) -> Self {
        let (header, layout, is_under_header, previous_last_cell, first_error, rows, unread, is_cut) =
            Default::default();
        Self {
            lines,
            given,
            header,
            layout,
            is_under_header,
            previous_last_cell,
            first_error,
            rows,
            unread,
            is_cut,
        }
    }

    pub fn is_dmon(&self) -> bool {
        self.header.starts_with('#')
    }

    pub fn next(&mut self) -> Result<Option<Row>, ImportError> {
        loop {
            let line = match self.lines.next() {
                Err(ImportError::Log(LogError::LongLine(1))) => return Err(ImportError::Foreign),
                line => line?,
            };
            let Some(line) = line.filter(|line| {
                self.rows > 0 || line.number <= MAX_LINES_BEFORE_ROWS || self.is_waiting_for_rows()
            }) else {
                return match self.first_error.take() {
                    _ if self.rows > 0 => Ok(None),
                    Some(error) => Err(error.into()),
                    None if self.layout.is_some() => Err(LogError::Empty.into()),
                    None => Err(ImportError::Foreign),
                };
            };
            match self.row(&line)? {
                Some(Ok(row)) => {
                    self.rows += 1;
                    return Ok(Some(Row { is_first: std::mem::take(&mut self.is_under_header), ..row }));
                }
                Some(Err(_)) if !line.has_ending && self.rows > 0 => self.is_cut = true,
                Some(Err(error)) => {
                    self.first_error.get_or_insert(error);
                    self.leave_unread(line.number);
                }
                None => {}
            }
        }
    }

    pub fn leave_unread(&mut self, line: u64) {
        self.unread.get_or_insert((0, line)).0 += 1;
    }

    /// A list of processes repeats its header for as long as there are none.
    fn is_waiting_for_rows(&self) -> bool {
        self.layout.is_some() && self.first_error.is_none()
    }

    /// The outer error ends the reading, and the inner one only this line. `None` for a line that is no row.
    fn row(&mut self, line: &Line) -> Result<Option<Result<Row, LogError>>, ImportError> {
        let text = cells::unwrapped(line.text.trim_matches(' '));
        if self.rows == 0 && text.contains('\0') {
            return Err(ImportError::Foreign);
        } else if text.trim_matches([',', ';', '\t', ' ', '"']).is_empty() || text.starts_with("No running") {
            return Ok(None);
        } else if text == self.header {
            self.is_under_header = true;
            return Ok(None);
        } else if let Some(row) = text.starts_with('{').then(|| Row::of_json(line.number, text)).flatten() {
            return Ok(Some(row));
        }
        let read = self.layout.as_ref().map(|(separator, columns)| {
            let cells =
                fitted(separator.split(text), columns, *separator).map_err(|found| LogError::BadCell {
                    line: line.number,
                    text: excerpt(text),
                    what: if found < columns.len() {
                        "a row with more cells"
                    } else {
                        "a row with fewer cells"
                    },
                })?;
            Row::new(line.number, columns, &cells, *separator != Separator::Character(';'))
                .map(|row| (row, cells.last().map_or(0, String::len)))
        });
        if let Some(Ok((row, last_cell))) = read {
            // A number that the file ends in may have lost digits, if it has fewer than the one above.
            let previous = self.previous_last_cell.replace(last_cell);
            let ends_in_a_number = text.ends_with(|last: char| last.is_ascii_digit() || ".,".contains(last));
            let may_be_cut = !line.has_ending
                && ends_in_a_number
                && self.last_column_is_a_size()
                && previous > Some(last_cell);
            self.is_cut |= may_be_cut;
            return Ok((!may_be_cut).then_some(Ok(row)));
        }
        if let Some(layout) = header(text) {
            (self.header, self.is_under_header) = (text.to_owned(), true);
            if self.given.is_empty() {
                self.layout = Some(checked(layout)?);
            }
            return Ok(None);
        }
        match read {
            _ if text.starts_with('#') => Ok(None),
            Some(outcome) => Ok(Some(outcome.map(|(row, _)| row))),
            None if self.rows > 0 => Ok(Some(Err(LogError::Empty))),
            None if !looks_like_a_row(text) => Ok(None),
            None => {
                self.layout = Some(checked(self.given_layout(line.number, text)?)?);
                self.row(line)
            }
        }
    }

    fn last_column_is_a_size(&self) -> bool {
        let last = self.layout.as_ref().and_then(|(_, columns)| columns.last()?.meaning);
        matches!(last, Some(Meaning::Used | Meaning::Free | Meaning::Total))
    }

    fn given_layout(&self, line: u64, text: &str) -> Result<(Separator, Vec<Column>), LogError> {
        let cells = likeliest_cells(text);
        if self.given.is_empty() {
            return Err(LogError::NoHeader { line, text: excerpt(text), example: example(&cells) });
        }
        let has_that_many = |separator: &Separator| {
            separator.split(text.trim_end_matches([',', ';', '\t'])).len() == self.given.len()
        };
        match SEPARATORS
            .into_iter()
            .find(has_that_many)
            .filter(|separator| *separator != Separator::Spaces || !text.contains(','))
        {
            Some(separator) => Ok((separator, self.given.clone())),
            None => Err(LogError::ColumnCount {
                named: self.given.len(),
                found: cells.len(),
                line,
                text: excerpt(text),
            }),
        }
    }
}

/// As many cells as there are columns, or else how many there were.
fn fitted(mut cells: Vec<String>, columns: &[Column], separator: Separator) -> Result<Vec<String>, usize> {
    while cells.len() > columns.len() && cells.pop_if(|last| last.is_empty()).is_some() {}
    // nvidia-smi does not quote a command that has a comma.
    let name = columns.iter().position(|column| column.meaning == Some(Meaning::ProcessName));
    if let Some((name, extra @ 1..)) = name.zip(cells.len().checked_sub(columns.len())) {
        let whole = cells
            .drain(name..=name + extra)
            .collect::<Vec<_>>()
            .join(if separator == Separator::Spaces { " " } else { "," });
        cells.insert(name, whole);
    }
    if cells.len() == columns.len() { Ok(cells) } else { Err(cells.len()) }
}

/// With whichever separator gives the most names that are known.
fn header(text: &str) -> Option<(Separator, Vec<Column>)> {
    let names = text.trim_start_matches('#');
    let layouts = SEPARATORS
        .into_iter()
        .filter(|separator| *separator != Separator::Spaces || text.starts_with('#'))
        .filter_map(|separator| {
            let mut cells = separator.split(names);
            while cells.pop_if(|last| last.is_empty()).is_some() {}
            let is_of_names = cells.len() <= MAX_COLUMNS
                && !cells.iter().any(|cell| cell.starts_with(|first: char| first.is_ascii_digit()));
            is_of_names.then(|| (separator, cells.iter().map(|name| Column::named(name)).collect::<Vec<_>>()))
        });
    let meanings =
        |columns: &[Column]| columns.iter().filter_map(|column| column.meaning).collect::<Vec<_>>();
    let (separator, columns) = layouts.max_by_key(|(_, columns)| meanings(columns).len())?;
    let known = meanings(&columns);
    // dmon's second line has the units, and a comment can have one of the words.
    let is_header = match text.starts_with('#') {
        true => {
            known.len() >= 2
                && known.iter().any(|meaning| meaning.is_figure())
                && (separator != Separator::Spaces
                    || known.contains(&Meaning::Index) && 3 * known.len() >= columns.len().min(9))
        }
        false => known.len() >= 2 || known.iter().any(|meaning| meaning.is_figure()),
    };
    is_header.then_some((separator, columns))
}

fn checked((separator, columns): (Separator, Vec<Column>)) -> Result<(Separator, Vec<Column>), LogError> {
    let meanings: Vec<_> = columns.iter().filter_map(|column| column.meaning).collect();
    let is_twice = |meaning: &&Meaning| {
        meaning.is_figure() && meanings.iter().filter(|other| other == meaning).count() > 1
    };
    match meanings.iter().find(is_twice) {
        Some(meaning) => Err(LogError::Twice(meaning.name())),
        None if meanings.iter().any(|meaning| meaning.is_figure()) => Ok((separator, columns)),
        None => Err(LogError::NoFigures),
    }
}

fn likeliest_cells(text: &str) -> Vec<String> {
    let has_units = text.contains(|character: char| character.is_alphabetic() || character == '%');
    let separators = SEPARATORS.into_iter().filter(|separator| *separator != Separator::Spaces || !has_units);
    separators
        .map(|separator| separator.split(text))
        .find(|cells| cells.len() > 1)
        .unwrap_or_else(|| vec![text.to_owned()])
}

fn looks_like_a_row(text: &str) -> bool {
    let cells = likeliest_cells(text);
    let numbers: Vec<_> = cells
        .iter()
        .filter_map(|cell| cells::quantity(cell, |_| false))
        .filter(|(_, unit)| ["", "%", "W"].contains(unit) || size_unit(unit).is_some())
        .collect();
    !numbers.is_empty()
        && (3 * numbers.len() >= cells.len() || numbers.iter().any(|(_, unit)| !unit.is_empty()))
}

/// What the columns may be, by their units. The user has to say.
fn example(cells: &[String]) -> String {
    let (mut sizes, mut shares) = (["memory.used"].into_iter(), ["utilization.gpu"].into_iter());
    let mut names: Vec<_> = cells
        .iter()
        .map(|cell| match (cells::quantity(cell, |_| false), Stamp::parse(cell)) {
            (_, Some(Stamp::Written { .. } | Stamp::Number(1e9..))) => Some("timestamp"),
            (Some((_, "%")), _) => shares.next(),
            (Some((_, "W")), _) => Some("power.draw"),
            (Some((_, unit)), _) if size_unit(unit).is_some() => sizes.next(),
            _ => None,
        })
        .take(16)
        .collect();
    if let Some(unnamed) = names.iter_mut().find(|name| name.is_none()).filter(|_| sizes.len() == 1) {
        *unnamed = sizes.next();
    }
    names.into_iter().map(|name| name.unwrap_or("-")).collect::<Vec<_>>().join(",")
}
