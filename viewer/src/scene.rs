//! What all panels share in a frame.

use std::sync::Arc;

use egui::Color32;
use vramtrace_analysis::against::Against;
use vramtrace_analysis::explore::{Allocation, Exploration, Focus, Holders, SiteId};
use vramtrace_analysis::{Held, MemoryReport};
use vramtrace_format::Place;

use crate::job::Workers;
use crate::theme;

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
    pub memory: &'a MemoryReport,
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

    pub fn select_site(&mut self, site: SiteId) {
        (self.next.site, self.next.block) = (Some(site), None);
    }

    pub fn select_block(&mut self, block: Allocation) {
        (self.next.site, self.next.block) =
            (Some(self.exploration.sites.of_stack(block.origin.stack)), Some(block));
    }
}

pub fn place_label(memory: &MemoryReport) -> String {
    match memory.place {
        Place::Device(index) => format!("GPU {}", index.0),
        Place::SubAllocator(_) => format!(
            "Sub-allocator {}",
            vramtrace_text::words::inert(memory.name.as_deref().unwrap_or_default())
        ),
        Place::PinnedHost => "Pinned host memory".to_owned(),
        Place::Imported => "Imported memory".to_owned(),
        Place::Objects(_) | Place::Unknown => "Device unknown".to_owned(),
    }
}
