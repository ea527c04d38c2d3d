//! Cuts a place's calls into windows, and halves their number whenever there are too many.

use vramtrace_format::{Nanos, Window, Windows, Work};

pub const MAX_WINDOWS: usize = 128;
const LEAST_MAX_WINDOWS: usize = 16;

/// How many more calls surely fit in the last window, and until when. It spares most calls the full test.
#[derive(Clone, Copy, Default)]
pub struct Room {
    calls: u64,
    until: Nanos,
}

impl Room {
    /// What is left after a call that `advance` has made room for. It holds until the GPU's work changes.
    pub fn after_call(windows: &Windows, work: &Work) -> Self {
        let last = windows.list.last().filter(|last| !is_full_of_work(windows.max_gpu_calls, last, work));
        last.map_or(Self::default(), |last| Self {
            calls: windows.max_calls.saturating_sub(calls(last)).saturating_sub(1),
            until: last.start + windows.max_time,
        })
    }

    /// As `advance`, for a call that fits. False if this one may not.
    #[inline(always)]
    pub fn take(&mut self, windows: &mut Windows, time: Nanos, work: &Work) -> bool {
        let Some(last) = windows.list.last_mut().filter(|_| self.calls > 0 && time < self.until) else {
            return false;
        };
        self.calls -= 1;
        last.end = time;
        (last.work_at_end.allocations, last.work_at_end.frees) = (work.allocations, work.frees);
        true
    }
}

/// Makes the last window the one for a call at `time`, which brought the process to `work`. True if that
/// took merging the windows in pairs, so that every stored window number has to be halved.
pub fn advance(windows: &mut Windows, max_windows: usize, time: Nanos, work: &Work) -> bool {
    if let Some(last) = windows.list.last_mut() {
        let is_full = calls(last) >= windows.max_calls
            || time - last.start >= windows.max_time
            || is_full_of_work(windows.max_gpu_calls, last, work);
        // Calls at one time share a window, so that a block's time tells its window.
        if !is_full || time == last.end {
            (last.end, last.work_at_end) = (time, *work);
            return false;
        }
    }
    begin(windows, max_windows, time, work)
}

/// A limit under which the windows are merged when the next one begins.
pub fn tighter_limit(windows: &Windows) -> usize {
    (windows.list.len() / 2 + 1).next_power_of_two().max(LEAST_MAX_WINDOWS)
}

fn is_full_of_work(max_gpu_calls: u64, window: &Window, work: &Work) -> bool {
    work.gpu.calls().saturating_sub(window.work_at_start.gpu.calls()) > max_gpu_calls
}

fn calls(window: &Window) -> u64 {
    window.allocated.count.saturating_add(window.freed.count)
}

#[cold]
fn begin(windows: &mut Windows, max_windows: usize, time: Nanos, work: &Work) -> bool {
    let merges = windows.list.len() >= max_windows;
    if merges {
        windows.list = windows.list.chunks(2).filter_map(|pair| pair.iter().copied().reduce(merge)).collect();
        let count = windows.list.len() as u64;
        windows.max_calls = windows.list.iter().map(calls).fold(0, u64::saturating_add) / count;
        // Twice the mean, so that time and work rule only where calls have become rare.
        windows.max_time = Nanos((time - windows.list[0].start).0 / count * 2);
        let gpu_calls = work.gpu.calls().saturating_sub(windows.list[0].work_at_start.gpu.calls());
        windows.max_gpu_calls = (gpu_calls / count + 1) * 2;
    }
    windows.list.push(Window {
        start: time,
        end: time,
        work_at_start: *work,
        work_at_end: *work,
        ..Window::default()
    });
    merges
}

#[inline]
pub fn current(windows: &Windows) -> u8 {
    windows.list.len().saturating_sub(1) as u8
}

#[inline(always)]
pub fn at(windows: &Windows, time: Nanos) -> u8 {
    match windows.list.last() {
        Some(last) if last.start <= time => current(windows),
        _ => windows.list.partition_point(|window| window.start <= time).saturating_sub(1) as u8,
    }
}

fn merge(mut earlier: Window, later: Window) -> Window {
    (earlier.end, earlier.work_at_end) = (later.end, later.work_at_end);
    earlier.allocated += later.allocated;
    earlier.freed += later.freed;
    earlier
}
