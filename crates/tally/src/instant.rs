//! What only the live blocks can tell of the instant at which a device refused an allocation.

use std::collections::BTreeMap;

use vramtrace_format::{Backing, Bytes, Call, Instant, Nanos, PoolUse, StackId};

use crate::pools;

/// Fewer blocks may come in the order of their sizes by chance.
const MIN_EVER_LARGER: usize = 5;

/// `blocks` is the device's live blocks.
pub fn describe(
    backing: Backing,
    pools: Option<&PoolUse>,
    blocks: impl Iterator<Item = Call> + Clone,
) -> Instant {
    Instant {
        backing,
        pools: pools.map(|pools| PoolUse { gaps: None, ..pools.clone() }),
        gaps: pools::gaps(blocks.clone()),
        ever_larger: ever_larger(blocks),
    }
}

fn ever_larger(blocks: impl Iterator<Item = Call>) -> Vec<StackId> {
    // A stack is ruled out as soon as some of its blocks are out of order, so few blocks are ever held here.
    let mut by_stack = BTreeMap::<StackId, Option<Vec<_>>>::new();
    for block in blocks {
        by_stack.entry(block.stack).or_insert(Some(Vec::new())).take_if(|blocks| {
            blocks.push((block.time, block.size));
            blocks.len().is_power_of_two() && !sort_and_see_rising(blocks)
        });
    }
    by_stack.retain(|_, blocks| {
        blocks.as_mut().is_some_and(|blocks| blocks.len() >= MIN_EVER_LARGER && sort_and_see_rising(blocks))
    });
    by_stack.into_keys().collect()
}

fn sort_and_see_rising(blocks: &mut [(Nanos, Bytes)]) -> bool {
    blocks.sort_unstable();
    blocks.is_sorted_by(|(_, earlier), (_, later)| earlier < later)
}
