//! Messages on the program's standard error.

use std::fmt::{self, Display, Write};

use super::thread::NoCancel;

/// How long a line waits for room in a pipe that nobody is emptying.
const MAX_WAIT_MS: i32 = 250;

/// Writes one line to standard error. Unlike `eprintln!` it takes no lock, allocates nothing, cannot panic
/// and does not wait for long.
pub fn say(message: impl Display) {
    let _no_cancel = NoCancel::new();
    let mut line = Line { bytes: [0; _], length: 0 };
    let _ = writeln!(line, "vramtrace: {message}").and_then(|()| line.flush());
}

/// Small, because a signal handler's stack may be.
struct Line {
    bytes: [u8; 1024],
    length: usize,
}

impl Line {
    fn flush(&mut self) -> fmt::Result {
        let text = &self.bytes[..std::mem::take(&mut self.length)];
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
