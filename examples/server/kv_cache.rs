//! A paged KV cache: one slab, handed out in pages.

use anyhow::{Result, bail};
use cudarc::driver::CudaSlice;
use vramtrace::{Allocator, SubAllocator};

const PAGES: u64 = 4096;
const PAGE_BYTES: u64 = 512 << 10;
const TOKENS_PER_PAGE: usize = 32;

pub struct Page(u64);

pub struct KvCache {
    tracker: SubAllocator,
    _slab: CudaSlice<u8>,
    free: Vec<Page>,
}

impl KvCache {
    pub fn new(gpu: &Allocator) -> Result<Self> {
        let tracker = SubAllocator::new("kv-cache");
        let slab = tracker.slab(|| gpu.zeros("kv-slab", (PAGES * PAGE_BYTES) as usize))?;
        Ok(Self { tracker, _slab: slab, free: (0..PAGES).map(Page).collect() })
    }

    pub fn take(&mut self, tokens: usize) -> Result<Vec<Page>> {
        let needed = tokens.div_ceil(TOKENS_PER_PAGE);
        let Some(rest) = self.free.len().checked_sub(needed) else {
            self.tracker.refused(needed as u64 * PAGE_BYTES);
            bail!("the KV cache is full");
        };
        let pages = self.free.split_off(rest);
        for Page(number) in &pages {
            self.tracker.allocated(*number, PAGE_BYTES); // site: pages
        }
        Ok(pages)
    }

    pub fn release(&mut self, pages: impl IntoIterator<Item = Page>) {
        for page in pages {
            self.tracker.freed(page.0);
            self.free.push(page);
        }
    }
}
