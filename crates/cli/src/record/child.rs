//! Runs the program as if nothing stood between it and the user: same stdio, signals and status.

use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::time::Duration;

use super::unix::{self, Signal, Signals};
use crate::terminal::say;

/// A shell's statuses for a program that it cannot find or cannot run.
const EXIT_NOT_FOUND: u8 = 127;
const EXIT_CANNOT_RUN: u8 = 126;

/// Time for a sender that signals several processes, one by one, to reach the witness.
const WITNESS_DELAY: Duration = Duration::from_millis(20);

pub enum Ending {
    Ran {
        status: ExitStatus,
        /// Processes that it started are still running.
        has_survivors: bool,
    },
    NotStarted(u8),
}

impl Ending {
    pub fn succeeded(&self) -> bool {
        matches!(self, Self::Ran { status, .. } if status.success())
    }

    /// The program's exit code, unless that is zero. `None` too if a signal killed it.
    pub fn failure_code(&self) -> Option<i32> {
        if let Self::Ran { status, .. } = self { status.code().filter(|code| *code != 0) } else { None }
    }

    /// The signal that killed it, unless that was a request to stop.
    pub fn fatal_signal(&self) -> Option<i32> {
        if let Self::Ran { status, .. } = self {
            status.signal().filter(|_| !self.was_interrupted())
        } else {
            None
        }
    }

    pub fn was_interrupted(&self) -> bool {
        matches!(self, Self::Ran { status, .. } if matches!(status.signal(), Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP)))
    }

    pub fn has_survivors(&self) -> bool {
        matches!(self, Self::Ran { has_survivors: true, .. })
    }

    /// Ends this process as the program ended, by the same signal if one killed it.
    pub fn pass_on(self) -> ExitCode {
        match self {
            Self::NotStarted(code) => code.into(),
            Self::Ran { status, .. } => {
                status.signal().inspect(|signal| unix::die_by(*signal));
                ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
            }
        }
    }
}

/// Calls `started` once the program runs. From then on, signals to this process are the program's.
pub fn run(mut command: Command, started: impl FnOnce()) -> io::Result<Ending> {
    let signals = Signals::hold(&mut command);
    unix::adopt_orphans();
    let mut witness = GroupWitness::start(&signals);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            say(format_args!("cannot run {}: {error}", command.get_program().display()));
            let code = if error.kind() == ErrorKind::NotFound { EXIT_NOT_FOUND } else { EXIT_CANNOT_RUN };
            return Ok(Ending::NotStarted(code));
        }
    };
    started();
    loop {
        if let Some(status) = child.try_wait()? {
            drop(witness);
            return Ok(Ending::Ran { status, has_survivors: unix::reap_orphans(None) });
        }
        unix::reap_orphans(Some(child.id()));
        let Some(Signal { number, sender }) = signals.next() else { continue };
        let went_to_group = witness.as_ref().is_some_and(|witness| witness.received(number));
        if went_to_group {
            witness = GroupWitness::start(&signals);
            signals.discard_pending(number);
        }
        let program_has_it =
            (went_to_group && unix::is_in_own_group(child.id())) || sender == Some(child.id());
        if !program_has_it {
            unix::send(child.id(), number);
        }
        if number == libc::SIGTSTP {
            // The shell waits for this process to stop.
            unix::send(std::process::id(), libc::SIGSTOP);
        }
    }
}

/// An idle process in this process group, with its signals blocked.
///
/// Ctrl-C, `kill %1` and `timeout` signal the whole group, so the program gets the signal without
/// help, and many servers take a second one as an order to skip their clean shutdown. Nothing
/// tells a receiver how a signal was addressed, but one that the witness got too was the group's.
struct GroupWitness(Child);

impl GroupWitness {
    /// `cat` ends with its input, even if this process is killed.
    fn start(signals: &Signals) -> Option<Self> {
        let mut cat = Command::new("cat");
        signals.keep_held_in(cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()));
        cat.spawn().ok().map(Self)
    }

    fn received(&self, signal: i32) -> bool {
        std::thread::sleep(WITNESS_DELAY);
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap_or_default();
        let pending = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("ShdPnd:")?.trim(), 16).ok());
        pending.is_some_and(|pending| pending >> (signal - 1) & 1 == 1)
    }
}

impl Drop for GroupWitness {
    fn drop(&mut self) {
        // Not killed: it may have been reaped already, and its ID reused.
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}
