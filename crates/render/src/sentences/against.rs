//! An estimate beside a run.

use vramtrace_analysis::against::{Line, Meaning, Note, Refusal, Remark, Row};
use vramtrace_format::{Bytes, Holding};
use vramtrace_text::words::{bytes, count, counted, percent, signed_bytes};

use crate::Label;

/// The estimate, the actual figure and the error.
pub fn row_cells(row: &Row) -> [String; 3] {
    let at_least = if row.meaning == Meaning::LowerBound { "≥ " } else { "" };
    let error = match (row.error_bytes, row.estimate_bytes.filter(|estimate| estimate.0 > 0)) {
        (None, _) if row.meaning == Meaning::Budget => "a budget".to_owned(),
        (None, Some(_)) => "unknown".to_owned(),
        (None, None) => String::new(),
        (Some(0), _) => "none".to_owned(),
        (Some(error), None) => format!("{at_least}{}", signed_bytes(error)),
        (Some(error), Some(estimate)) => {
            format!("{at_least}{} ({})", signed_bytes(error), percent(Bytes(error.unsigned_abs()), estimate))
        }
    };
    let actual =
        row.actual_bytes.map_or("unknown".to_owned(), |actual| format!("{at_least}{}", bytes(actual)));
    [row.estimate_bytes.map_or("-".to_owned(), bytes), actual, error]
}

/// How the row's blocks were found.
pub fn basis(row: &Row) -> String {
    row.basis.map_or(String::new(), |basis| basis.label().into())
}

pub fn excess_title(row: &Row) -> String {
    let [_, _, error] = row_cells(row);
    format!("Excess in {}: {error}", row.name.label())
}

/// Its excess, and what it holds.
pub fn line_cells(line: &Line) -> [String; 2] {
    let held = |held: Holding| format!("holds {} in {}", bytes(held.bytes), counted(held.count, "block"));
    [
        line.excess_bytes.map_or(String::new(), |size| format!("+{}", bytes(size))),
        line.holding.map_or("probably grew the pool".to_owned(), held),
    ]
}

/// `None` if there are none.
pub fn remarks(remarks: &[Remark]) -> Option<String> {
    remarks.iter().map(remark).reduce(|first, second| format!("{first} {second}"))
}

fn remark(remark: &Remark) -> String {
    match remark {
        Remark::NoBlockHasTheTag => "No block has this tag.".to_owned(),
        Remark::RoomForTokens { bytes: size, tokens } => {
            format!("The cache's {} have room for {} tokens.", bytes(*size), count(*tokens))
        }
        Remark::SpreadOverLines => {
            "No single line accounts for the excess. It is somewhere among these lines.".to_owned()
        }
        Remark::MoreBlocks { found, expected } => {
            format!("The run held {} blocks here, and the model has {}.", count(*found), count(*expected))
        }
        Remark::Multiple(factor) => {
            format!("That is {factor} times the estimate, which suggests a wider type, such as f32.")
        }
        Remark::HigherAtAnotherTime { tag, bytes: size } => {
            format!("At another time, {tag} held {}.", bytes(*size))
        }
        Remark::NotAllocations(size) => {
            format!("{} of the process's memory is not allocations. These lines hold the rest.", bytes(*size))
        }
    }
}

pub fn note(note: &Note) -> String {
    match note {
        Note::Died(Refusal { site, bytes: size }) => format!(
            "The run died out of memory: {} asked for {} more. The actual figures are therefore lower bounds, and \
             a figure below its estimate proves nothing.",
            site.label(),
            bytes(*size)
        ),
        Note::CutOff => "The recording does not cover a whole run, so the actual figures are lower bounds.".to_owned(),
        Note::Survived(Refusal { site, bytes: size }) => format!(
            "{} was refused {}, and the program went on. The table does not count that request.",
            site.label(),
            bytes(*size)
        ),
        Note::OnRow(name, on_row) => format!("{}: {}", name.label(), remarks(on_row).unwrap_or_default()),
        Note::Inferred => "Untagged blocks are assigned to components by when they were allocated and freed, which can mix \
            them up. Tag them as weights, kv and activations to be sure."
            .to_owned(),
        Note::Budget => "A paged or preallocated KV cache is sized by a setting and not by need, so its spare room does not \
            count as an error."
            .to_owned(),
        Note::SharedTags => "A block with the tags of several rows counts in the first of those rows.".to_owned(),
        Note::NoReadings => "The recording has no NVML readings or began mid-run, so the memory that the process took beside its allocations is unknown.".to_owned(),
        Note::SeveralGpus => "The program used several GPUs, and each GPU is compared with the whole estimate.".to_owned(),
    }
}
