//! Sorts a device's live bytes by what stands behind them, and counts the pages that they take.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use vramtrace_format::{Api, Backing, Bytes, Call, DeviceSample, Framework};

/// The driver takes memory from the card in pages of this size, and small blocks share them.
const PAGE: u64 = 2 << 20;

#[derive(Default)]
pub struct BackingTally {
    pub totals: Backing,
    /// How many blocks begin or end in each page. The pages between are one block's alone.
    edge_pages: HashMap<u64, u32>,
}

impl BackingTally {
    pub fn add(&mut self, block: &Call) {
        *self.total_of(block.api) += block.size;
        let pages = self.pages(block, |users| {
            let users = users.or_default();
            *users += 1;
            *users == 1
        });
        self.totals.direct_pages += pages;
    }

    pub fn remove(&mut self, block: &Call) {
        *self.total_of(block.api) -= block.size;
        let pages = self.pages(block, |users| match users {
            Entry::Occupied(users) if *users.get() == 1 => users.remove() == 1,
            users => {
                users.and_modify(|users| *users -= 1);
                false
            }
        });
        self.totals.direct_pages -= pages;
    }

    fn total_of(&mut self, api: Api) -> &mut Bytes {
        match api {
            _ if is_from_a_pool(api) => &mut self.totals.pools,
            Api::GraphLaunch => &mut self.totals.graphs,
            _ if api.is_managed() => &mut self.totals.managed,
            _ => &mut self.totals.direct,
        }
    }

    /// The bytes of card memory that come or go with a block. `is_alone` updates an edge page.
    fn pages(&mut self, block: &Call, is_alone: impl Fn(Entry<'_, u64, u32>) -> bool) -> Bytes {
        match block.api {
            Api::MemAlloc | Api::MemAllocPitch => {
                let (first, last) =
                    (block.address.0 / PAGE, block.address.0.saturating_add(block.size.0.max(1) - 1) / PAGE);
                let edges = [first, last].into_iter().take(if first == last { 1 } else { 2 });
                let own_edges = edges.filter(|page| is_alone(self.edge_pages.entry(*page))).count() as u64;
                Bytes((own_edges + (last - first).saturating_sub(1)).saturating_mul(PAGE))
            }
            // An array has no address to tell which page it shares.
            Api::ArrayCreate if block.size.0 > PAGE / 2 => {
                Bytes(block.size.0.div_ceil(PAGE).saturating_mul(PAGE))
            }
            Api::GraphLaunch | Api::SubAllocate => Bytes(0),
            api if is_from_a_pool(api) || api.is_managed() => Bytes(0),
            _ => block.size,
        }
    }
}

/// What the process is known to have taken from the card, for its allocations and in its pools.
pub fn reserved(backing: &Backing, sample: &DeviceSample) -> Bytes {
    let at_least = |reserved: Option<Bytes>, live: Bytes| reserved.unwrap_or_default().max(live);
    backing.direct_pages
        + at_least(sample.pools_reserved, backing.pools)
        + at_least(sample.graphs_reserved, backing.graphs)
}

/// A framework's cache counts as a pool of its heap.
#[inline]
fn is_from_a_pool(api: Api) -> bool {
    matches!(api, Api::MemAllocAsync | Api::MemAllocFromPoolAsync | Api::TorchAllocator)
        || Framework::of(api).is_some()
}
