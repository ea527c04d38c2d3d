//! gpustat's text: a line with the machine and the time, and then one for each GPU.

use vramtrace_format::ProcessUse;
use vramtrace_text::words::excerpt;

use super::LogError;
use super::columns::Meaning;
use super::lines::Line;
use super::parser::{Output, Parser};
use super::rows::{MAX_GPUS, Row, process};
use super::stamps::Stamp;
use crate::ImportError;

const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

#[derive(Default)]
pub struct Gpustat {
    host: Option<String>,
    stamp: Option<Stamp>,
    /// The GPUs that have had a row since the last time was given.
    seen: Vec<Option<u32>>,
}

pub fn is_row(text: &str) -> bool {
    numbered(text).is_some_and(|(_, rest)| rest.contains(" MB") && rest.matches('|').count() >= 2)
}

impl Parser for Gpustat {
    fn take(&mut self, line: &Line, output: &mut Output) -> Result<(), ImportError> {
        let text = line.text.trim();
        output.is_gpustat = true;
        match numbered(text) {
            Some((index, rest)) if is_row(text) => match row(line.number, index, rest) {
                Ok(row) => {
                    // The time is of one round, and the line with the next one's may have been lost.
                    if self.seen.contains(&row.index) || self.seen.len() == MAX_GPUS {
                        (self.stamp, self.seen) = (None, Vec::new());
                    }
                    self.seen.push(row.index);
                    output.push(Row { host: self.host.clone(), stamp: self.stamp, ..row });
                }
                Err(error @ LogError::TooMany { .. }) => return Err(error.into()),
                error => output.push_or_leave(line.number, error),
            },
            Some(_) => output.leave_damaged(line),
            None => match heading(text) {
                Some((host, stamp)) => {
                    output.is_cut |= !line.has_ending;
                    (self.host, self.stamp, self.seen) = (host.or(self.host.take()), Some(stamp), Vec::new());
                }
                None if text.starts_with("Error on querying") => output.leave_unread(line.number),
                None => output.pass_over(line),
            },
        }
        Ok(())
    }
}

fn numbered(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('[')?.split_once(']').filter(|(index, _)| index.trim().parse::<u16>().is_ok())
}

/// `node0  Mon Aug 22 15:23:57 2022  515.65.01`, or a script's own date.
fn heading(text: &str) -> Option<(Option<String>, Stamp)> {
    let is_a_version = |word: &str| word.contains('.') && !word.contains(':');
    let text = text.rsplit_once(' ').filter(|(_, last)| is_a_version(last)).map_or(text, |(rest, _)| rest);
    let of_a_host = text
        .split_once(' ')
        .filter(|(host, _)| !WEEKDAYS.contains(host) && host.contains(char::is_alphanumeric))
        .and_then(|(host, rest)| {
            Some((Some(excerpt(host)), Stamp::of_line(rest).filter(Stamp::has_a_date)?))
        });
    of_a_host.or_else(|| Some((None, Stamp::of_line(text)?)))
}

/// `Tesla T4 | 27'C, 30 %, 2 % (E: 0 %  D: 0 %), 50 / 70 W | 103 / 16384 MB | ann:python/12(99M)`.
fn row(line: u64, index: &str, rest: &str) -> Result<Row, LogError> {
    let mut cells = rest.splitn(4, '|');
    let [name, state, memory, listed] = std::array::from_fn(|_| cells.next().unwrap_or_default().trim());
    let figures: Vec<_> =
        state.split(',').map(|part| part.split('(').next().unwrap_or(part).trim()).collect();
    // The fan's speed comes before the utilisation.
    let last_in = |unit| figures.iter().rfind(|figure| figure.ends_with(unit)).copied().unwrap_or_default();
    let (used, total) = memory.split_once('/').unwrap_or_default();
    let fields = [
        (Meaning::Index, index),
        (Meaning::Name, name),
        (Meaning::Temperature, last_in('C').trim_end_matches(|last: char| !last.is_ascii_digit())),
        (Meaning::Utilisation, last_in('%')),
        (Meaning::Power, last_in('W').split('/').next().unwrap_or_default()),
        (Meaning::Used, used),
        (Meaning::Total, total),
    ];
    let mut row = Row::of(line, &fields)?;
    listed.split_whitespace().filter_map(listed_process).try_for_each(|process| row.list(process))?;
    Ok(row)
}

/// Only `--show-pid` says which process it is.
fn listed_process(word: &str) -> Option<ProcessUse> {
    let (who, used) = word.strip_suffix("M)")?.rsplit_once('(')?;
    let (owner, pid) = who.rsplit_once('/')?;
    process(pid, owner.split_once(':').map_or("", |(_, command)| command), &format!("{used}MiB"))
}
