//! The table that `nvidia-smi` prints when it is given no query.

use vramtrace_format::ProcessUse;

use super::LogError;
use super::columns::Meaning;
use super::lines::Line;
use super::parser::{Output, Parser};
use super::rows::{MAX_GPUS, Row, process};
use super::stamps::Stamp;
use super::suggestion::looks_like_a_row;
use crate::ImportError;

#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    /// Before the first table, or in one whose banner was lost.
    #[default]
    Unknown,
    Gpus,
    /// Their memory is part of their GPU's.
    MigDevices,
    Processes,
    Ended,
}

#[derive(Default)]
pub struct SmiTable {
    part: Part,
    /// Of the last date line, which is the next table's.
    next_stamp: Option<Stamp>,
    stamp: Option<Stamp>,
    /// A GPU's first line, until its second has come.
    heading: Option<Row>,
    /// They wait for their processes.
    gpus: Vec<Row>,
    /// False in a log of tables that a script has cropped.
    lists_processes: bool,
    is_at_a_border: bool,
}

pub fn is_banner(text: &str) -> bool {
    text.strip_prefix('|').is_some_and(|rest| rest.trim_start().starts_with("NVIDIA-SMI "))
}

impl Parser for SmiTable {
    fn take(&mut self, line: &Line, output: &mut Output) -> Result<(), ImportError> {
        let text = line.text.trim();
        if is_banner(text) {
            self.end_table(output);
            (self.part, self.stamp) = (Part::Gpus, self.next_stamp.take());
        } else if text.starts_with("+-") || text.starts_with("|-") {
            self.is_at_a_border = text.ends_with('+');
            if self.part == Part::Processes && self.is_at_a_border {
                self.part = Part::Ended;
            }
        } else if let Some(inside) = text.strip_prefix('|') {
            self.is_at_a_border = false;
            let is_read = match inside.strip_suffix('|') {
                Some(inside) => self.read(line.number, inside.trim())?,
                None => self.part == Part::Ended,
            };
            if !is_read {
                output.leave_damaged(line);
            }
        } else if let Some(stamp) = Stamp::of_line(text) {
            self.next_stamp = Some(stamp);
        } else if !line.has_ending && !text.is_empty() && self.part != Part::Ended {
            output.is_cut = true;
        } else if looks_like_a_row(text) && text.contains(',') {
            // It may be a reading of a second query.
            output.leave_unread(line.number);
        } else {
            output.pass_over(line);
        }
        Ok(())
    }

    fn finish(&mut self, output: &mut Output) -> Result<(), ImportError> {
        output.is_cut |= self.part != Part::Ended && (self.lists_processes || !self.is_at_a_border);
        self.heading = None;
        self.end_table(output);
        Ok(())
    }
}

impl SmiTable {
    /// False if the line has figures that could not be read.
    fn read(&mut self, line: u64, inside: &str) -> Result<bool, LogError> {
        let cells: Vec<_> = inside.split('|').map(str::trim).collect();
        let begins_with_a_number = inside.starts_with(|first: char| first.is_ascii_digit());
        match (self.part, &*cells) {
            (_, ["Processes:"]) => (self.part, self.lists_processes) = (Part::Processes, true),
            (_, ["MIG devices:"]) => self.part = Part::MigDevices,
            (Part::Gpus, [card, bus, _]) if begins_with_a_number && bus.contains(':') => {
                let lost = std::mem::replace(&mut self.heading, heading(line, card, bus));
                return Ok(lost.is_none() && self.heading.is_some());
            }
            (Part::Gpus, [state, memory, load]) if self.heading.is_some() => {
                if self.gpus.len() == MAX_GPUS {
                    return Err(LogError::TooMany { line, what: "GPUs", limit: MAX_GPUS });
                }
                let Some((heading, row)) = self.heading.take().zip(figures(line, state, memory, load)) else {
                    return Ok(false);
                };
                let Row { index, name, bus_id, .. } = heading;
                self.gpus.push(Row { index, name, bus_id, stamp: self.stamp, ..row });
            }
            (Part::Processes, _) if begins_with_a_number => {
                let Some((index, process)) = listed_process(inside) else { return Ok(false) };
                let Some(gpu) = self.gpus.iter_mut().find(|gpu| gpu.index == Some(index)) else {
                    return Ok(false);
                };
                gpu.list(process)?;
            }
            (Part::MigDevices, _) => {}
            _ => return Ok(!inside.contains("MiB /")),
        }
        Ok(true)
    }

    fn end_table(&mut self, output: &mut Output) {
        self.heading.take().into_iter().for_each(|lost| output.leave_unread(lost.line));
        self.gpus.drain(..).for_each(|row| output.push(row));
    }
}

/// `0  Tesla T4  On` and `00000000:00:1E.0 Off`. The last words are the persistence mode and the display.
fn heading(line: u64, card: &str, bus: &str) -> Option<Row> {
    let (index, rest) = card.split_once(char::is_whitespace)?;
    let (name, _) = rest.rsplit_once(char::is_whitespace)?;
    let bus_id = bus.split_whitespace().next()?;
    Row::of(line, &[(Meaning::Index, index), (Meaning::Name, name), (Meaning::BusId, bus_id)]).ok()
}

/// `33%  31C  P8  31W / 260W`, `1MiB / 49152MiB` and `0%  Default`.
fn figures(line: u64, state: &str, memory: &str, load: &str) -> Option<Row> {
    fn ending_in(text: &str, unit: char) -> &str {
        text.split_whitespace().find(|word| word.ends_with(unit)).unwrap_or_default()
    }
    let (used, total) = memory.split_once(" /").unwrap_or_default();
    let (before_cap, _) = state.rsplit_once(" /").unwrap_or((state, ""));
    let fields = [
        (Meaning::Used, used),
        (Meaning::Total, total),
        (Meaning::Temperature, ending_in(state, 'C')),
        (Meaning::Power, ending_in(before_cap, 'W')),
        (Meaning::Utilisation, ending_in(load, '%')),
    ];
    Row::of(line, &fields).ok()
}

/// `0  N/A  N/A  1439  G  a name  4MiB`, with its GPU. Drivers before MIG have no instance IDs.
fn listed_process(inside: &str) -> Option<(u32, ProcessUse)> {
    let words: Vec<_> = inside.split_whitespace().collect();
    let is_a_type = |word: &&str| word.split('+').all(|part| ["C", "G", "M", "O"].contains(&part));
    let ([index, .., pid], [_, name @ .., used]) = words.split_at(words.iter().position(is_a_type)?) else {
        return None;
    };
    Some((index.parse().ok()?, process(pid, &name.join(" "), used)?))
}
