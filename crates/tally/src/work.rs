//! Gives the windows and stacks of a checkpoint from release 1 their readings of the work clock.

use vramtrace_format::{Nanos, Summary, Window, Work};

/// A damaged file could have thousands, and each reading looks at every window.
const MAX_HEAPS: usize = 64;

/// Release 1 stored each heap's calls by window, so the process's calls until any time follow from them.
pub fn fill_in(summary: &mut Summary) {
    if summary.work != Work::default() {
        return;
    }
    let all: Vec<Window> =
        summary.places.iter().take(MAX_HEAPS).flat_map(|place| &place.windows.list).copied().collect();
    let until = |time: Nanos| {
        let mut work = Work::default();
        for window in all.iter().filter(|window| window.start < time) {
            let share =
                ((time - window.start).0 as f64 / ((window.end - window.start).0 as f64 + 1.0)).min(1.0);
            let part = |count: u64| (count as f64 * share) as u64;
            work.allocations = work.allocations.saturating_add(part(window.allocated.count));
            work.frees = work.frees.saturating_add(part(window.freed.count));
        }
        work
    };
    for place in summary.places.iter_mut().take(MAX_HEAPS) {
        for stack in &mut place.stacks {
            let tick = |time| until(time + Nanos(1)).ticks();
            (stack.first_tick, stack.last_tick) = (tick(stack.first_allocation), tick(stack.last_allocation));
        }
        for window in &mut place.windows.list {
            (window.work_at_start, window.work_at_end) = (until(window.start), until(window.end + Nanos(1)));
        }
    }
    summary.work = until(Nanos(u64::MAX));
}
