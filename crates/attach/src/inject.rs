//! Finds a thread at a safe point, and has it start the recorder's.

use std::collections::BTreeMap;
use std::ffi::c_long;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use crate::loader::Loader;
use crate::process::Pid;
use crate::safe_point::{self, FRAGILE_WAITS, Judge, LONG_WAITS, SHORT_WAITS, Verdict};
use crate::target::Target;
use crate::{Error, permission, tracee};

const MAX_SEARCH_TIME: Duration = Duration::from_secs(5);
/// Between two rounds, so that no thread is stopped for more than a small part of the time.
const PAUSE: Duration = Duration::from_millis(3);
/// Another `attach` holds a thread for less than this.
const MAX_TRACED_TIME: Duration = Duration::from_millis(500);
/// The recorder's own threads, and one that waits with an allocator's lock.
const SPARED_THREADS: [&str; 2] = ["vramtrace-", "jemalloc_bg"];

/// Those that mind least come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Occupation {
    Waiting,
    Running,
    WaitingFragile,
}

/// The new thread names its files after `token`.
pub fn start_thread(target: &mut Target, token: u64, is_interrupted: &dyn Fn() -> bool) -> Result<(), Error> {
    let (loader, mut judge, since) = (Loader::new(target)?, Judge::default(), Instant::now());
    // The waits that were found unsafe. Stopping such a thread again would only start its timeout anew.
    let (mut unsafe_waits, mut why) =
        (BTreeMap::new(), "was in a system call that cannot be interrupted safely");
    while since.elapsed() < MAX_SEARCH_TIME {
        target.mappings = target.pid.mappings().ok().filter(|all| !all.is_empty()).ok_or(Error::Ended)?;
        let mut threads: Vec<_> =
            target.pid.threads().into_iter().filter_map(|thread| candidate(target.pid, thread)).collect();
        threads.sort();
        for (occupation, thread, call) in threads {
            if is_interrupted() {
                return Err(Error::Interrupted);
            } else if unsafe_waits.get(&thread) == Some(&call) || since.elapsed() >= MAX_SEARCH_TIME {
                continue;
            }
            match try_thread(target, thread, &mut judge, &loader, token) {
                Ok(Some(Verdict::Safe)) => return Ok(()),
                Ok(Some(Verdict::Unsafe(reason))) => {
                    why = reason;
                    unsafe_waits.extend((occupation == Occupation::WaitingFragile).then_some((thread, call)));
                }
                Err(error)
                    if error.kind() == ErrorKind::PermissionDenied && since.elapsed() > MAX_TRACED_TIME =>
                {
                    // A thread that is exiting cannot be traced either.
                    refusal(target.pid, thread).map_or(Ok(()), Err)?;
                }
                _ => {}
            }
        }
        std::thread::sleep(PAUSE);
    }
    Err(Error::NoSafePoint { seconds: MAX_SEARCH_TIME.as_secs(), why })
}

/// With what the kernel says of its system call. `None` for one that is left alone.
fn candidate(process: Pid, thread: Pid) -> Option<(Occupation, Pid, String)> {
    let [name, call] = ["comm", "syscall"]
        .map(|file| process.read(&format!("task/{}/{file}", thread.0)).unwrap_or_default());
    let occupation = match call.split_whitespace().next().and_then(|number| number.parse::<c_long>().ok()) {
        _ if SPARED_THREADS.iter().any(|spared| name.starts_with(spared)) => return None,
        None | Some(..0) => Occupation::Running,
        Some(number) if LONG_WAITS.contains(&number) || SHORT_WAITS.contains(&number) => Occupation::Waiting,
        Some(number) if FRAGILE_WAITS.contains(&number) => Occupation::WaitingFragile,
        Some(_) => return None,
    };
    Some((occupation, thread, call))
}

/// `None` if it did not stop. It has been sent to the loader if the verdict is `Safe`.
fn try_thread(
    target: &Target,
    thread: Pid,
    judge: &mut Judge,
    loader: &Loader,
    token: u64,
) -> std::io::Result<Option<Verdict>> {
    loop {
        let verdict = tracee::while_stopped(thread, |tracee| {
            // Its ID may have gone to another process's thread meanwhile.
            target.pid.path(&format!("task/{}", thread.0)).metadata()?;
            let verdict = judge.judge(target, tracee);
            if matches!(verdict, Verdict::Safe) {
                tracee.write_words(loader.address, &loader.words)?;
                tracee.divert(loader.address, token)?;
            }
            std::io::Result::Ok(verdict)
        });
        match verdict?.transpose()? {
            Some(Verdict::Unknown(address)) if judge.learn(target, address) => {}
            Some(Verdict::Unknown(_)) => return Ok(Some(Verdict::Unsafe(safe_point::UNREADABLE))),
            verdict => return Ok(verdict),
        }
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
        None => tracee::while_stopped(thread, |_| ())
            .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
            .then(|| Error::NotPermitted(permission::explain(process))),
    }
}
