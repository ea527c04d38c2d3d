//! Logs in columns: finds the headers and dates among the lines, and reads the rows under them.

use vramtrace_text::words::excerpt;

use super::LogError;
use super::cells::{self, SEPARATORS, Separator};
use super::columns::{Column, Meaning};
use super::header::{self, Layout};
use super::lines::Line;
use super::parser::{Output, Parser};
use super::rows::Row;
use super::stamps::Stamp;
use super::suggestion::{self, likeliest_cells, looks_like_a_row};
use crate::ImportError;

/// Titles and a script's chatter.
const MAX_LINES_BEFORE_ROWS: u64 = 200;
const MAX_WORDS: usize = 16;

#[derive(Default)]
pub struct Delimited {
    given: Vec<Column>,
    /// The log's first rows, to suggest columns by.
    examples: Vec<String>,
    /// The text of the last header. Under `--columns`, that of the last line that may have been one.
    header: String,
    layout: Option<Layout>,
    /// Before the first row: the last line that was not understood, which may be a header of unknown names.
    title: String,
    begins_a_round: bool,
    /// One date above all rows is a title, and not their time.
    has_dated_rounds: bool,
    date: Option<Stamp>,
    previous_last_cell: Option<usize>,
}

/// Whether these lines have a card's memory in columns, whatever else they have.
pub fn has_readings(head: &[Line], given: &[Column]) -> bool {
    let is_a_reading = |text: &str| match given {
        [] => header::find(text).is_some_and(|layout| layout.has(Meaning::Used) && !layout.has(Meaning::Pid)),
        _ => looks_like_a_row(text) && likeliest_cells(text).len() == given.len(),
    };
    head.iter()
        .any(|line| !line.text.starts_with(['|', ' ', '\t', '{', '[', '<']) && is_a_reading(&line.text))
}

impl Parser for Delimited {
    fn take(&mut self, line: &Line, output: &mut Output) -> Result<(), ImportError> {
        // A list of processes repeats its header for as long as there are none.
        let is_waiting_for_rows = self.layout.is_some() && output.first_error.is_none();
        if !output.has_had_rows && line.number > MAX_LINES_BEFORE_ROWS && !is_waiting_for_rows {
            return Err(output.first_error.take().map_or(ImportError::Foreign, Into::into));
        }
        match self.row(line, output)? {
            Some(Err(_)) if !line.has_ending && output.has_had_rows => output.is_cut = true,
            Some(Ok(row)) => {
                if let Some(layout) = self.layout.as_ref().filter(|_| !output.has_had_rows) {
                    output.columns.clone_from(&layout.columns);
                }
                let is_first = std::mem::take(&mut self.begins_a_round);
                output.push(Row { is_first, stamp: row.stamp.or(self.date), ..row });
            }
            Some(error) => output.push_or_leave(line.number, error),
            None => {}
        }
        Ok(())
    }

    fn finish(&mut self, output: &mut Output) -> Result<(), ImportError> {
        output.is_dmon = self.header.starts_with('#');
        if self.layout.is_some() { Ok(()) } else { Err(ImportError::Foreign) }
    }
}

impl Delimited {
    pub fn new(head: &[Line], given: &[Column]) -> Self {
        let (mut examples, mut dated_rounds, mut follows_a_date) = (Vec::new(), 0, false);
        for text in head.iter().map(|line| cells::unwrapped(line.text.trim_matches(' '))) {
            if Stamp::of_line(text).is_some() {
                follows_a_date = true;
            } else if looks_like_a_row(text) {
                dated_rounds += u32::from(std::mem::take(&mut follows_a_date));
                examples.push(text.to_owned());
            }
        }
        Self { given: given.to_vec(), examples, has_dated_rounds: dated_rounds > 1, ..Self::default() }
    }

