//! Keeps the state at the first and the latest mark of each name.

use vramtrace_format::{Marks, State};

/// Beyond twice this many names, those of the start and those of late are kept.
const NAMES_AT_EACH_END: usize = 16;

pub fn record(marks: &mut Vec<Marks>, name: &str, state: State) {
    match marks.iter_mut().find(|marks| marks.name == name) {
        Some(same) => (same.count, same.latest) = (same.count.saturating_add(1), Some(state)),
        None => marks.push(Marks { name: name.to_owned(), count: 1, first: state, latest: None }),
    }
    if marks.len() > 2 * NAMES_AT_EACH_END {
        let last_used = |index: &usize| marks[*index].latest.as_ref().unwrap_or(&marks[*index].first).time;
        let stalest = (NAMES_AT_EACH_END..marks.len()).min_by_key(last_used);
        marks.remove(stalest.unwrap_or_default());
    }
}
