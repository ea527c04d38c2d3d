//! Pairs the heaps of two reports, and compares each pair at the moments that were asked for.

use std::collections::BTreeSet;

use super::{Comparison, Side};
use crate::{HeapName, HeapReport, Moment, Report};

#[derive(Clone, Debug, PartialEq)]
pub struct Compared {
    pub heap: HeapName,
    /// In the first report, and in the second.
    pub moments: [Moment; 2],
    pub comparison: Comparison,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NotComparable {
    /// Calls may be missing from the report at this position.
    UnknownHolders {
        side: usize,
    },
    NothingRecorded,
    /// One is a log of whole GPUs, and the other has calls.
    LogAndRecording,
    /// No heap's memory is known at both moments.
    UnknownMoments,
}

impl NotComparable {
    /// Otherwise the files are not of a kind that can be compared.
    pub fn is_for_lack_of_evidence(self) -> bool {
        matches!(self, Self::UnknownHolders { .. } | Self::UnknownMoments)
    }
}

/// Fills in the moments that were not asked for.
pub fn moments_to_compare(from: Option<Moment>, to: Option<Moment>, has_two_files: bool) -> Vec<[Moment; 2]> {
    let both = |moment: Moment| [moment.clone(), moment];
    match (from, to) {
        (None, None) => vec![both(Moment::Peak), both(Moment::End)],
        (Some(from), None) if !has_two_files => vec![[from, Moment::End]],
        (Some(from), Some(to)) => vec![[from, to]],
        (Some(moment), None) | (None, Some(moment)) => vec![both(moment)],
    }
}

/// A time or mark must be one that the replay looked out for.
pub fn compare(reports: [&Report; 2], moments: &[[Moment; 2]]) -> Result<Vec<Compared>, NotComparable> {
    if let Some(side) = reports.iter().position(|report| used(report).any(|memory| memory.held.is_none())) {
        return Err(NotComparable::UnknownHolders { side });
    }
    let compared = match reports.map(Report::is_log) {
        [false, false] => of_heaps(reports, moments)?,
        [true, true] => of_logs(reports, moments),
        _ => return Err(NotComparable::LogAndRecording),
    };
    if compared.is_empty() { Err(NotComparable::UnknownMoments) } else { Ok(compared) }
}

fn used(report: &Report) -> impl Iterator<Item = &HeapReport> {
    report.own_heaps().filter(|memory| memory.has_had_blocks())
}

/// A framework's own snapshot has its tensors as the GPU's heap. Beside a recording that has them inside the
/// driver's, it goes by the name of those.
fn paired_name(reports: [&Report; 2], memory: &HeapReport) -> HeapName {
    let same = |other: &&HeapReport| {
        (other.heap.owner, other.heap.device) == (memory.heap.owner, memory.heap.device)
    };
    reports.into_iter().flat_map(Report::tensors).find(same).unwrap_or(memory).heap.name.clone()
}

fn of_heaps(reports: [&Report; 2], moments: &[[Moment; 2]]) -> Result<Vec<Compared>, NotComparable> {
    let renamed = |memory: &&HeapReport| paired_name(reports, memory) != memory.heap.name;
    let mut names: BTreeSet<_> =
        reports.into_iter().flat_map(used).map(|memory| paired_name(reports, memory)).collect();
    // That snapshot says nothing of the driver's heap.
    reports.into_iter().flat_map(used).filter(renamed).for_each(|memory| _ = names.remove(&memory.heap.name));
    if names.is_empty() {
        return Err(NotComparable::NothingRecorded);
    }
    let pairs = names.iter().flat_map(|name| moments.iter().map(move |pair| (name, pair)));
    Ok(pairs.filter_map(|(name, pair)| of_heap(reports, name, pair)).collect())
}

/// `None` if what the heap held at one of the moments is unknown. A report without it held nothing.
fn of_heap(reports: [&Report; 2], name: &HeapName, moments: &[Moment; 2]) -> Option<Compared> {
    let state = |side: usize| match used(reports[side]).find(|memory| paired_name(reports, memory) == *name) {
        Some(memory) => Some(Some((memory, memory.held.as_ref()?.at(&moments[side])?))),
        None => Some(None),
    };
    let states = [state(0)?, state(1)?];
    let [before, after] = states.each_ref().map(|found| {
        found.as_ref().map_or(Side::default(), |(memory, state)| Side {
            holders: state.sites,
            tags: state.tags,
            all_sites: &memory.allocating_sites,
        })
    });
    Some(Compared {
        heap: name.clone(),
        moments: moments.clone(),
        comparison: Comparison::new(before, after),
    })
}

fn of_logs([before, after]: [&Report; 2], moments: &[[Moment; 2]]) -> Vec<Compared> {
    let pairs = after.logs.iter().flat_map(|gpu| moments.iter().map(move |pair| (gpu, pair)));
    let compared = pairs.filter_map(|(gpu, pair @ [from, to])| {
        let comparison =
            Comparison::of_totals(before.log_like(gpu, after)?.level_at(from)?, gpu.level_at(to)?);
        Some(Compared { heap: HeapName::Gpu(gpu.device.index), moments: pair.clone(), comparison })
    });
    compared.collect()
}
