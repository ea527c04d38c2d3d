//! A mark's count and first time are right, or unknown.

use vramtrace_analysis::{Occurrence, When, WhyMissing};
use vramtrace_format::*;

use crate::support::*;

/// Each name in turn, `rounds` times over. Mark number `n` of the run is at time `n`, from one.
fn marks(names: u64, rounds: u64) -> Vec<Event> {
    let mark = |position: u64| note(position + 1, Note::Mark { name: format!("m{}", position % names) });
    (0..names * rounds).map(mark).collect()
}

fn figures(marked: &MarkCount) -> (Option<u64>, Option<u64>, u64) {
    (marked.count, marked.first.map(|first| first.0), marked.last.0)
}

#[test]
fn more_names_than_keep_their_states_are_all_counted() {
    let events = marks(40, 3);
    for items in [whole(&events), with_gap(&events, 0..70), with_gap(&events, 0..120)] {
        let marks = report(items).marks;
        let expected: Vec<_> = (1..=40).map(|first| (Some(3), Some(first), first + 80)).collect();
        assert_eq!(Vec::from_iter(marks.names.iter().map(figures)), expected);
        assert!(!marks.has_dropped_names);
    }
}

#[test]
fn beyond_the_limit_a_count_is_right_or_unknown() {
    let marks = report(whole(&marks(600, 3))).marks;
    assert!(marks.has_dropped_names);
    let (early, late) = marks.names.split_at(256);
    assert!((1..).zip(early).all(|(first, marked)| figures(marked) == (Some(3), Some(first), first + 1200)));
    assert_eq!(
        Vec::from_iter(late.iter().map(figures)),
        Vec::from_iter((1545..=1800).map(|last| (None, None, last)))
    );
}

#[test]
fn a_full_list_from_release_1_is_trusted_only_for_its_first_names() {
    let from_release_1 = |names| {
        let mut checkpoint = checkpoint(&marks(names, 3));
        checkpoint.summary.mark_counts = MarkCounts::default();
        let marks = report(vec![item(Chunk::Checkpoint(checkpoint))]).marks;
        (Vec::from_iter(marks.names.iter().map(|marked| marked.count)), marks.has_dropped_names)
    };
    assert_eq!(from_release_1(31), (vec![Some(3); 31], false));
    assert_eq!(from_release_1(40), ([[Some(3); 16], [None; 16]].concat(), true));
}

#[test]
fn a_moment_is_never_another_mark_of_the_same_name() {
    use Occurrence::*;
    let events = marks(40, 3);
    let time_of = |lost, name: &str, occurrence| {
        let when = When::Mark(name.to_owned(), occurrence);
        let recording = replay(with_gap(&events, lost), std::slice::from_ref(&when));
        recording.require(&when).map(|()| recording.moments[0].1.time.0).map_err(|missing| missing.why)
    };
    let not_kept = |name: &str| Err(WhyMissing::MarkNotKept { name: name.to_owned() });
    assert_eq!(time_of(0..120, "m3", Nth(1)), Ok(4));
    assert_eq!(time_of(0..120, "m39", Last), Ok(120));
    assert_eq!(time_of(0..120, "m39", Nth(3)), Ok(120));
    // Its state was dropped after each of its earlier marks.
    assert_eq!(time_of(0..120, "m39", Nth(1)), not_kept("m39"));
    // The mark that was seen before the gap is no longer the last.
    assert_eq!(time_of(40..120, "m20", Last), not_kept("m20"));
    assert_eq!(time_of(0..70, "m20", Nth(3)), Ok(101));
    assert_eq!(
        time_of(0..70, "m20", Nth(4)),
        Err(WhyMissing::TooFewMarks { name: "m20".to_owned(), count: 3 })
    );
}
