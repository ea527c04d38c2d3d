//! Messages on the program's standard error, or kept for whoever has attached to it.

use std::fmt::{self, Display, Write};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};

use super::thread::NoCancel;

/// How long a line waits for room in a pipe that nobody is emptying.
const MAX_WAIT_MS: i32 = 250;

const LINE_BYTES: usize = 1024;

/// The process whose lines are kept, or zero. A forked child's are not.
static DIVERTED_IN: AtomicU32 = AtomicU32::new(0);
/// Each has its length first: zero while it is free, and `usize::MAX` while it is being written.
static KEPT: [(AtomicUsize, [AtomicU8; LINE_BYTES]); 8] =
    [const { (AtomicUsize::new(0), [const { AtomicU8::new(0) }; _]) }; _];

/// While this is on, lines wait for [`take_messages`], and stay out of the program's own log.
pub fn divert_messages(is_on: bool) {
    DIVERTED_IN.store(if is_on { std::process::id() } else { 0 }, Release);
}

/// For one thread at a time.
pub fn take_messages() -> Vec<u8> {
    let mut lines = Vec::new();
    for (state, bytes) in &KEPT {
        if let length @ 1..=LINE_BYTES = state.load(Acquire) {
            lines.extend(bytes[..length].iter().map(|byte| byte.load(Relaxed)));
            state.store(0, Release);
        }
    }
    lines
}

fn keep(text: &[u8]) -> fmt::Result {
    let is_claimed = |state: &AtomicUsize| state.compare_exchange(0, usize::MAX, AcqRel, Relaxed).is_ok();
    let (state, bytes) = KEPT.iter().find(|(state, _)| is_claimed(state)).ok_or(fmt::Error)?;
    bytes.iter().zip(text).for_each(|(slot, byte)| slot.store(*byte, Relaxed));
    state.store(text.len(), Release);
    Ok(())
}

/// Writes one line to standard error. Unlike `eprintln!` it takes no lock, allocates nothing, cannot panic
/// and does not wait for long.
pub fn say(message: impl Display) {
    let _no_cancel = NoCancel::new();
    let mut line = Line { bytes: [0; _], length: 0 };
    let _ = writeln!(line, "vramtrace: {message}").and_then(|()| line.flush());
}

/// Small, because a signal handler's stack may be.
struct Line {
    bytes: [u8; LINE_BYTES],
    length: usize,
}

impl Line {
    fn flush(&mut self) -> fmt::Result {
        let text = &self.bytes[..std::mem::take(&mut self.length)];
        if DIVERTED_IN.load(Acquire) == std::process::id() {
            return keep(text);
        }
        let mut stderr = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
        // SAFETY: `poll` is given one entry, and `write` the pointer and length of a live slice.
        let is_written = unsafe {
            // A pipe without a reader has a further event. Writing to it would raise `SIGPIPE`.
            libc::poll(&mut stderr, 1, MAX_WAIT_MS) == 1
                && stderr.revents == libc::POLLOUT
                && libc::write(stderr.fd, text.as_ptr().cast(), text.len()) >= 0
        };
        if is_written { Ok(()) } else { Err(fmt::Error) }
    }
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if self.length == self.bytes.len() {
                self.flush()?;
            }
            self.bytes[self.length] = byte;
            self.length += 1;
        }
        Ok(())
    }
}
