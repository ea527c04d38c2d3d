//! Ways to leave out the memory that is beside the point, such as the weights.

use foldhash::HashMap;
use vramtrace_format::{Holding, Nanos, Place, StackId, StackSummary};

use super::{Exploration, Focus, SiteId};
use crate::Verdict;
use crate::diagnose::above_its_floor;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Lens {
    #[default]
    Everything,
    /// Without what was loaded once, or never goes. A leak is all there.
    AboveSteady,
    /// What was allocated in the selected range, and is still live at its end.
    Survivors,
    Site(SiteId),
}

impl Lens {
    /// The moment whose blocks it shows.
    pub fn moment(self, focus: Focus) -> Focus {
        match (self, focus) {
            (Self::Survivors, Focus::Range(_, to)) => Focus::At(to),
            _ => focus,
        }
    }

    pub(super) fn born_after(self, focus: Focus) -> Option<Nanos> {
        if let (Self::Survivors, Focus::Range(from, _)) = (self, focus) { Some(from) } else { None }
    }
}

impl Exploration {
    pub(super) fn look_through(&self, lens: Lens, place: Place, stacks: &mut Vec<(StackId, Holding)>) {
        match lens {
            Lens::Site(site) => stacks.retain(|(stack, _)| self.sites.of_stack(*stack) == site),
            Lens::AboveSteady => {
                let steady = self.steady(place);
                stacks.retain_mut(|(stack, held)| {
                    *held -= steady.get(stack).copied().unwrap_or_default();
                    held.count = held.count.max(1);
                    held.bytes.0 > 0
                });
            }
            Lens::Everything | Lens::Survivors => {}
        }
    }

    /// The least that each stack held in the later half of the work, unless its site may leak.
    pub(super) fn steady(&self, place: Place) -> HashMap<StackId, Holding> {
        let (summary, held) =
            (self.summary(place), self.memory(place).and_then(|memory| memory.held.as_ref()));
        let verdicts = held.into_iter().flat_map(|held| {
            let leaks = held.verdicts.leaks.iter().map(|leak| (&leak.site, leak.verdict));
            leaks.chain(held.verdicts.settled.iter().map(|settled| (&settled.site, settled.verdict)))
        });
        let verdicts: HashMap<_, _> =
            verdicts.filter_map(|(site, verdict)| Some((self.sites.id(site)?, verdict))).collect();
        let working = summary.windows.list.iter().rposition(|window| window.allocated.count > 0).unwrap_or(0);
        let steady = |stack: &StackSummary| match verdicts.get(&self.sites.of_stack(stack.stack)) {
            Some(Verdict::Growing | Verdict::Inconclusive) => None,
            // The temporaries of a single pass are one-off too.
            Some(Verdict::OneOff) => {
                let mut lasting = stack.at_peak;
                lasting -= above_its_floor(stack, summary);
                Some(if lasting.bytes > stack.live.bytes { lasting } else { stack.live })
            }
            _ => crate::leaks::lows(working, [&*stack.levels].into_iter())
                .drain(working / 2..)
                .min_by_key(|low| low.bytes),
        };
        summary.stacks.iter().filter_map(|stack| Some((stack.stack, steady(stack)?))).collect()
    }
}
