//! Looks at a log's first rows for signs that a script's columns are not what they seem, and asks.

use std::collections::VecDeque;

use vramtrace_format::Nanos;

use super::LogError;
use super::columns::{Column, MIB, Meaning, flag};
use super::rows::{MIN_CARD, Row};
use super::stamps::Stopwatch;

const MIN_TWINS: usize = 3;
/// Times that step by this much are neither rounded to the second nor to the minute.
const PAUSES: std::ops::Range<Nanos> = Nanos(2_000_000_000)..Nanos(60_000_000_000);

pub fn check(rows: &VecDeque<Row>, columns: &[Column]) -> Result<(), LogError> {
    check_unit(rows, columns)?;
    check_machines(rows, columns)
}

/// nvidia-smi's MiB are whole, and no card has only a few of them.
fn check_unit(rows: &VecDeque<Row>, columns: &[Column]) -> Result<(), LogError> {
    let bare = || rows.iter().filter(|row| row.has_a_bare_size);
    let all_are_small = bare().flat_map(Row::sizes).all(|size| size < MIN_CARD);
    let is_doubtful = |row: &&Row| {
        row.total.is_some_and(|total| total < MIN_CARD)
            || all_are_small && row.sizes().any(|size| size.0 % MIB as u64 != 0)
    };
    let in_gib = |column: &Column| match column.meaning {
        Some(meaning) if meaning.is_size() => {
            Column { unit_bytes: column.unit_bytes.or(Some(1024.0 * MIB)), ..*column }
        }
        _ => *column,
    };
    bare().find(is_doubtful).map_or(Ok(()), |row| {
        Err(LogError::WhichUnit { line: row.line, example: flag(columns.iter().map(in_gib)) })
    })
}

/// Rows of one GPU and one time that always differ are of different machines.
fn check_machines(rows: &VecDeque<Row>, columns: &[Column]) -> Result<(), LogError> {
    let cards: Vec<_> = rows.iter().filter(|row| !row.is_of_a_process && row.index.is_some()).collect();
    let twins: Vec<_> = (0..cards.len())
        .filter_map(|position| {
            let row = cards[position];
            let before = cards[..position]
                .iter()
                .rfind(|other| (other.index, &other.host) == (row.index, &row.host))?;
            (row.stamp.is_some() && row.stamp == before.stamp).then_some((row, *before))
        })
        .collect();
    let Some((row, _)) = twins.first().filter(|_| 3 * twins.len() >= cards.len()) else { return Ok(()) };
    let always_differs =
        |word: &usize| twins.iter().all(|(row, before)| row.words.get(*word) != before.words.get(*word));
    let Some(position) = (0..row.words.len()).find(always_differs).map(|word| row.words[word].0) else {
        let always_disagree =
            twins.len() >= MIN_TWINS && twins.iter().all(|(row, before)| row.used != before.used);
        return if always_disagree && has_pauses(&cards) {
            Err(LogError::UnnamedMachines(row.line))
        } else {
            Ok(())
        };
    };
    let with_host = columns
        .iter()
        .enumerate()
        .map(|(at, column)| if at == position { Column::of(Meaning::Host) } else { *column });
    Err(LogError::WhichMachine { line: row.line, column: position + 1, example: flag(with_host) })
}

/// If so, rows share a time because they were read together, and not because the clock is coarse.
fn has_pauses(rows: &[&Row]) -> bool {
    let mut stopwatch = rows.iter().find_map(|row| row.stamp).map(Stopwatch::new);
    let times: Vec<_> = rows.iter().filter_map(|row| stopwatch.as_mut()?.read(row.stamp?)).collect();
    let steps = times.windows(2).map(|pair| pair[1] - pair[0]).filter(|step| step.0 > 0);
    steps.min().is_some_and(|step| PAUSES.contains(&step))
}
