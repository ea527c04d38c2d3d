//! Cuts a place's calls into windows, and halves their number whenever there are too many.

use vramtrace_format::{Nanos, Window, Windows, Work};

const MAX_WINDOWS: usize = 128;

/// Makes the last window the one for a call at `time`, which brought the process to `work`. True if that took merging the windows in
/// pairs, so that every stored window number has to be halved.
#[inline]
pub fn advance(windows: &mut Windows, time: Nanos, work: &Work) -> bool {
    if let Some(last) = windows.list.last_mut() {
        let is_full = calls(last) >= windows.max_calls
            || time - last.start >= windows.max_time
            || work.gpu.calls().saturating_sub(last.work_at_start.gpu.calls()) > windows.max_gpu_calls;
        // Calls at one time share a window, so that a block's time tells its window.
        if !is_full || time == last.end {
            (last.end, last.work_at_end) = (time, *work);
            return false;
        }
    }
    begin(windows, time, work)
}

fn calls(window: &Window) -> u64 {
    window.allocated.count.saturating_add(window.freed.count)
}

#[cold]
fn begin(windows: &mut Windows, time: Nanos, work: &Work) -> bool {
    let merges = windows.list.len() >= MAX_WINDOWS;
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

pub fn current(windows: &Windows) -> u8 {
    windows.list.len().saturating_sub(1) as u8
}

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
