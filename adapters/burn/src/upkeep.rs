//! A thread that brings the recording up to date while the program queues no operation.

use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use vramtrace_recorder::capture::frameworks::adapter;

use crate::journal::{self, CUBECL};

const INTERVAL: Duration = Duration::from_millis(50);
/// The fusion thread may itself be waiting for whoever asks.
const MAX_WAIT: Duration = Duration::from_millis(100);

/// Takes senders, each of which is dropped when the next round is done.
static WAKE: OnceLock<Sender<Sender<()>>> = OnceLock::new();

/// `settle` has the fusion threads find the lines of their blocks. Only the first call does anything.
pub fn start(settle: fn()) {
    WAKE.get_or_init(|| {
        let (wake, woken) = mpsc::channel();
        let rounds = move || {
            loop {
                let _asker = woken.recv_timeout(INTERVAL);
                if !adapter::is_followed(CUBECL) {
                    continue;
                }
                let mut journal = journal::lock();
                journal.note_frees();
                journal.pass_on();
                if journal.is_waiting() {
                    drop(journal);
                    settle();
                }
            }
        };
        // Without the thread, blocks are recorded at the next operation or in `catch_up`.
        let _ = std::thread::Builder::new().name("vramtrace-burn".into()).spawn(rounds);
        adapter::before_finish(catch_up);
        wake
    });
}

/// Records everything that has happened so far.
pub fn catch_up() {
    let (asker, done) = mpsc::channel();
    if journal::lock().is_waiting() && WAKE.get().is_some_and(|wake| wake.send(asker).is_ok()) {
        let _ = done.recv_timeout(MAX_WAIT);
    }
    journal::lock().pass_on_everything();
}
