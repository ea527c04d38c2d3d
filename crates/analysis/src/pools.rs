//! Why a device's pools hold memory that they cannot use: the lines behind gaps, and behind frees on other streams.

use std::collections::BTreeMap;

use vramtrace_format::{Bytes, Gaps, Holding, PoolUse, Stream};

use crate::Site;
use crate::site_index::SiteIndex;

/// The line whose live blocks keep most of a pool's gaps from being given back.
#[derive(Clone, Debug, PartialEq)]
pub struct Pinner {
    pub site: Site,
    pub idle: Bytes,
}

/// The line that freed most on another stream than the blocks' own.
#[derive(Clone, Debug, PartialEq)]
pub struct OtherStream {
    pub site: Site,
    pub blocks: Holding,
    /// These three are of one such block.
    pub allocated_at: Site,
    pub allocated_on: Stream,
    pub freed_on: Stream,
}

pub fn pinner(gaps: &Gaps, sites: &SiteIndex<'_>) -> Option<Pinner> {
    let by_site = sites.shares(gaps.pins.iter().map(|pin| (pin.stack, Holding::block(pin.idle))));
    by_site
        .into_iter()
        .next()
        .map(|share| Pinner { site: share.site, idle: share.holding.bytes.min(gaps.bytes) })
}

/// `None` unless such frees are enough to account for half of `idle`.
pub fn other_stream(pools: &PoolUse, idle: Bytes, sites: &SiteIndex<'_>) -> Option<OtherStream> {
    let mut by_site = BTreeMap::new();
    for frees in &pools.crossed_frees {
        let site = sites.of(frees.stack).0;
        let found = by_site.entry(site.key()).or_insert_with(|| OtherStream {
            site,
            blocks: Holding::default(),
            allocated_at: sites.of(frees.allocated_by).0,
            allocated_on: frees.allocated_on,
            freed_on: frees.freed_on,
        });
        found.blocks += frees.blocks;
    }
    let total: Bytes = by_site.values().map(|found| found.blocks.bytes).sum();
    by_site.into_values().max_by_key(|found| found.blocks.bytes).filter(|_| total.0 >= idle.0 / 2)
}
