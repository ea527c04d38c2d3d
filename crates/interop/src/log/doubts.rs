//! Looks at a log's first rows for signs that a script's columns are not what they seem, and asks.

use std::collections::VecDeque;

use vramtrace_format::{Bytes, Nanos};

use super::LogError;
use super::columns::{Column, MIB, Meaning, flag, size_unit};
use super::rows::{MIN_CARD, Row};
use super::stamps::Stopwatch;

const MIN_TWINS: usize = 3;
/// Times that step by this much are neither rounded to the second nor to the minute.
const PAUSES: std::ops::Range<Nanos> = Nanos(2_000_000_000)..Nanos(60_000_000_000);

/// More than any card has had. Beyond it, a number without a unit is likelier to be KiB.
const MAX_BARE_SIZE: Bytes = Bytes(300 << 30);

/// Returns a note on what is assumed.
pub fn check(rows: &VecDeque<Row>, columns: &[Column]) -> Result<Option<&'static str>, LogError> {
    check_machines(rows, columns)?;
    check_unit(rows, columns)
}

/// nvidia-smi's MiB are whole, and no card has only a few of them.
fn check_unit(rows: &VecDeque<Row>, columns: &[Column]) -> Result<Option<&'static str>, LogError> {
    let bare = || rows.iter().filter(|row| row.has_a_bare_size);
    let all_are_small = bare().flat_map(Row::sizes).all(|size| size < MIN_CARD);
    let is_a_scripts =
        columns.iter().any(|column| column.meaning == Some(Meaning::Used) && column.is_a_scripts);
    let has_no_scale = |row: &Row| is_a_scripts && row.total.is_none();
    let likelier_unit = |row: &Row| {
        let is_odd = |size: Bytes| !size.0.is_multiple_of(MIB as u64) || has_no_scale(row) && size.0 > 0;
        if row.total.is_some_and(|total| total < MIN_CARD) || all_are_small && row.sizes().any(is_odd) {
            Some((row.line, "GiB"))
        } else {
            let is_large = has_no_scale(row)
                && row.check_sizes().is_ok()
                && row.sizes().any(|size| size > MAX_BARE_SIZE);
            is_large.then_some((row.line, "KiB"))
        }
    };
    let Some((line, unit)) = bare().find_map(likelier_unit) else {
        return Ok(bare().any(has_no_scale).then_some(
            "The sizes have no unit, and are taken to be MiB. --columns overrides that, as in memory.used[KiB].",
        ));
    };
    let in_that_unit = |column: &Column| match column.meaning {
        Some(meaning) if meaning.is_size() => {
            Column { unit_bytes: column.unit_bytes.or(size_unit(unit)), ..*column }
        }
        _ => *column,
    };
    Err(LogError::WhichUnit { line, unit, example: flag(columns.iter().map(in_that_unit)) })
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
