//! The state at the time of the dump: the live blocks, and what is idle around them.

use vramtrace_format::{Address, Bytes, Cache, Slab};

use super::parse::{Parser, malformed};
use super::{Action, Entry};
use crate::ImportError;
use crate::pickle::Value;

/// An expandable segment gives back whole pages.
const SMALL_PAGE: u64 = 2 << 20;
const LARGE_PAGE: u64 = 20 << 20;

impl Parser<'_> {
    pub fn segment(&mut self, dict: Value) -> Result<(), ImportError> {
        const WHAT: &str = "a segment";
        let keys = [
            "device",
            "address",
            "total_size",
            "blocks",
            "stream",
            "is_expandable",
            "segment_type",
            "segment_pool_id",
        ];
        let [device, address, total, blocks, stream, is_expandable, kind, pool] =
            self.record(WHAT, dict, keys)?;
        let arena = self.arena;
        let (device, start, total) = (
            arena.number(device).unwrap_or(0),
            self.required(address, WHAT, "address")?,
            self.required(total, WHAT, "total_size")?,
        );
        let page = (arena.number(is_expandable) == Some(1))
            .then(|| if arena.text(kind) == b"small" { SMALL_PAGE } else { LARGE_PAGE });
        let slab = Slab {
            address: Address(start),
            size: Bytes(total),
            is_mapping: page.is_some(),
            ..Slab::default()
        };
        self.device(device)?.segments.push(slab);
        let (mut offset, mut taken, mut in_whole_pages) = (0u64, Bytes(0), Bytes(0));
        let mut cache = self.device(device)?.cache.unwrap_or_default();
        for block in arena.list(blocks).ok_or_else(|| malformed("a segment has no blocks"))? {
            let (size, live) = self.block(*block, Address(start.wrapping_add(offset)))?;
            let end = offset.saturating_add(size.0);
            match live {
                Some(live) => {
                    taken += size;
                    cache.requested_bytes += live.size;
                    cache.rounding_bytes += size - live.size;
                    let stream = self.stream(stream);
                    self.device(device)?.last.push(Entry { stream, ..live });
                }
                None => {
                    cache.largest_idle_block_bytes = cache.largest_idle_block_bytes.max(Some(size));
                    in_whole_pages += Bytes(
                        page.map_or(0, |page| (end / page).saturating_sub(offset.div_ceil(page)) * page),
                    );
                }
            }
            offset = end;
        }
        if offset > total {
            return Err(malformed("a segment's blocks are larger than it is"));
        }
        let is_in_a_graphs_pool = arena
            .list(pool)
            .unwrap_or_default()
            .iter()
            .take(2)
            .any(|id| arena.number(*id).is_some_and(|id| id > 0));
        let idle = Bytes(total) - taken;
        let releasable = match taken {
            _ if is_in_a_graphs_pool => Bytes(0),
            Bytes(0) => idle,
            _ => in_whole_pages,
        };
        self.device(device)?.cache = Some(Cache {
            fragmented_bytes: cache.fragmented_bytes + (idle - releasable),
            releasable_bytes: cache.releasable_bytes + releasable,
            reserved_bytes: cache.reserved_bytes + Bytes(total),
            segments: cache.segments + 1,
            largest_idle_block_bytes: cache.largest_idle_block_bytes.or(Some(Bytes(0))),
            ..cache
        });
        Ok(())
    }

    /// Its size, and its allocation if it is live. One whose free is pending still is.
    fn block(
        &mut self,
        dict: Value,
        place_in_segment: Address,
    ) -> Result<(Bytes, Option<Entry>), ImportError> {
        let keys = ["address", "size", "requested_size", "state", "frames", "history", "user_metadata"];
        let [address, size, mut requested, state, mut frames, history, metadata] =
            self.record("a block", dict, keys)?;
        let (arena, size) = (self.arena, Bytes(self.required(size, "a block", "size")?));
        if !arena.text(state).starts_with(b"active") {
            return Ok((size, None));
        }
        // PyTorch 2.0 keeps these apart.
        if let Some(latest) = arena.list(history).and_then(<[Value]>::first) {
            [requested, frames] = self.record("a block's history", *latest, ["real_size", "frames"])?;
        }
        let entry = Entry {
            action: Action::Allocate,
            stamp: 0,
            address: arena.number(address).map_or(place_in_segment, Address),
            size: arena.number(requested).map_or(size, Bytes).min(size),
            stream: Default::default(),
            stack: self.frames.stack(frames)?,
            label: self.labels.intern(arena.text(metadata), &[]),
        };
        Ok((size, Some(entry)))
    }
}
