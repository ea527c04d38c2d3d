//! One session begins at most, and one that has begun is finished once.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::phase::{Ended, Phase};
use crate::sync::AtomicU64;
use crate::{check, spawn};

struct Process {
    phase: Phase,
    /// Relaxed, so that only the phase can make it visible to another thread.
    sessions: AtomicU64,
}

impl Process {
    fn new() -> Rc<Self> {
        let phase = Phase::ready();
        phase.reset(true);
        Rc::new(Self { phase, sessions: AtomicU64::new(0) })
    }

    /// Returns how many sessions the caller then sees.
    fn begin(&self) -> u64 {
        self.phase.begin(Duration::MAX, || {
            self.sessions.fetch_add(1, Relaxed);
            true
        });
        self.sessions.load(Relaxed)
    }

    fn end(&self) -> (Ended, u64) {
        (self.phase.end(Duration::MAX), self.sessions.load(Relaxed))
    }
}

#[test]
fn two_first_calls_share_one_session() {
    check(3, || {
        let process = Process::new();
        let other = spawn(&process, Process::begin);
        assert_eq!([process.begin(), other.join().unwrap()], [1, 1]);
    });
}

#[test]
fn an_exit_finishes_the_session_or_keeps_it_from_beginning() {
    check(3, || {
        let process = Process::new();
        let call = spawn(&process, Process::begin);
        let outcome = (process.end(), call.join().unwrap());
        assert!(matches!(outcome, ((Ended::Unused, 0), 0) | ((Ended::Session, 1), 1)), "{outcome:?}");
        assert!(process.phase.is_off());
    });
}

#[test]
fn only_one_of_two_exits_finishes_the_session() {
    check(3, || {
        let process = Process::new();
        process.begin();
        let other = spawn(&process, Process::end);
        assert_ne!(process.end().0, other.join().unwrap().0);
    });
}

#[test]
fn a_start_that_an_exit_has_given_up_on_stays_off() {
    check(3, || {
        let process = Process::new();
        let call = spawn(&process, Process::begin);
        process.phase.end(Duration::ZERO);
        call.join().unwrap();
        assert!(process.phase.is_off());
    });
}

#[test]
fn a_recorder_either_stands_down_or_begins() {
    check(3, || {
        let process = Process::new();
        let call = spawn(&process, Process::begin);
        assert_eq!(process.phase.stand_down(), call.join().unwrap() == 0);
    });
}
