//! A sample that is marked as steady agrees with the events before it.

use std::rc::Rc;

use loom::sync::Mutex;
use vramtrace_format::Note;

use crate::intake::allocate;
use crate::session::intake::queue::Intake;
use crate::session::sampling::changes::Changes;
use crate::{check, spawn};

#[test]
fn a_steady_sample_has_exactly_the_allocations_before_it() {
    check(3, || {
        let shared = Rc::new((Intake::new(), Changes::default(), Mutex::new(false)));
        let hook = spawn(&shared, |(intake, changes, is_on_card)| {
            let _changing = changes.begin();
            *is_on_card.lock().unwrap() = true;
            allocate(intake, 1)
        });
        let (intake, changes, is_on_card) = &*shared;
        let (mark, mut is_steady) = (changes.quiet_mark(), false);
        let was_on_card = *is_on_card.lock().unwrap();
        let sample = intake.note(|| {
            is_steady = mark.is_some() && changes.quiet_mark() == mark;
            Note::Unknown
        });
        let is_before = hook.join().unwrap() < sample.unwrap();
        assert!(!is_steady || was_on_card == is_before);
    });
}
