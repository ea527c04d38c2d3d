//! Sorts a device's live bytes by what stands behind them, and counts the pages that they take.

use vramtrace_format::{Api, Backing, Bytes, Call, DeviceSample, Framework};

use crate::edge_pages::EdgePages;

/// The driver takes memory from the card in pages of this size, and small blocks share them.
const PAGE: u64 = 2 << 20;

#[derive(Default)]
pub struct BackingTally {
    pub totals: Backing,
    /// The pages between a block's first and last are that block's alone.
    edge_pages: EdgePages,
}

impl BackingTally {
    #[inline(always)]
    pub fn add(&mut self, block: &Call) {
        *self.total_of(block.api) += block.size;
        let pages = self.pages(block, true);
        self.totals.direct_pages += pages;
    }

    #[inline(always)]
    pub fn remove(&mut self, block: &Call) {
        *self.total_of(block.api) -= block.size;
        let pages = self.pages(block, false);
        self.totals.direct_pages -= pages;
    }

    #[inline(always)]
    fn total_of(&mut self, api: Api) -> &mut Bytes {
        match api {
            _ if is_from_a_pool(api) => &mut self.totals.pools,
            Api::GraphLaunch => &mut self.totals.graphs,
            _ if api.is_managed() => &mut self.totals.managed,
            _ => &mut self.totals.direct,
        }
    }

    /// The bytes of card memory that come or go with a block.
    #[inline(always)]
    fn pages(&mut self, block: &Call, comes: bool) -> Bytes {
        match block.api {
            Api::MemAlloc | Api::MemAllocPitch => {
                let (first, last) =
                    (block.address.0 / PAGE, block.address.0.saturating_add(block.size.0.max(1) - 1) / PAGE);
                let own_edges = u64::from(self.edge_pages.count(first, comes))
                    + u64::from(last != first && self.edge_pages.count(last, comes));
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
#[inline]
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
