//! The thread that stores function names and lines in the recording as the run goes.

use std::cell::LazyCell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use vramtrace_symbols::{Annotator, Resolver};

use super::alarm::Alarm;
use super::pipeline::Pipeline;
use super::sampling::OwnMemory;
use super::threads;
use crate::os::{self, Worker};

const INTERVAL: Duration = Duration::from_millis(200);
/// Once no new address has come for this long, the debug information is unloaded.
const IDLE_TIME: Duration = Duration::from_secs(5);
/// Names that are not stored by then are left to the reader.
const MAX_FINISH_WAIT: Duration = Duration::from_secs(10);
/// How much memory debug information will take is not known beforehand. With less than this left under a
/// limit, names are left to the reader.
const MIN_MEMORY_LEFT: u64 = 1 << 30;

#[derive(Default)]
pub struct Naming {
    worker: Worker,
    hurry: Alarm,
}

/// Adds to a snapshot the names that the recording did not have yet. If that fails, a reader looks them up.
pub fn name_snapshot(own_memory: &OwnMemory, path: PathBuf) {
    if !has_room() {
        return;
    }
    let mut annotator = Annotator::new(path, Resolver::inside_program());
    let _ = own_memory.charge(|| annotator.catch_up());
    own_memory.give_back(|| drop(annotator));
}

fn has_room() -> bool {
    os::memory_left().is_none_or(|left| left >= MIN_MEMORY_LEFT)
}

impl Naming {
    pub fn start(&'static self, pipeline: &'static Pipeline, own_memory: &'static OwnMemory, path: PathBuf) {
        threads::spawn(
            &self.worker,
            &pipeline.intake,
            c"vramtrace-names",
            move || self.follow(pipeline, own_memory, path),
            || {},
        );
    }

    pub fn is_running(&self) -> bool {
        self.worker.is_running()
    }

    /// To be called once the file is written.
    pub fn finish(&self) {
        self.hurry.ring();
        Worker::wait_for(&[&self.worker], MAX_FINISH_WAIT, || !self.worker.is_running());
    }

    fn follow(&self, pipeline: &Pipeline, own_memory: &OwnMemory, path: PathBuf) {
        // Not before `has_room` has been asked.
        let mut annotator = LazyCell::new(|| Annotator::new(path, Resolver::inside_program()));
        let (mut read_until, mut last_new_address) = (None, None);
        loop {
            self.hurry.sleep(INTERVAL);
            let is_last_round = pipeline.disk.has_ended();
            let written_until = Some(pipeline.disk.written_until());
            if (is_last_round || read_until != written_until) && has_room() {
                pipeline.disk.path().into_iter().for_each(|path| annotator.move_to(path));
                // Errors are ignored: the disk thread reports trouble with the file, and a reader can
                // look up missing names.
                if let Ok(found_new) = own_memory.charge(|| annotator.catch_up()) {
                    read_until = written_until;
                    last_new_address = found_new.then(Instant::now).or(last_new_address);
                }
            }
            if is_last_round {
                return;
            }
            if last_new_address.take_if(|time| time.elapsed() > IDLE_TIME).is_some() {
                own_memory.give_back(|| annotator.release());
            }
        }
    }
}
