//! What is live at the end, as PyTorch's snapshot has it: segments, each divided into blocks.

use foldhash::HashMap;
use vramtrace_format::{Address, Bytes, Call, Slab, Stream};

/// PyTorch keeps blocks up to this size apart, in slabs of twice the size.
const MAX_SMALL_BLOCK: Bytes = Bytes(1 << 20);
const SMALL_SLAB: Bytes = Bytes(2 << 20);

pub struct Segment {
    pub whole: Call,
    /// In the order of their addresses.
    pub blocks: Vec<Call>,
    pub is_small: bool,
    pub is_expandable: bool,
}

impl Segment {
    pub fn around(block: Call) -> Self {
        Self {
            whole: block,
            blocks: vec![block],
            is_small: block.size <= MAX_SMALL_BLOCK,
            is_expandable: false,
        }
    }

    /// `slabs` is in the order of their addresses, and `streams` has those that are known.
    pub fn of_slabs<'a>(
        slabs: &'a [Slab],
        streams: &'a HashMap<Address, Stream>,
        mut tensors: Vec<Call>,
    ) -> impl Iterator<Item = Self> + 'a {
        tensors.sort_by_key(Call::device_address);
        let mut tensors = tensors.into_iter().peekable();
        Slab::segments(slabs).into_iter().map(move |joined| {
            let blocks: Vec<_> =
                std::iter::from_fn(|| tensors.next_if(|tensor| tensor.device_address() < joined.end()))
                    .collect();
            let stream = streams
                .get(&joined.address)
                .copied()
                .or(blocks.first().map(|tensor| tensor.stream))
                .unwrap_or_default();
            let first_slab = &slabs[slabs.partition_point(|slab| slab.address < joined.address)];
            Self {
                whole: Call {
                    address: joined.address,
                    size: joined.size,
                    stack: joined.stack,
                    stream,
                    ..Call::default()
                },
                blocks,
                is_small: first_slab.size <= SMALL_SLAB,
                is_expandable: joined.is_mapping,
            }
        })
    }

    /// Its blocks and the gaps between them, each with whether it is a block.
    pub fn with_gaps(&self) -> Vec<(Call, bool)> {
        let gap = |from: Address, to: Address| {
            (from < to)
                .then(|| (Call { address: from, size: Bytes(to.0 - from.0), ..Call::default() }, false))
        };
        let (mut parts, mut rest) = (Vec::new(), self.whole.extent());
        for block in &self.blocks {
            parts.extend(gap(rest.start, block.extent().start).into_iter().chain([(*block, true)]));
            rest.start = block.extent().end;
        }
        parts.extend(gap(rest.start, rest.end));
        parts
    }
}
