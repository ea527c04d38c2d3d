//! What only the live blocks can tell of the instant at which a device refused an allocation.

use std::collections::BTreeMap;

use vramtrace_format::{Backing, Call, Instant, PoolUse, StackId};

use crate::pools;

/// Fewer blocks may come in the order of their sizes by chance.
const MIN_EVER_LARGER: usize = 5;

/// `blocks` is the device's live blocks.
pub fn describe<'a>(
    backing: Backing,
    pools: Option<&PoolUse>,
    blocks: impl Iterator<Item = &'a Call> + Clone,
) -> Instant {
    Instant {
        backing,
        pools: pools.map(|pools| PoolUse { gaps: None, ..pools.clone() }),
        gaps: pools::gaps(blocks.clone()),
        ever_larger: ever_larger(blocks),
    }
}

fn ever_larger<'a>(blocks: impl Iterator<Item = &'a Call>) -> Vec<StackId> {
    let mut by_stack = BTreeMap::<StackId, Vec<_>>::new();
    blocks.for_each(|block| by_stack.entry(block.stack).or_default().push((block.time, block.size)));
    by_stack.retain(|_, blocks| {
        blocks.sort();
        blocks.len() >= MIN_EVER_LARGER && blocks.is_sorted_by(|(_, earlier), (_, later)| earlier < later)
    });
    by_stack.into_keys().collect()
}
