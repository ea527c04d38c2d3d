//! What a running program holds now, over all its heaps.

use std::cmp::Reverse;

use vramtrace_format::Bytes;

use crate::{Flaw, HeapName, HeapReport, Report, SiteShare, Verdict};

pub struct Live<'a> {
    /// The growing ones first, then the largest. A slab is listed as the tensors in it.
    pub lines: Vec<LiveLine<'a>>,
    /// On all GPUs.
    pub allocated: Bytes,
    /// `None` unless a framework's tensors are seen.
    pub in_tensors: Option<Bytes>,
    /// By more than that the program has not ended.
    pub is_incomplete: bool,
    pub is_joined: bool,
}

pub struct LiveLine<'a> {
    pub heap: &'a HeapName,
    pub share: &'a SiteShare,
    pub verdict: Option<Verdict>,
    /// Only for a leak.
    pub bytes_per_second: Option<f64>,
}

impl<'a> Live<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut lines: Vec<_> = report.own_heaps().flat_map(lines_of).collect();
        lines.sort_by_key(|line| (line.verdict != Some(Verdict::Growing), Reverse(line.share.holding.bytes)));
        let live_bytes = |memory: &HeapReport| memory.held.as_ref().map_or(Bytes(0), |held| held.live.bytes);
        Self {
            lines,
            allocated: report.devices.iter().map(live_bytes).sum(),
            in_tensors: report.tensors().next().map(|_| report.tensors().map(live_bytes).sum()),
            is_incomplete: report.flaws.iter().any(|flaw| !matches!(flaw, Flaw::CutShort | Flaw::Joined)),
            is_joined: report.flaws.contains(&Flaw::Joined),
        }
    }
}

fn lines_of(memory: &HeapReport) -> impl Iterator<Item = LiveLine<'_>> {
    memory.held.iter().flat_map(move |held| {
        let shares =
            held.live_sites.iter().filter(|share| !held.open_slabs.sites.contains(&share.site.key()));
        shares.map(move |share| {
            let leak = held.verdicts.growing().find(|leak| leak.site.key() == share.site.key());
            LiveLine {
                heap: &memory.heap.name,
                share,
                verdict: held.verdicts.of(&share.site),
                bytes_per_second: leak.and_then(|leak| leak.bytes_per_second),
            }
        })
    })
}
