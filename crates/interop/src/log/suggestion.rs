//! What the columns of a log without a header may be. It is only ever shown, for the user to check.

use super::cells::{self, SEPARATORS, Separator};
use super::columns::{MIB, size_unit};
use super::rows::MIN_CARD;
use super::stamps::Stamp;

const MAX_COLUMNS: usize = 32;
const UNCLEAR: &str = "?";

pub fn likeliest_cells(text: &str) -> Vec<String> {
    let has_units = text.contains(|character: char| character.is_alphabetic() || character == '%');
    let separators = SEPARATORS.into_iter().filter(|separator| *separator != Separator::Spaces || !has_units);
    separators
        .map(|separator| separator.split(text))
        .find(|cells| cells.len() > 1)
        .unwrap_or_else(|| vec![text.to_owned()])
}

pub fn looks_like_a_row(text: &str) -> bool {
    let cells = likeliest_cells(text);
    let numbers: Vec<_> = cells
        .iter()
        .filter_map(|cell| cells::quantity(cell, |_| false))
        .filter(|(_, unit)| ["", "%", "W"].contains(unit) || size_unit(unit).is_some())
        .collect();
    !numbers.is_empty()
        && (3 * numbers.len() >= cells.len() || numbers.iter().any(|(_, unit)| !unit.is_empty()))
}

/// A column's numbers, with sizes in MiB.
struct Numbers {
    values: Vec<f64>,
    has_a_unit: bool,
    most: f64,
}

/// A value for `--columns`, and a question if it has gaps. `others` are more of the log's rows.
pub fn columns(first: &str, others: &[String]) -> String {
    let first = likeliest_cells(first);
    let mut rows: Vec<_> =
        others.iter().map(|text| likeliest_cells(text)).filter(|cells| cells.len() == first.len()).collect();
    if rows.is_empty() {
        rows.push(first.clone());
    }
    let mut shares = ["utilization.gpu", "utilization.memory"].into_iter();
    let mut names: Vec<_> = first
        .iter()
        .take(MAX_COLUMNS)
        .map(|cell| match (cells::quantity(cell, |_| false), Stamp::parse(cell)) {
            (_, Some(Stamp::Written { .. } | Stamp::Number(1e9..))) => "timestamp",
            (Some((_, "%")), _) => shares.next().unwrap_or("-"),
            (Some((_, "W")), _) => "power.draw",
            _ if cell.starts_with("GPU-") => "uuid",
            _ => "-",
        })
        .collect();
    let mut open: Vec<_> = (0..names.len())
        .filter(|position| names[*position] == "-")
        .filter_map(|position| Some((position, numbers(&rows, position)?)))
        .collect();
    let mut gpus = 1;
    if let Some(found) = open.iter().position(|(_, numbers)| numbers.counts_gpus()) {
        let (position, numbers) = open.remove(found);
        (names[position], gpus) = ("index", numbers.most as usize + 1);
    }
    // Sizes have units if any cell has, and else tend to be larger than any percentage.
    if open.iter().any(|(_, numbers)| numbers.has_a_unit) {
        open.retain(|(_, numbers)| numbers.has_a_unit);
    }
    let most = open.iter().map(|(_, numbers)| numbers.most).fold(0.0, f64::max);
    let is_total = |numbers: &Numbers| {
        let is_level =
            numbers.values.iter().zip(numbers.values.iter().skip(gpus)).all(|(one, next)| one == next);
        is_level && numbers.most == most && most * MIB >= MIN_CARD.0 as f64
    };
    if let Some(found) = open.iter().rposition(|(_, numbers)| open.len() > 1 && is_total(numbers)) {
        names[open.remove(found).0] = "memory.total";
    }
    let is_a_size = |numbers: &Numbers| numbers.has_a_unit || numbers.most > 100.0;
    if open.iter().any(|(_, numbers)| is_a_size(numbers)) {
        open.retain(|(_, numbers)| is_a_size(numbers));
    }
    let is_clear = matches!(&*open, [(_, numbers)] if is_a_size(numbers));
    open.iter().for_each(|(position, _)| names[*position] = if is_clear { "memory.used" } else { UNCLEAR });
    let question = match open.len() {
        1 if is_clear => "",
        0 => " (no column looks like memory.used)",
        _ => {
            " (memory.used may be any column marked ?: put it in the right one's place, and - in the others')"
        }
    };
    names.join(",") + question
}

fn numbers(rows: &[Vec<String>], position: usize) -> Option<Numbers> {
    let (mut values, mut has_a_unit) = (Vec::new(), false);
    for cell in rows.iter().map(|cells| &cells[position]).filter(|cell| !cells::is_missing(cell)) {
        let (number, unit) = cells::quantity(cell, |_| false)?;
        has_a_unit |= !unit.is_empty();
        values.push(if unit.is_empty() { number } else { number * size_unit(unit)? / MIB });
    }
    Some(Numbers { most: values.iter().copied().reduce(f64::max)?, values, has_a_unit })
}

impl Numbers {
    /// As in 0, 1, 2, 0, 1, 2.
    fn counts_gpus(&self) -> bool {
        let is_in_turn = |(row, value): (usize, &f64)| *value == row as f64 % (self.most + 1.0);
        !self.has_a_unit && (1.0..16.0).contains(&self.most) && self.values.iter().enumerate().all(is_in_turn)
    }
}
