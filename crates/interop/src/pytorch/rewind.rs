//! Undoes a trace, to find what was there before it.

use foldhash::{HashMap, HashSet};
use vramtrace_format::{Address, Bytes, Slab, SlabSet, StackId};

use super::{Action, DeviceTrace, Entry};

/// One of two sizes may have been rounded to a multiple of this.
const ROUNDING_BYTES: u64 = 512;

#[derive(Default)]
pub struct Rewound {
    /// The blocks from before the trace.
    pub earlier: Vec<Entry>,
    pub earlier_frees: u64,
    /// What it takes to get from the end of the trace to the final state.
    pub corrections: Vec<Entry>,
    /// `None` if the trace lacks the segments that its blocks need.
    pub reserved_at_start: Option<Bytes>,
    pub segments_at_start: SlabSet,
    pub is_expandable: bool,
}

/// Leaves in the trace only what changes a figure.
pub fn rewind(device: &mut DeviceTrace, has_final_state: bool) -> Rewound {
    let entries = &mut device.entries;
    // A trace can be told to leave out either half of its frees.
    let has_completions = entries.iter().any(|entry| entry.action == Action::Free);
    let mut rewound = Rewound::default();
    // The position of each live block's allocation, and `None` for one that has gone.
    let mut blocks = HashMap::<Address, Option<usize>>::default();
    let mut labelled_earlier = HashMap::default();
    for position in 0..entries.len() {
        let entry = entries[position];
        match entry.action {
            Action::Allocate => _ = blocks.insert(entry.address, Some(position)),
            Action::RequestFree if has_completions => {}
            Action::RequestFree | Action::Free => {
                entries[position].action = Action::Free;
                if blocks.insert(entry.address, None).is_none() {
                    let label = labelled_earlier.remove(&entry.address).unwrap_or_default();
                    // The stack that it has is the free's.
                    rewound.earlier.push(Entry {
                        action: Action::Allocate,
                        stack: StackId::UNKNOWN,
                        label,
                        ..entry
                    });
                    rewound.earlier_frees += 1;
                }
            }
            Action::Annotate => match blocks.get(&entry.address) {
                Some(Some(allocation)) => {
                    entries[*allocation].label = entry.label.or(entries[*allocation].label)
                }
                _ => _ = labelled_earlier.insert(entry.address, entry.label),
            },
            Action::Reserve | Action::Release | Action::Refuse => {}
        }
    }

    let (mut later, mut confirmed) = (Vec::new(), HashSet::default());
    for block in &device.last {
        let label = labelled_earlier.get(&block.address).copied().unwrap_or_default().or(block.label);
        match blocks.get(&block.address) {
            None => rewound.earlier.push(Entry { label, ..*block }),
            Some(Some(allocation)) if entries[*allocation].size.0.abs_diff(block.size.0) < ROUNDING_BYTES => {
                _ = confirmed.insert(*allocation)
            }
            Some(_) => later.push(*block),
        }
    }
    let mut gone: Vec<_> = blocks
        .into_values()
        .flatten()
        .filter(|allocation| has_final_state && !confirmed.contains(allocation))
        .collect();
    gone.sort_unstable();
    let free =
        |allocation: usize| Entry { action: Action::Free, stack: StackId::UNKNOWN, ..entries[allocation] };
    rewound.corrections = gone.into_iter().map(free).chain(later).collect();
    entries.retain(|entry| !matches!(entry.action, Action::RequestFree | Action::Annotate));
    rewound.is_expandable = device.segments.iter().any(|segment| segment.is_mapping);
    device.segments.iter().for_each(|segment| rewound.segments_at_start.set(*segment, true));
    for entry in
        entries.iter().rev().filter(|entry| matches!(entry.action, Action::Reserve | Action::Release))
    {
        rewound
            .segments_at_start
            .set(segment_of(entry, rewound.is_expandable), entry.action == Action::Release);
    }
    rewound.reserved_at_start =
        device.cache.and_then(|cache| reserved_at_start(entries, &rewound, cache.reserved_bytes));
    rewound
}

pub fn segment_of(entry: &Entry, is_mapping: bool) -> Slab {
    Slab { address: entry.address, size: entry.size, is_mapping, ..Slab::default() }
}

fn reserved_at_start(entries: &[Entry], rewound: &Rewound, at_end: Bytes) -> Option<Bytes> {
    let (mut change, mut least_needed) = (0i128, 0i128);
    let mut live: i128 = rewound.earlier.iter().map(|block| i128::from(block.size.0)).sum();
    for entry in entries {
        least_needed = least_needed.max(live - change);
        let size = i128::from(entry.size.0);
        match entry.action {
            Action::Allocate => live += size,
            Action::Free => live -= size,
            Action::Reserve => change += size,
            Action::Release => change -= size,
            _ => {}
        }
    }
    let start = i128::from(at_end.0) - change;
    (start >= least_needed.max(live - change)).then(|| start.try_into().ok().map(Bytes))?
}
