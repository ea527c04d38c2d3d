//! Chooses the threads to stop, from what `/proc` shows of them.
//!
//! A stop cuts a transfer short, as a signal would: `write` returns with only a part written. So a thread that sits
//! in a plain wait comes first, and one that has been seen in a transfer is never stopped.

use std::collections::BTreeMap;
use std::ffi::c_long;
use std::time::{Duration, Instant};

use crate::process::Pid;
use crate::safe_point::{FRAGILE_WAITS, LONG_WAITS, SHORT_WAITS};
use crate::tracee::TRANSFERS;

/// A running thread is first watched for this long, to see what it does.
const WATCH_TIME: Duration = Duration::from_millis(300);
/// The recorder's own threads, and one that waits with an allocator's lock.
const SPARED_NAMES: [&str; 2] = ["vramtrace-", "jemalloc_bg"];
/// Of `/proc/PID/stat`, counted from after the name.
const REAL_TIME_PRIORITY_FIELD: usize = 37;
/// A read or write of this much is never cut short.
const WHOLE_BYTES: u64 = 4096;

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
    pub thread: Pid,
    call: String,
}

pub struct Threads {
    process: Pid,
    known: BTreeMap<Pid, Seen>,
}

struct Seen {
    since: Instant,
    first_traffic: Traffic,
    /// What the kernel said of its system call at the latest look.
    call: String,
    /// A wait that was found unsafe. Stopping the thread again would only start its timeout anew.
    unsafe_wait: Option<String>,
    is_spared: bool,
}

/// Of all its reads and writes so far.
#[derive(Clone, Copy)]
struct Traffic {
    calls: u64,
    bytes: u64,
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
        // The recorder's threads would inherit that, and could keep the program's from running.
        let is_real_time = fields.split_whitespace().nth(REAL_TIME_PRIORITY_FIELD)? != "0";
        let traffic = Traffic::parse(&self.read(thread, "io").unwrap_or_default());
        let seen = self.known.entry(thread).or_insert_with(|| Seen {
            since: Instant::now(),
            first_traffic: traffic,
            call: String::new(),
            unsafe_wait: None,
            is_spared: is_real_time || SPARED_NAMES.iter().any(|spared| name.starts_with(spared)),
        });
        let has_stayed = std::mem::replace(&mut seen.call, call.clone()) == call;
        let occupation = Occupation::of(&call);
        seen.is_spared |= occupation == Occupation::InTransfer;
        let is_fit = match occupation {
            Occupation::Waiting | Occupation::WaitingFragile => {
                has_stayed && seen.unsafe_wait.as_ref() != Some(&call)
            }
            // A transfer that never blocks shows only in these counts.
            Occupation::Running => {
                seen.since.elapsed() >= WATCH_TIME && traffic.is_small_since(seen.first_traffic)
            }
            Occupation::InOtherCall | Occupation::InTransfer => false,
        };
        (is_fit && !seen.is_spared).then_some(Candidate { occupation, thread, call })
    }

    fn read(&self, thread: Pid, file: &str) -> Option<String> {
        self.process.read(&format!("task/{}/{file}", thread.0)).ok()
    }
}

impl Traffic {
    fn parse(io: &str) -> Self {
        let lines = || io.lines().filter_map(|line| line.split_once(": "));
        let sum = |names: [&str; 2]| {
            lines().filter(|(name, _)| names.contains(name)).flat_map(|(_, count)| count.parse::<u64>()).sum()
        };
        Self { calls: sum(["syscr", "syscw"]), bytes: sum(["rchar", "wchar"]) }
    }

    fn is_small_since(self, first: Self) -> bool {
        self.bytes.saturating_sub(first.bytes) <= WHOLE_BYTES * self.calls.saturating_sub(first.calls)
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
