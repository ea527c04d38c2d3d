//! Finds a thread at a safe point, and has it start the recorder's.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use crate::loader::Loader;
use crate::process::Pid;
use crate::safe_point::{self, Judge, Verdict};
use crate::target::Target;
use crate::threads::{Candidate, Threads};
use crate::tracee::{self, ShortCount};
use crate::{Error, permission};

const MAX_SEARCH_TIME: Duration = Duration::from_secs(5);
/// Between two rounds, so that no thread is stopped for more than a small part of the time.
const PAUSE: Duration = Duration::from_millis(3);
/// Another `attach` holds a thread for less than this.
const MAX_TRACED_TIME: Duration = Duration::from_millis(500);

/// The new thread names its files after `token`.
pub fn start_thread(
    target: &mut Target,
    token: u64,
    is_interrupted: &dyn Fn() -> bool,
    warn: fn(ShortCount),
) -> Result<(), Error> {
    let (loader, mut judge, since) = (Loader::new(target)?, Judge::default(), Instant::now());
    let (mut threads, mut why) =
        (Threads::of(target.pid), "may have been in a system call that a stop could cut short");
    while since.elapsed() < MAX_SEARCH_TIME {
        target.mappings = target.pid.mappings().ok().filter(|all| !all.is_empty()).ok_or(Error::Ended)?;
        for candidate in threads.candidates() {
            if is_interrupted() || since.elapsed() >= MAX_SEARCH_TIME {
                break;
            }
            match try_thread(target, &threads, &candidate, &mut judge, &loader, token) {
                Ok(Some(Verdict::Safe)) => return Ok(()),
                Ok(Some(Verdict::InTransfer(count))) => {
                    warn(count);
                    threads.spare(candidate.thread);
                }
                Ok(Some(Verdict::Unsafe(reason))) => why = reason,
                Ok(Some(Verdict::UnsafeWait(reason))) => {
                    why = reason;
                    threads.found_unsafe_wait(candidate);
                }
                Err(error)
                    if error.kind() == ErrorKind::PermissionDenied && since.elapsed() > MAX_TRACED_TIME =>
                {
                    // A thread that is exiting cannot be traced either.
                    refusal(target.pid, candidate.thread).map_or(Ok(()), Err)?;
                }
                _ => {}
            }
        }
        if is_interrupted() {
            return Err(Error::Interrupted);
        } else if threads.are_all_real_time() {
            return Err(Error::Guarded("a real-time priority on every thread"));
        }
        std::thread::sleep(PAUSE);
    }
    Err(Error::NoSafePoint { seconds: MAX_SEARCH_TIME.as_secs(), why })
}

/// `None` if it was not stopped. It has been sent to the loader if the verdict is `Safe`.
fn try_thread(
    target: &Target,
    threads: &Threads,
    candidate: &Candidate,
    judge: &mut Judge,
    loader: &Loader,
    token: u64,
) -> std::io::Result<Option<Verdict>> {
    let thread = candidate.thread;
    loop {
        let stop = tracee::while_stopped(
            thread,
            || threads.is_unchanged(candidate),
            |tracee| {
                // Its ID may have gone to another process's thread meanwhile.
                target.pid.path(&format!("task/{}", thread.0)).metadata()?;
                let verdict = judge.judge(target, tracee);
                if matches!(verdict, Verdict::Safe) {
                    tracee.write_words(loader.address, &loader.words)?;
                    tracee.divert(loader.address, token)?;
                }
                std::io::Result::Ok((verdict, tracee.waiting_in().is_some()))
            },
        );
        let Some((verdict, was_waiting)) = stop?.transpose()? else { return Ok(None) };
        let reason = match verdict {
            Verdict::Unknown(address) if judge.learn(target, address) => continue,
            Verdict::Unknown(_) => safe_point::UNREADABLE,
            Verdict::Unsafe(reason) => reason,
            verdict => return Ok(Some(verdict)),
        };
        // A wait that timed out just before the stop says nothing of the next one.
        return Ok(Some(if was_waiting { Verdict::UnsafeWait(reason) } else { Verdict::Unsafe(reason) }));
    }
}

fn refusal(process: Pid, thread: Pid) -> Option<Error> {
    let status = thread.status().ok().filter(|status| !status.field("State").starts_with(['Z', 'X']))?;
    match status
        .numbers("TracerPid")
        .next()
        .and_then(|tracer| Pid(tracer).status().ok()?.numbers("Tgid").next())
    {
        // The thread that traced it last is still ending.
        Some(tracer) if tracer == std::process::id() => None,
        Some(tracer) => Some(Error::Traced(tracer)),
        None => tracee::while_stopped(thread, || false, |_| ())
            .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
            .then(|| Error::NotPermitted(permission::explain(process))),
    }
}
