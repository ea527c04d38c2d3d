//! Lets imports be judged by their number, where the driver did not tell their sizes.

use vramtrace_format::{Bytes, Holding, PlaceSummary};

/// The heap as it would be if each block had size one, like a driver object.
pub fn by_count(place: &PlaceSummary) -> PlaceSummary {
    let weigh = |holding: &mut Holding| holding.bytes = Bytes(holding.count);
    let mut place = place.clone();
    [&mut place.allocated, &mut place.freed, &mut place.live, &mut place.peak].into_iter().for_each(weigh);
    let windows = place.windows.list.iter_mut();
    windows.flat_map(|window| [&mut window.allocated, &mut window.freed]).for_each(weigh);
    for stack in &mut place.stacks {
        [&mut stack.allocated, &mut stack.live, &mut stack.at_peak].into_iter().for_each(weigh);
        stack.levels.iter_mut().flat_map(|level| [&mut level.low, &mut level.last]).for_each(weigh);
        stack.lifetimes.iter_mut().map(|life| &mut life.blocks).for_each(weigh);
        stack.most = stack.levels.iter().map(|level| level.last.bytes).fold(Bytes(1), Bytes::max);
    }
    // The tally looks for a peak in bytes.
    let most = place.stacks.iter().map(|stack| stack.most).max().unwrap_or_default();
    if most.max(place.live.bytes) > place.peak.bytes {
        let is_at_end = place.live.bytes >= most;
        for stack in &mut place.stacks {
            stack.at_peak =
                if is_at_end { stack.live } else { Holding { bytes: stack.most, count: stack.most.0 } };
        }
        place.peak = if is_at_end { place.live } else { Holding { bytes: most, count: most.0 } };
    }
    place
}
