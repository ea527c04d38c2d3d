//! Keeps the state of a run at the moments that were asked for, as a replay passes them.

use vramtrace_format::{Event, Nanos, Note, Progress, Reading, State};
use vramtrace_tally::Tally;

use super::{Occurrence, When};

#[derive(Clone, Default)]
pub struct MomentKeeper(Vec<Wanted>);

#[derive(Clone)]
struct Wanted {
    when: When,
    /// The marks of its name so far, if that is known.
    marks_seen: Option<u64>,
    /// Its readings are the nearest in time.
    state: Option<State>,
}

impl MomentKeeper {
    pub fn new(wanted: impl IntoIterator<Item = When>) -> Self {
        Self(wanted.into_iter().map(|when| Wanted { when, marks_seen: Some(0), state: None }).collect())
    }

    /// To be called before the tally takes an event at `next`.
    #[inline(always)]
    pub fn before(&mut self, next: Nanos, tally: &Tally) {
        if !self.0.is_empty() {
            self.keep_times_before(next, tally);
        }
    }

    #[inline(always)]
    pub fn after(&mut self, event: &Event, tally: &Tally) {
        if let Event::Note(_, note) = event {
            self.take_note(note, tally);
        }
    }

    fn take_note(&mut self, note: &Note, tally: &Tally) {
        for Wanted { when, marks_seen, state } in &mut self.0 {
            match (note, &*when, &mut *state) {
                (Note::DeviceSample(_), _, Some(State { time, readings, .. })) => {
                    readings.extend(tally.latest_readings());
                    readings.sort_by_key(|reading| (reading.sample.device, reading.time.0.abs_diff(time.0)));
                    readings.dedup_by_key(|reading| reading.sample.device);
                }
                (Note::Mark { name }, When::Mark(wanted, occurrence), _) if name == wanted => {
                    *marks_seen = marks_seen.map(|seen| seen.saturating_add(1));
                    if *occurrence == Occurrence::Last || Some(*occurrence) == marks_seen.map(Occurrence::Nth)
                    {
                        *state = Some(tally.state());
                    }
                }
                _ => {}
            }
        }
    }

    fn keep_times_before(&mut self, next: Nanos, tally: &Tally) {
        for wanted in self.0.iter_mut().filter(|wanted| wanted.state.is_none()) {
            // A time that the tally has jumped over lay in a gap.
            if let When::Time { at: time, .. } = wanted.when
                && (tally.time()..next).contains(&time)
            {
                wanted.state = Some(State { time, ..tally.state() });
            }
        }
    }

    /// Whether the events from now until `to` have nothing to add. `from` is now, or earlier.
    pub fn can_do_without(&self, from: &Progress, to: &Progress, tally: &Tally) -> bool {
        self.0.iter().all(|Wanted { when, state, .. }| {
            let is_ahead = match when {
                When::Time { at, .. } => state.is_none() && (tally.time()..to.time).contains(at),
                When::Mark(_, occurrence) => {
                    to.marks > from.marks && (state.is_none() || *occurrence == Occurrence::Last)
                }
            };
            let has_nearest_readings = |State { time, readings, .. }: &State| {
                let is_nearest =
                    |reading: &Reading| reading.time.0.abs_diff(time.0) <= (tally.time() - *time).0;
                readings.len() >= tally.latest_readings().count().max(1) && readings.iter().all(is_nearest)
            };
            !is_ahead && (to.readings == from.readings || state.as_ref().is_none_or(has_nearest_readings))
        })
    }

    /// Takes what a checkpoint knows of the marks in the events that it stands for.
    pub fn catch_up(&mut self, restored: &Tally) {
        for Wanted { when, marks_seen, state } in &mut self.0 {
            let When::Mark(name, occurrence) = when else { continue };
            let counts = restored.mark_counts();
            let count =
                counts.of(name).map_or((!counts.has_dropped_names).then_some(0), |marked| marked.count);
            let has_missed_some = count.is_none() || count != *marks_seen;
            *marks_seen = count;
            let kept = restored.marks().iter().find(|marks| marks.name == *name);
            let latest = || kept.map(|marks| marks.latest.as_ref().unwrap_or(&marks.first).clone());
            match *occurrence {
                Occurrence::Last if has_missed_some => *state = latest(),
                _ if state.is_some() => {}
                Occurrence::Nth(number) if Some(number) == count => *state = latest(),
                Occurrence::Nth(1) => {
                    *state = kept.filter(|marks| Some(marks.count) == count).map(|marks| marks.first.clone())
                }
                _ => {}
            }
        }
    }

    /// Those that were found.
    pub fn finish(self) -> Vec<(When, State)> {
        self.0.into_iter().filter_map(|wanted| Some((wanted.when, wanted.state?))).collect()
    }
}
