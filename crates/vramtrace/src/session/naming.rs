//! The thread that stores function names and lines in the snapshot as the run goes.

use std::path::PathBuf;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use vramtrace_symbols::Annotator;

use super::{Session, lifecycle};
use crate::os;

const INTERVAL: Duration = Duration::from_millis(200);
/// Once no new address has come for this long, the debug information is unloaded.
const IDLE_TIME: Duration = Duration::from_secs(5);
/// Names that are not stored by then are left to the reader.
const MAX_FINISH_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    NotRunning,
    Following,
    Finishing,
}

#[derive(Default)]
pub struct Naming {
    stage: Mutex<Stage>,
    changed: Condvar,
}

impl Naming {
    pub fn start(&'static self, session: &'static Session, path: PathBuf) {
        self.set(Stage::Following);
        lifecycle::spawn(
            session,
            "vramtrace-names",
            move || self.follow(session, path),
            || self.set(Stage::NotRunning),
        );
    }

    pub fn finish(&self) {
        let mut stage = os::lock(&self.stage);
        if *stage == Stage::Following {
            *stage = Stage::Finishing;
            drop(stage);
            self.changed.notify_all();
            self.wait_while(Stage::Finishing, MAX_FINISH_WAIT);
        }
    }

    fn follow(&self, session: &Session, path: PathBuf) {
        let mut annotator = Annotator::new(path, Vec::new());
        let (mut read_until, mut last_new_address) = (None, None);
        loop {
            let is_last_round = self.wait_while(Stage::Following, INTERVAL) != Stage::Following;
            let written_until = Some(session.disk.written_until());
            if is_last_round || read_until != written_until {
                // The disk thread reports trouble with the file, and a reader can finish the job.
                if let Ok(found_new) = annotator.catch_up() {
                    read_until = written_until;
                    last_new_address = found_new.then(Instant::now).or(last_new_address);
                }
            }
            if is_last_round {
                return;
            }
            if last_new_address.take_if(|time| time.elapsed() > IDLE_TIME).is_some() {
                annotator.release();
            }
        }
    }

    fn set(&self, stage: Stage) {
        *os::lock(&self.stage) = stage;
        self.changed.notify_all();
    }

    fn wait_while(&self, stage: Stage, limit: Duration) -> Stage {
        let waited =
            self.changed.wait_timeout_while(os::lock(&self.stage), limit, |current| *current == stage);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
