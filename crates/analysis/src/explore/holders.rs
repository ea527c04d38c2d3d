//! Who held the memory at the moment that is selected.

use std::collections::BTreeMap;

use vramtrace_format::{Bytes, Holding, Nanos, Place, StackId};

use super::{CallTree, Exploration, Focus, Lens, Period, SiteId};
use crate::{Finding, FindingKind, Ledger};

pub struct Holders {
    pub focus: Focus,
    pub lens: Lens,
    pub time: Nanos,
    pub total: Holding,
    pub by_site: BTreeMap<SiteId, Holding>,
    stacks: Vec<(StackId, Holding)>,
}

impl Exploration {
    /// `None` if the events of that time are not there. It looks at every block until then.
    pub fn holders(&self, place: Place, focus: Focus, lens: Lens) -> Option<Holders> {
        self.memory(place)?.held.as_ref()?;
        let (moment, born_after) = (lens.moment(focus), lens.born_after(focus));
        let (time, mut stacks) =
            self.remembered(place, moment).filter(|_| born_after.is_none()).or_else(|| {
                let (time, position) = self.locate(place, moment)?;
                let (track, mut stacks) = (self.track(place), BTreeMap::<StackId, Holding>::new());
                let live = track.live_at(position).into_iter().map(|index| &track.blocks[index as usize]);
                for block in live.filter(|block| Some(block.start) > born_after) {
                    *stacks.entry(track.origins[block.origin as usize].stack).or_default() +=
                        Holding::block(block.size);
                }
                Some((time, stacks.into_iter().collect()))
            })?;
        self.look_through(lens, place, &mut stacks);
        let (mut total, mut by_site) = (Holding::default(), BTreeMap::<SiteId, Holding>::new());
        for (stack, holding) in &stacks {
            total += *holding;
            *by_site.entry(self.sites.of_stack(*stack)).or_default() += *holding;
        }

        Some(Holders { focus, lens, time, total, by_site, stacks })
    }

    pub fn call_tree(&self, holders: &Holders, is_bottom_up: bool) -> CallTree {
        CallTree::new(&holders.stacks, &self.sites, &self.site_index(), is_bottom_up)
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

    pub(super) fn period_of(&self, place: Place, focus: Focus) -> Period {
        let peak_time = self.summary(place).peak_time;
        match focus {
            Focus::Peak => Period { from: peak_time - Nanos(1), to: peak_time },
            Focus::At(time) => Period { from: time, to: time },
            Focus::Range(from, to) => Period { from, to },
        }
    }

    /// The time of a focus, and the number of changes until then.
    pub(super) fn locate(&self, place: Place, focus: Focus) -> Option<(Nanos, usize)> {
        let (track, period) = (self.track(place), self.period_of(place, focus));
        let Period { from, to } =
            self.index.asked.filter(|_| self.index.has_peak_of == Some((place, period))).unwrap_or(period);
        let start = track.position_at(from);
        let position = track.high(start..track.position_at(to)).position;
        (self.exact().covers(Period { from, to }) && from <= self.recording.duration)
            .then(|| (if position > start { track.time_of(position - 1) } else { from }, position))
    }

    /// The states that outlive their events: the peak, shortages and marks.
    fn remembered(&self, place: Place, focus: Focus) -> Option<(Nanos, Vec<(StackId, Holding)>)> {
        let summary = self.summary(place);
        let time = match focus {
            Focus::At(time) if !self.exact().contains(time) => time,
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
