//! What all panels share in a frame.

use std::sync::Arc;

use egui::Color32;
use vramtrace_analysis::against::Against;
use vramtrace_analysis::explore::{Allocation, Exploration, Focus, Holders, SiteId};
use vramtrace_analysis::{HeapReport, Held};
use vramtrace_format::Place;
use vramtrace_render::sentences::phrases;
use vramtrace_text::words::{counted, inert};

use crate::job::Workers;
use crate::{theme, widgets};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Selection {
    pub place: Place,
    pub focus: Focus,
    pub site: Option<SiteId>,
    /// One of that site's.
    pub block: Option<Allocation>,
}

/// Panels read `selected` and write `next`, so the order in which they are drawn does not matter.
pub struct Scene<'a> {
    pub exploration: &'a Arc<Exploration>,
    pub version: u64,
    pub memory: &'a HeapReport,
    pub held: &'a Held,
    /// For the selected moment, or an earlier one while that is being worked out.
    pub holders: Option<&'a Holders>,
    pub is_finding_holders: bool,
    /// An estimate beside this GPU's peak, if there is one.
    pub against: Option<&'a Against>,
    pub workers: &'a Workers,
    pub selected: Selection,
    pub next: &'a mut Selection,
}

impl Scene<'_> {
    pub fn clock(&self) -> vramtrace_format::Clock {
        self.memory.clock
    }

    pub fn colour(&self, site: SiteId) -> Color32 {
        theme::slot(self.exploration.sites.slot(site))
    }

    /// `None` if the recording has no uses.
    pub fn uses_in_words(&self, block: &Allocation) -> Option<String> {
        let mut uses = self.exploration.uses(self.selected.place, block)?;
        let Some(last) = uses.next() else { return Some("No use was seen".to_owned()) };
        let (count, when) =
            (counted(uses.count() as u64 + 1, "use"), widgets::moment(self.clock(), last.time));
        Some(inert(format_args!(
            "{count} seen, the last at {when} by {}",
            self.exploration.site_of_use(last).short_label()
        )))
    }

    pub fn select_site(&mut self, site: SiteId) {
        (self.next.site, self.next.block) = (Some(site), None);
    }

    pub fn select_block(&mut self, block: Allocation) {
        (self.next.site, self.next.block) =
            (Some(self.exploration.sites.of_stack(block.origin.stack)), Some(block));
    }
}

pub fn place_label(memory: &HeapReport) -> String {
    inert(phrases::heading(&memory.heap.name))
}
