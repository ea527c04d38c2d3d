//! Chooses the threads to stop, from what `/proc` shows of them.
//!
//! A stop cuts a transfer short, as a signal would: `write` returns with only a part written. So a thread that sits
//! in a plain wait comes first, and one that has been seen in a transfer is never stopped.
//!
//! The recorder's threads inherit the priority and the processors of the one that starts them.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_long;
use std::time::{Duration, Instant};

use crate::activity::Activity;
use crate::process::{Pid, Status};
use crate::system_calls::{FRAGILE_WAITS, LONG_WAITS, SHORT_WAITS, TRANSFERS};
use crate::thread_state::ThreadState;

/// A running thread is first watched for this long, to see what it does. A pinned one waits as long for a better one.
const WATCH_TIME: Duration = Duration::from_millis(300);
/// The recorder's own threads, and one that waits with an allocator's lock.
const SPARED_NAMES: [&str; 2] = ["vramtrace-", "jemalloc_bg"];

/// Those that mind least come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Occupation {
    Waiting,
    WaitingFragile,
    Running,
    /// These two are not stopped.
    InOtherCall,
    InTransfer,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    occupation: Occupation,
    processors: Reverse<u32>,
    pub thread: Pid,
    call: String,
}

pub struct Threads {
    process: Pid,
    known: BTreeMap<Pid, Seen>,
}

struct Seen {
    since: Instant,
    activity: Activity,
    /// `None` for a real-time thread.
    niceness: Option<i64>,
    processors: u32,
    /// What the kernel said of its system call at the latest look.
    call: String,
    /// A wait that was found unsafe. Stopping the thread again would only start its timeout anew.
    unsafe_wait: Option<String>,
    is_spared: bool,
}

impl Threads {
    pub fn of(process: Pid) -> Self {
        Self { process, known: BTreeMap::new() }
    }

    /// Takes another look at each. The first look gives none.
    pub fn candidates(&mut self) -> Vec<Candidate> {
        let (process, threads) = (self.process, BTreeSet::from_iter(self.process.threads()));
        self.known.retain(|thread, _| threads.contains(thread));
        let mut all: Vec<_> = threads.into_iter().filter_map(|thread| self.look(thread)).collect();
        // The program's calls would wait for a recorder that got less time than they do.
        let least_nice = self.known.values().filter_map(|seen| seen.niceness).min();
        let most_processors = self.known.values().map(|seen| seen.processors).max();
        let may_send = LazyCell::new(|| process.has_blocking_socket());
        all.retain(|candidate| {
            let seen = &self.known[&candidate.thread];
            least_nice.is_some_and(|least| seen.niceness == Some(least))
                && (Some(seen.processors) == most_processors || seen.since.elapsed() >= WATCH_TIME)
                && (candidate.occupation != Occupation::Running || !*may_send)
        });
        all.sort();
        all
    }

    /// The recorder's threads could then keep the program's from running.
    pub fn are_all_real_time(&self) -> bool {
        !self.known.is_empty() && self.known.values().all(|seen| seen.niceness.is_none())
    }

    /// Whether it still does what it was chosen for.
    pub fn is_unchanged(&self, candidate: &Candidate) -> bool {
        self.read(candidate.thread, "syscall").is_some_and(|call| call == candidate.call)
    }

    pub fn spare(&mut self, thread: Pid) {
        self.known.entry(thread).and_modify(|seen| seen.is_spared = true);
    }

    pub fn found_unsafe_wait(&mut self, candidate: Candidate) {
        if candidate.occupation == Occupation::WaitingFragile {
            self.known.entry(candidate.thread).and_modify(|seen| seen.unsafe_wait = Some(candidate.call));
        }
    }

    fn look(&mut self, thread: Pid) -> Option<Candidate> {
        let (call, stat) = (self.read(thread, "syscall")?, self.read(thread, "stat")?);
        let io = Status(self.read(thread, "io").unwrap_or_default());
        let ThreadState { name, niceness, counters } = ThreadState::parse(&stat, &io)?;
        let seen = self.known.entry(thread).or_insert_with(|| Seen {
            since: Instant::now(),
            activity: Activity::new(counters),
            niceness,
            processors: thread.status().map_or(0, |status| status.bits_set("Cpus_allowed")),
            call: String::new(),
            unsafe_wait: None,
            is_spared: SPARED_NAMES.iter().any(|spared| name.starts_with(spared)),
        });
        seen.activity.add(counters);
        let has_stayed = std::mem::replace(&mut seen.call, call.clone()) == call;
        let occupation = Occupation::of(&call);
        seen.is_spared |= occupation == Occupation::InTransfer;
        let is_fit = match occupation {
            Occupation::Waiting | Occupation::WaitingFragile => {
                has_stayed && seen.unsafe_wait.as_ref() != Some(&call)
            }
            Occupation::Running => seen.since.elapsed() >= WATCH_TIME && !seen.activity.may_transfer(),
            Occupation::InOtherCall | Occupation::InTransfer => false,
        };
        (is_fit && !seen.is_spared).then_some(Candidate {
            occupation,
            processors: Reverse(seen.processors),
            thread,
            call,
        })
    }

    fn read(&self, thread: Pid, file: &str) -> Option<String> {
        self.process.read(&format!("task/{}/{file}", thread.0)).ok()
    }
}

impl Occupation {
    /// From a line of `/proc/PID/syscall`.
    fn of(call: &str) -> Self {
        let mut words = call.split_whitespace();
        let Some(number @ 0..) = words.next().and_then(|number| number.parse::<c_long>().ok()) else {
            return Self::Running;
        };
        let flags = match number {
            libc::SYS_recvfrom => words.nth(3),
            libc::SYS_recvmsg => words.nth(2),
            _ => None,
        };
        let flags = flags.and_then(|flags| u64::from_str_radix(flags.trim_start_matches("0x"), 16).ok());
        match () {
            _ if flags.is_some_and(|flags| flags & libc::MSG_WAITALL as u64 != 0) => Self::InTransfer,
            _ if LONG_WAITS.contains(&number) || SHORT_WAITS.contains(&number) => Self::Waiting,
            _ if FRAGILE_WAITS.contains(&number) => Self::WaitingFragile,
            _ if TRANSFERS.contains(&number) => Self::InTransfer,
            _ => Self::InOtherCall,
        }
    }
}
