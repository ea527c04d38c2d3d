//! What `/proc` shows of one thread.

use crate::activity::{Counters, Traffic};
use crate::process::Status;

/// `SCHED_IDLE` is below any nice value.
const IDLE_NICENESS: i64 = 20;

pub struct ThreadState {
    pub name: String,
    /// How far its priority is below the usual. `None` for a real-time one.
    pub niceness: Option<i64>,
    pub counters: Counters,
}

impl ThreadState {
    /// From its files of these names.
    pub fn parse(stat: &str, io: &Status) -> Option<Self> {
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        // Numbered as in proc(5).
        let field = |number: usize| fields.split_whitespace().nth(number - 3)?.parse::<i64>().ok();
        let traffic = |names: [&str; 2]| {
            let [calls, bytes] = names.map(|name| io.field(name).parse().unwrap_or(0));
            Traffic { calls, bytes }
        };
        Some(Self {
            name: name.to_owned(),
            niceness: match field(41)? as i32 {
                libc::SCHED_OTHER | libc::SCHED_BATCH => Some(field(19)?.max(0)),
                libc::SCHED_IDLE => Some(IDLE_NICENESS),
                _ => None,
            },
            counters: Counters {
                reads: traffic(["syscr", "rchar"]),
                writes: traffic(["syscw", "wchar"]),
                page_faults: field(10)? as u64,
                user_ticks: field(14)? as u64,
                kernel_ticks: field(15)? as u64,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(nice: i32, policy: i32) -> ThreadState {
        let stat = format!(
            "7 (a) R (b) S 1 7 7 0 -1 4194304 83 0 0 0 12 34 0 0 20 {nice} 1 0 9 5 2 1 1 1 1 0 0 0 0 0 0 0 0 0 17 1 0 {policy} 0"
        );
        ThreadState::parse(&stat, &Status("rchar: 1\nwchar: 2\nsyscr: 3\nsyscw: 4\n".to_owned())).unwrap()
    }

    #[test]
    fn brackets_and_spaces_in_a_name_move_no_field() {
        let ThreadState { name, counters, .. } = parse(0, libc::SCHED_OTHER);
        assert_eq!(name, "a) R (b");
        assert_eq!([counters.page_faults, counters.user_ticks, counters.kernel_ticks], [83, 12, 34]);
        assert_eq!(
            [counters.reads, counters.writes].map(|moved| (moved.bytes, moved.calls)),
            [(1, 3), (2, 4)]
        );
    }

    #[test]
    fn a_real_time_thread_has_no_niceness_and_an_idle_one_the_most() {
        use libc::{SCHED_BATCH, SCHED_FIFO, SCHED_IDLE, SCHED_OTHER, SCHED_RR};
        let threads = [(-5, SCHED_OTHER), (19, SCHED_BATCH), (0, SCHED_IDLE), (0, SCHED_FIFO), (0, SCHED_RR)];
        assert_eq!(
            threads.map(|(nice, policy)| parse(nice, policy).niceness),
            [Some(0), Some(19), Some(20), None, None]
        );
    }
}
