//! What all panels share in a frame.

use std::sync::Arc;

use egui::Color32;
use vramtrace_analysis::against::Against;
use vramtrace_analysis::explore::{Allocation, Exploration, Focus, Holders, Lens, SiteId};
use vramtrace_analysis::{HeapReport, Held};
use vramtrace_format::Place;
use vramtrace_render::sentences::phrases;
use vramtrace_text::words::{bytes, counted, inert};

use crate::job::Workers;
use crate::loader::Document;
use crate::{theme, widgets};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Selection {
    pub place: Place,
    pub focus: Focus,
    pub site: Option<SiteId>,
    /// One of that site's.
    pub block: Option<Allocation>,
    pub filter: Filter,
}

/// What the timeline, the flame graph and the call tree show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Filter {
    #[default]
    Everything,
    AboveSteady,
    Survivors,
    SelectedSite,
}

impl Selection {
    /// A filter does nothing while there is no range, or no site, for it.
    pub fn lens(&self) -> Lens {
        match (self.filter, self.site, self.focus) {
            (Filter::AboveSteady, ..) => Lens::AboveSteady,
            (Filter::Survivors, _, Focus::Range(..)) => Lens::Survivors,
            (Filter::SelectedSite, Some(site), _) => Lens::Site(site),
            _ => Lens::Everything,
        }
    }
}

/// Panels read `selected` and write `next`, so the order in which they are drawn does not matter.
pub struct Scene<'a> {
    pub exploration: &'a Arc<Exploration>,
    pub version: u64,
    pub document: &'a Document,
    /// The parts of a large file that are needed have not been decoded yet.
    pub is_decoding: bool,
    pub memory: &'a HeapReport,
    pub held: &'a Held,
    /// For the selected moment, or an earlier one while that is being worked out.
    pub holders: Option<&'a Arc<Holders>>,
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
        theme::site(self.exploration.sites.slot(site), self.selected.site == Some(site))
    }

    /// For a block without a known free.
    pub fn no_free_in_words(block: &Allocation) -> &'static str {
        if block.is_freed_later { "freed later" } else { "not freed" }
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

    pub fn block_tooltip(&self, ui: &mut egui::Ui, block: &Allocation) {
        ui.strong(inert(
            self.exploration.sites.get(self.exploration.sites.of_stack(block.origin.stack)).description(),
        ));
        let life = block.free.map_or(Self::no_free_in_words(block).to_owned(), |(end, _)| {
            format!("lived {}", widgets::duration(self.clock(), end - block.start))
        });
        ui.label(format!(
            "{}, allocated at {}, {life}",
            bytes(block.size),
            widgets::moment(self.clock(), block.start)
        ));
        self.uses_in_words(block).into_iter().for_each(|uses| _ = ui.label(uses));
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
