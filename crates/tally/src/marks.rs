//! Counts the marks of each name, and keeps the state at the first and the latest.

use vramtrace_format::{MarkCount, MarkCounts, Marks, Nanos, State};

/// A state lists every holder, so few names keep theirs: this many from the start, and as many of late.
const STATES_AT_EACH_END: usize = 16;
/// The same for the counts, which are small.
const COUNTS_AT_EACH_END: usize = 256;

#[derive(Default)]
pub struct MarkTally {
    pub states: Vec<Marks>,
    pub counts: MarkCounts,
}

impl MarkTally {
    pub fn restore(states: Vec<Marks>, counts: MarkCounts) -> Self {
        let counts = if counts.is_empty() { counts_of_release_1(&states) } else { counts };
        Self { states, counts }
    }

    pub fn record(&mut self, name: &str, state: State) {
        let (MarkCounts { names, has_dropped_names }, last) = (&mut self.counts, state.time);
        match names.iter_mut().find(|marked| marked.name == name) {
            Some(same) => (same.count, same.last) = (same.count.map(|count| count.saturating_add(1)), last),
            None => {
                let (count, first) = (!*has_dropped_names).then_some((1, last)).unzip();
                names.push(MarkCount { name: name.to_owned(), count, first, last });
            }
        }
        *has_dropped_names |= drop_stalest(names, COUNTS_AT_EACH_END, |marked| marked.last);

        match self.states.iter_mut().find(|marks| marks.name == name) {
            Some(same) => (same.count, same.latest) = (same.count.saturating_add(1), Some(state)),
            None => self.states.push(Marks { name: name.to_owned(), count: 1, first: state, latest: None }),
        }
        drop_stalest(&mut self.states, STATES_AT_EACH_END, last_time);
    }

    pub fn entries(&self) -> usize {
        let states = self.states.iter().flat_map(|marks| marks.latest.iter().chain([&marks.first]));
        let holders: usize = states.flat_map(|state| &state.places).map(|place| place.stacks.len()).sum();
        holders + self.counts.names.len()
    }
}

/// True if the list was too long. Its first `at_each_end` always stay.
fn drop_stalest<T>(list: &mut Vec<T>, at_each_end: usize, last_used: fn(&T) -> Nanos) -> bool {
    let later = (list.len() > 2 * at_each_end).then_some(at_each_end..list.len());
    let stalest = later.and_then(|later| later.min_by_key(|index| last_used(&list[*index])));
    stalest.map(|index| list.remove(index)).is_some()
}

fn last_time(marks: &Marks) -> Nanos {
    marks.latest.as_ref().unwrap_or(&marks.first).time
}

/// Release 1 kept only the states. Once their list was full, a later name may have left it and come back.
fn counts_of_release_1(states: &[Marks]) -> MarkCounts {
    let has_dropped_names = states.len() >= 2 * STATES_AT_EACH_END;
    let count = |(position, marks): (usize, &Marks)| {
        let is_exact = !has_dropped_names || position < STATES_AT_EACH_END;
        let (count, first) = is_exact.then_some((marks.count, marks.first.time)).unzip();
        MarkCount { name: marks.name.clone(), count, first, last: last_time(marks) }
    };
    MarkCounts { names: states.iter().enumerate().map(count).collect(), has_dropped_names }
}