    /// The outer error ends the reading, and the inner one only this line. `None` for a line that is no row.
    fn row(
        &mut self,
        line: &Line,
        output: &mut Output,
    ) -> Result<Option<Result<Row, LogError>>, ImportError> {
        let text = cells::unwrapped(line.text.trim_matches(' '));
        if !output.has_had_rows && text.contains('\0') {
            return Err(ImportError::Foreign);
        } else if text.trim_matches([',', ';', '\t', ' ', '"']).is_empty() || text.starts_with("No running") {
            return Ok(None);
        } else if text == self.header || cells::is_a_rule(text) {
            self.begins_a_round = true;
            return Ok(None);
        }
        let read = self.layout.as_ref().map(|layout| cells_as_a_row(line.number, text, layout));
        let is_of_several_cells = self.layout.as_ref().is_some_and(|layout| layout.columns.len() > 1);
        let may_be_a_date = !matches!(read, Some(Ok(_))) || self.has_dated_rounds && !is_of_several_cells;
        if let Some(date) = may_be_a_date.then(|| Stamp::of_line(text)).flatten() {
            // It may be what is left of a row.
            output.is_cut |= !line.has_ending;
            (self.date, self.begins_a_round) = (self.has_dated_rounds.then_some(date), true);
            return Ok(None);
        } else if let Some(Ok((row, last_cell))) = read {
            // A number that the file ends in may have lost digits, if it has fewer than the one above.
            let previous = self.previous_last_cell.replace(last_cell);
            let ends_in_a_number = text.ends_with(|last: char| last.is_ascii_digit() || ".,".contains(last));
            let may_be_cut = !line.has_ending
                && ends_in_a_number
                && self.last_column_is_a_size()
                && previous > Some(last_cell);
            output.is_cut |= may_be_cut;
            return Ok((!may_be_cut).then_some(Ok(row)));
        } else if !line.has_ending && output.has_had_rows {
            output.is_cut = true;
            return Ok(None);
        } else if self.take_header(text, output)? {
            (self.header, self.begins_a_round) = (text.to_owned(), true);
            return Ok(None);
        }
        match read {
            _ if text.starts_with('#') => Ok(None),
            Some(outcome) => Ok(Some(outcome.map(|(row, _)| row))),
            None if !looks_like_a_row(text) => {
                text.clone_into(&mut self.title);
                Ok(None)
            }
            None => {
                self.layout = Some(self.given_layout(line.number, text)?.checked()?);
                self.row(line, output)
            }
        }
    }

    /// False if `text` is none.
    fn take_header(&mut self, text: &str, output: &mut Output) -> Result<bool, LogError> {
        let found = header::find(text);
        if !self.given.is_empty() {
            // Its names may all be unknown, and still have units.
            let separators = SEPARATORS.into_iter().filter(|separator| {
                self.layout.is_none() && (*separator != Separator::Spaces || text.starts_with('#'))
            });
            let with_units = separators
                .map(|separator| Layout { separator, columns: self.given.clone() })
                .find_map(|mut layout| layout.take_units(text).then_some(layout.columns));
            let is_a_header = found.is_some() || with_units.is_some();
            self.given = with_units.unwrap_or_else(|| std::mem::take(&mut self.given));
            return Ok(is_a_header);
        }
        let Some(mut layout) = found else { return Ok(false) };
        layout.keep_the_gpus_memory(text)?.into_iter().for_each(|note| output.note(note));
        self.layout = Some(layout.checked().map_err(|error| match error {
            LogError::NoFigures => header::question(text, text).unwrap_or(error),
            _ => error,
        })?);
        Ok(true)
    }

    fn last_column_is_a_size(&self) -> bool {
        self.layout.as_ref().and_then(|layout| layout.columns.last()?.meaning).is_some_and(Meaning::is_size)
    }

    fn given_layout(&self, line: u64, text: &str) -> Result<Layout, LogError> {
        if self.given.is_empty() {
            header::question(&self.title, text).map_or(Ok(()), Err)?;
            let example = suggestion::columns(text, &self.examples);
            return Err(LogError::NoHeader { line, text: excerpt(text), example });
        }
        let has_that_many = |separator: &Separator| {
            separator.split(text.trim_end_matches([',', ';', '\t'])).len() == self.given.len()
        };
        match SEPARATORS
            .into_iter()
            .find(has_that_many)
            .filter(|separator| *separator != Separator::Spaces || !text.contains(','))
        {
            Some(separator) => Ok(Layout { separator, columns: self.given.clone() }),
            None => Err(LogError::ColumnCount {
                named: self.given.len(),
                found: likeliest_cells(text).len(),
                line,
                text: excerpt(text),
            }),
        }
    }
}

/// With the length of its last cell.
fn cells_as_a_row(line: u64, text: &str, layout: &Layout) -> Result<(Row, usize), LogError> {
    let Layout { separator, columns } = layout;
    let cells = fitted(separator.split(text), columns, *separator).map_err(|found| LogError::BadCell {
        line,
        text: excerpt(text),
        what: if found < columns.len() { "a row with more cells" } else { "a row with fewer cells" },
    })?;
    let row = Row::new(line, columns, &cells, *separator != Separator::Character(';'))?;
    let last_cell = cells.last().map_or(0, String::len);
    let is_a_word = |(position, cell): &(usize, String)| {
        columns[*position].meaning.is_none() && cell.starts_with(char::is_alphabetic)
    };
    Ok((
        Row { words: cells.into_iter().enumerate().filter(is_a_word).take(MAX_WORDS).collect(), ..row },
        last_cell,
    ))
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
