//! Keeps the state of a run at the moments that were asked for, as a replay passes them.

use vramtrace_format::{Event, Marks, Nanos, Note, State};
use vramtrace_tally::Tally;

#[derive(Clone, Debug, PartialEq)]
pub enum When {
    /// Since the recording began.
    Time(Nanos),
    Mark(String, Occurrence),
}

/// Which of the marks with one name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occurrence {
    /// From one.
    Nth(u64),
    Last,
}

#[derive(Clone, Default)]
pub struct Moments(Vec<Wanted>);

#[derive(Clone)]
struct Wanted {
    when: When,
    /// The marks of its name so far.
    marks_seen: u64,
    /// Its readings are the nearest in time.
    state: Option<State>,
}

impl Moments {
    pub fn new(wanted: impl IntoIterator<Item = When>) -> Self {
        Self(wanted.into_iter().map(|when| Wanted { when, marks_seen: 0, state: None }).collect())
    }

    /// Applies `event` to `tally`.
    #[inline(always)]
    pub fn pass(&mut self, event: &Event, tally: &mut Tally) {
        if self.0.is_empty() { tally.apply(event) } else { self.pass_watching(event, tally) }
    }

    fn pass_watching(&mut self, event: &Event, tally: &mut Tally) {
        self.keep_times_before(event.time(), tally);
        tally.apply(event);
        let Event::Note(_, note) = event else { return };
        for Wanted { when, marks_seen, state } in &mut self.0 {
            match (&**note, &*when, &mut *state) {
                (Note::DeviceSample(_), _, Some(State { time, readings, .. })) => {
                    readings.extend(tally.latest_readings());
                    readings.sort_by_key(|reading| (reading.sample.device, reading.time.0.abs_diff(time.0)));
                    readings.dedup_by_key(|reading| reading.sample.device);
                }
                (Note::Mark { name }, When::Mark(wanted, occurrence), _) if name == wanted => {
                    *marks_seen = marks_seen.saturating_add(1);
                    if [Occurrence::Last, Occurrence::Nth(*marks_seen)].contains(occurrence) {
                        *state = Some(tally.state());
                    }
                }
                _ => {}
            }
        }
    }

    #[inline]
    pub fn keep_times_before(&mut self, next: Nanos, tally: &Tally) {
        for wanted in self.0.iter_mut().filter(|wanted| wanted.state.is_none()) {
            // A time that the tally has jumped over lay in a gap.
            if let When::Time(time) = wanted.when
                && (tally.time()..next).contains(&time)
            {
                wanted.state = Some(State { time, ..tally.state() });
            }
        }
    }

    /// Takes what a checkpoint knows of the marks in the events that it stands for.
    pub fn catch_up(&mut self, marks: &[Marks]) {
        for Wanted { when, marks_seen, state } in &mut self.0 {
            let When::Mark(name, occurrence) = when else { continue };
            let Some(same) = marks.iter().find(|marks| marks.name == *name) else { continue };
            *marks_seen = same.count;
            let latest = same.latest.as_ref().unwrap_or(&same.first);
            match *occurrence {
                Occurrence::Last => *state = Some(latest.clone()),
                Occurrence::Nth(1) => _ = state.get_or_insert_with(|| same.first.clone()),
                Occurrence::Nth(number) if number == same.count => {
                    _ = state.get_or_insert_with(|| latest.clone())
                }
                Occurrence::Nth(_) => {}
            }
        }
    }

    /// Those that were found.
    pub fn finish(self) -> Vec<(When, State)> {
        self.0.into_iter().filter_map(|wanted| Some((wanted.when, wanted.state?))).collect()
    }
}
