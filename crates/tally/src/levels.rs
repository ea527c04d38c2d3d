//! The floor and the last level, in each window, of what a stack or a tag holds.

use vramtrace_format::{Holding, Level};

/// Applies `change` to `live`, in `window`. `allocated` is the total so far.
pub fn change(
    levels: &mut Vec<Level>,
    live: &mut Holding,
    allocated: Holding,
    window: u8,
    change: impl FnOnce(&mut Holding),
) {
    enter(levels, *live, window);
    change(live);
    if let Some(level) = levels.last_mut() {
        (level.low, level.last) = (lower(level.low, *live), *live);
        level.allocations = allocated.count;
    }
}

/// Makes the last level that of `window`.
#[inline]
pub fn enter(levels: &mut Vec<Level>, live: Holding, window: u8) {
    if levels.last().is_none_or(|level| level.window != window) {
        // Most stacks only churn. A window that ended as it began, and no lower, says nothing.
        let before = levels.iter().nth_back(1).map_or(Holding::default(), |level| level.last);
        levels.pop_if(|level| level.low == before && level.last == before);
        levels.push(Level { window, low: live, last: live, allocations: 0 });
    }
}

pub fn halve_windows(levels: &mut Vec<Level>) {
    levels.iter_mut().for_each(|level| level.window /= 2);
    levels.dedup_by(|later, earlier| {
        let merges = later.window == earlier.window;
        if merges {
            (earlier.low, earlier.last) = (lower(earlier.low, later.low), later.last);
            earlier.allocations = later.allocations;
        }
        merges
    });
    levels.shrink_to(2 * levels.len());
}

#[inline]
pub fn lower(first: Holding, second: Holding) -> Holding {
    if second.bytes < first.bytes { second } else { first }
}
