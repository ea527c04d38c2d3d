//! Chooses the threads to stop, from what `/proc` shows of them.
//!
//! A stop cuts a transfer short, as a signal would: `write` returns with only a part written. So a thread that sits
//! in a plain wait comes first, and one that has been seen in a transfer is never stopped.

use std::collections::BTreeMap;
use std::ffi::c_long;
use std::time::{Duration, Instant};

use crate::process::Pid;
use crate::safe_point::{FRAGILE_WAITS, LONG_WAITS, SHORT_WAITS};

/// A running thread is first watched for this long, to see what it does.
const WATCH_TIME: Duration = Duration::from_millis(300);
/// The recorder's own threads, and one that waits with an allocator's lock.
const SPARED_NAMES: [&str; 2] = ["vramtrace-", "jemalloc_bg"];
/// They may block, and a stop changes nothing about them.
#[rustfmt::skip]
const UNINTERRUPTED: [c_long; 9] = [
    libc::SYS_mmap, libc::SYS_munmap, libc::SYS_mremap, libc::SYS_mprotect, libc::SYS_madvise, libc::SYS_brk,
    libc::SYS_clone, libc::SYS_clone3, libc::SYS_sched_yield,
];

/// Those that mind least come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Occupation {
    Waiting,
    WaitingFragile,
    Running,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    occupation: Occupation,
    pub thread: Pid,
    call: String,
}

pub struct Threads {
    process: Pid,
    known: BTreeMap<Pid, Seen>,
}

struct Seen {
    since: Instant,
    first_times: Times,
    /// What the kernel said of its system call at the latest look.
    call: String,
    /// A wait that was found unsafe. Stopping the thread again would only start its timeout anew.
    unsafe_wait: Option<String>,
    is_spared: bool,
}

/// In the kernel's ticks.
#[derive(Clone, Copy)]
struct Times {
    user: u64,
    kernel: u64,
}

impl Threads {
    pub fn of(process: Pid) -> Self {
        Self { process, known: BTreeMap::new() }
    }

    /// Takes another look at each. The first look gives none.
    pub fn candidates(&mut self) -> Vec<Candidate> {
        let mut all: Vec<_> =
            self.process.threads().into_iter().filter_map(|thread| self.look(thread)).collect();
        all.sort();
        all
    }

    /// Whether it still does what it was chosen for.
    pub fn is_unchanged(&self, candidate: &Candidate) -> bool {
        self.read(candidate.thread, "syscall").is_some_and(|call| call == candidate.call)
    }

    pub fn spare(&mut self, thread: Pid) {
        self.known.entry(thread).and_modify(|seen| seen.is_spared = true);
    }

    pub fn found_unsafe(&mut self, candidate: Candidate) {
        if candidate.occupation == Occupation::WaitingFragile {
            self.known.entry(candidate.thread).and_modify(|seen| seen.unsafe_wait = Some(candidate.call));
        }
    }

    fn look(&mut self, thread: Pid) -> Option<Candidate> {
        let (call, stat) = (self.read(thread, "syscall")?, self.read(thread, "stat")?);
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        // Numbered as in proc(5).
        let field = |number: usize| fields.split_whitespace().nth(number - 3)?.parse::<u64>().ok();
        let times = Times { user: field(14)?, kernel: field(15)? };
        // The recorder's threads would inherit that, and could keep the program's from running.
        let is_real_time = field(40)? > 0;
        let seen = self.known.entry(thread).or_insert_with(|| Seen {
            since: Instant::now(),
            first_times: times,
            call: String::new(),
            unsafe_wait: None,
            is_spared: is_real_time || SPARED_NAMES.iter().any(|spared| name.starts_with(spared)),
        });
        let has_stayed = std::mem::replace(&mut seen.call, call.clone()) == call;
        let occupation = Occupation::of(&call);
        seen.is_spared |= occupation.is_none();
        let is_fit = match occupation? {
            // A transfer that never blocks shows only as time in the kernel.
            Occupation::Running => {
                seen.since.elapsed() >= WATCH_TIME
                    && times.kernel.saturating_sub(seen.first_times.kernel)
                        <= times.user.saturating_sub(seen.first_times.user)
            }
            _ => has_stayed && seen.unsafe_wait.as_ref() != Some(&call),
        };
        (is_fit && !seen.is_spared).then_some(Candidate { occupation: occupation?, thread, call })
    }

    fn read(&self, thread: Pid, file: &str) -> Option<String> {
        self.process.read(&format!("task/{}/{file}", thread.0)).ok()
    }
}

impl Occupation {
    /// From a line of `/proc/PID/syscall`. `None` for a call that a stop could change.
    fn of(call: &str) -> Option<Self> {
        let mut words = call.split_whitespace();
        let Some(number @ 0..) = words.next().and_then(|number| number.parse::<c_long>().ok()) else {
            return Some(Self::Running);
        };
        let flags = match number {
            libc::SYS_recvfrom => words.nth(3),
            libc::SYS_recvmsg => words.nth(2),
            _ => None,
        };
        let flags = flags.and_then(|flags| u64::from_str_radix(flags.trim_start_matches("0x"), 16).ok());
        match () {
            _ if flags.is_some_and(|flags| flags & libc::MSG_WAITALL as u64 != 0) => None,
            _ if LONG_WAITS.contains(&number) || SHORT_WAITS.contains(&number) => Some(Self::Waiting),
            _ if FRAGILE_WAITS.contains(&number) => Some(Self::WaitingFragile),
            _ => UNINTERRUPTED.contains(&number).then_some(Self::Running),
        }
    }
}
