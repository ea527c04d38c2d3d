//! Who held the memory at the moment that is selected.

use std::collections::BTreeMap;

use vramtrace_format::{Bytes, Holding, Nanos, Place, StackId};

use super::{CallTree, Exploration, SiteId};
use crate::{Finding, FindingKind, Ledger};

/// A moment, or a way to find one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Focus {
    #[default]
    Peak,
    At(Nanos),
    /// The fullest moment between two times.
    Range(Nanos, Nanos),
}

pub struct Holders {
    pub focus: Focus,
    pub time: Nanos,
    pub total: Holding,
    pub by_site: BTreeMap<SiteId, Holding>,
    /// From `main` to the driver.
    pub top_down: CallTree,
    /// From each site to its callers.
    pub bottom_up: CallTree,
}

impl Exploration {
    /// `None` if the events of that time are not there. It looks at every block until then.
    pub fn holders(&self, place: Place, focus: Focus) -> Option<Holders> {
        self.memory(place)?.held.as_ref()?;
        let (time, stacks) = self.remembered(place, focus).or_else(|| {
            let (time, position) = self.locate(place, focus)?;
            let (track, mut stacks) = (self.track(place), BTreeMap::<StackId, Holding>::new());
            for block in track.live_at(position).into_iter().map(|index| &track.blocks[index as usize]) {
                *stacks.entry(track.origins[block.origin as usize].stack).or_default() +=
                    Holding::block(block.size);
            }
            Some((time, stacks.into_iter().collect()))
        })?;
        let (mut total, mut by_site) = (Holding::default(), BTreeMap::<SiteId, Holding>::new());
        for (stack, holding) in &stacks {
            total += *holding;
            *by_site.entry(self.sites.of_stack(*stack)).or_default() += *holding;
        }
        let (top_down, bottom_up) = CallTree::both(&stacks, &self.sites, &self.site_index());
        Some(Holders { focus, time, total, by_site, top_down, bottom_up })
    }

    /// The ledger of the reading nearest to the focus, and the time of the focus.
    pub fn ledger(&self, place: Place, focus: Focus) -> Option<(Ledger, Nanos)> {
        let held = self.memory(place)?.held.as_ref()?;
        let time = match focus {
            Focus::Peak => self.summary(place).peak_time,
            Focus::At(time) => time,
            Focus::Range(from, to) => {
                self.locate(place, focus).map_or(Nanos(from.0.midpoint(to.0)), |(time, _)| time)
            }
        };
        let distance = |ledger: &Ledger| (ledger.seconds - time.as_seconds()).abs();
        // The fullest reading is kept even when those around it have been thinned out.
        let candidates = self.ledgers(place, time, time).into_iter().chain(held.peak_ledger.clone());
        Some((candidates.min_by(|a, b| distance(a).total_cmp(&distance(b)))?, time))
    }

    /// The moment that shows best what a finding is about.
    pub fn focus_of(&self, finding: &Finding) -> Focus {
        let Some(place) = finding.place() else { return Focus::Peak };
        let (summary, site) = (self.summary(place), finding.site().and_then(|site| self.sites.id(site)));
        let time = match finding.kind() {
            FindingKind::OutOfMemory => {
                summary.out_of_memory.unrecovered.as_ref().map(|shortage| shortage.call.time)
            }
            FindingKind::RecoveredOutOfMemory => {
                summary.out_of_memory.first.as_ref().map(|shortage| shortage.call.time)
            }
            FindingKind::FailedFrees => summary.failed_frees.iter().map(|failures| failures.first.time).min(),
            FindingKind::Leak | FindingKind::Inconclusive if site.is_some() => {
                site.and_then(|site| self.last_allocation(place, site))
            }
            FindingKind::Peak | FindingKind::Savings | FindingKind::ClosedSlabs => None,
            _ => summary.readings.last_with_context.map(|reading| reading.time),
        };
        time.map_or(Focus::Peak, Focus::At)
    }

    /// For a site that grows, that is when it held most.
    pub fn last_allocation(&self, place: Place, site: SiteId) -> Option<Nanos> {
        self.stacks_of(place, site).map(|stack| stack.last_allocation).max()
    }

    /// The time of a focus, and the number of changes until then.
    pub(super) fn locate(&self, place: Place, focus: Focus) -> Option<(Nanos, usize)> {
        let (track, peak_time) = (self.track(place), self.summary(place).peak_time);
        let (from, to) = match focus {
            Focus::Peak => (peak_time - Nanos(1), peak_time),
            Focus::At(time) => (time, time),
            Focus::Range(from, to) => (from, to),
        };
        let start = track.position_at(from);
        let position = track.high(start..track.position_at(to)).position;
        (self.exact_from()..=self.recording.duration)
            .contains(&from)
            .then(|| (if position > start { track.time_of(position - 1) } else { from }, position))
    }

    /// The states that outlive their events: the peak, shortages and marks.
    fn remembered(&self, place: Place, focus: Focus) -> Option<(Nanos, Vec<(StackId, Holding)>)> {
        let summary = self.summary(place);
        let time = match focus {
            Focus::At(time) if time < self.exact_from() => time,
            Focus::At(_) => return None,
            Focus::Range(from, to) if summary.peak_time <= from || to < summary.peak_time => return None,
            Focus::Range(..) | Focus::Peak => summary.peak_time,
        };
        if time == summary.peak_time {
            let shares = summary.stacks.iter().map(|stack| (stack.stack, stack.at_peak));
            return Some((time, shares.filter(|(_, holding)| holding.bytes > Bytes(0)).collect()));
        }
        let shortages = summary.out_of_memory.first.iter().chain(&summary.out_of_memory.unrecovered);
        let at_shortages = shortages.map(|shortage| (shortage.call.time, &shortage.holders));
        let states =
            self.recording.summary.marks.iter().flat_map(|marks| marks.latest.iter().chain([&marks.first]));
        let at_marks = states.filter_map(|state| {
            Some((state.time, &state.places.iter().find(|holders| holders.place == place)?.stacks))
        });
        at_shortages.chain(at_marks).find(|(then, _)| *then == time).map(|(_, stacks)| (time, stacks.clone()))
    }
}
