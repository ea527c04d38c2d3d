//! This recording beside an earlier one, by site.

use egui::{Align, Label, Layout, Ui};
use vramtrace_analysis::HeapReport;
use vramtrace_analysis::diff::{Comparison, Side};
use vramtrace_text::words::{bytes, inert, signed_bytes};

use super::toolbar::{Request, Slot, choose_ui};
use crate::loader::{Loader, Status};
use crate::scene::{Scene, place_label};
use crate::theme;
use crate::widgets::{Click, Heading, Row, Table};

const HEADINGS: [Heading; 4] = [
    Heading { title: "Site", width: None },
    Heading { title: "Change", width: Some(96.0) },
    Heading { title: "Baseline", width: Some(88.0) },
    Heading { title: "This one", width: Some(88.0) },
];

pub struct State {
    is_at_end: bool,
    table: Table,
    /// With the two versions and the moment that it is of.
    cached: Option<((u64, u64, bool), Comparison)>,
}

impl Default for State {
    fn default() -> Self {
        Self { is_at_end: false, table: Table::sorted_by(1, true), cached: None }
    }
}

impl State {
    pub fn show(
        &mut self,
        ui: &mut Ui,
        scene: &mut Scene<'_>,
        loader: Option<&Loader>,
        status: &Status,
    ) -> Option<Request> {
        let Some((loader, baseline)) = loader.zip(status.document.as_ref()) else {
            if status.progress.is_some() {
                ui.weak("Reading the baseline…");
                return ui.button("Cancel").clicked().then_some(Request::StopComparing);
            }
            status.error.iter().for_each(|error| _ = ui.colored_label(theme::alarm(ui), inert(error)));
            ui.label("Choose an earlier recording as the baseline, or drop it here with Shift held.");
            return choose_ui(ui, Slot::Baseline);
        };
        let mut request = None;
        ui.horizontal(|ui| {
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                request = ui.button("Close").clicked().then_some(Request::StopComparing);
                ui.selectable_value(&mut self.is_at_end, true, "Ends");
                ui.selectable_value(&mut self.is_at_end, false, "Peaks");
                let title = inert(format_args!("Baseline: {}", loader.path.display()));
                ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                    ui.add(Label::new(title).truncate())
                });
            });
        });
        let Some(earlier) = baseline.exploration.report.heap_named(&scene.memory.heap.name) else {
            let places: Vec<_> = baseline.exploration.report.heaps().map(place_label).collect();
            ui.label(format!(
                "The baseline has nothing for {}. It has: {}.",
                place_label(scene.memory),
                places.join(", ")
            ));
            return request;
        };
        let (Some(before), Some(after)) = (self.side(earlier), self.side(scene.memory)) else {
            ui.label("Calls may be missing from the baseline, so its holders are unknown.");
            return request;
        };
        let key = (baseline.version, scene.version, self.is_at_end);
        self.cached.take_if(|(cached, _)| *cached != key);
        let (_, comparison) = self.cached.get_or_insert_with(|| (key, Comparison::new(before, after)));
        let [from, to] = [comparison.before_bytes, comparison.after_bytes].map(bytes);
        let remark = if comparison.sites.is_empty() { ". No site differs." } else { "" };
        ui.strong(format!("{from} → {to} ({}){remark}", signed_bytes(comparison.change_bytes)));
        table_ui(ui, scene, &mut self.table, comparison);
        request
    }

    fn side<'a>(&self, memory: &'a HeapReport) -> Option<Side<'a>> {
        let (at_peak, held) = (Side::at_peak(memory)?, memory.held.as_ref()?);
        Some(if self.is_at_end {
            Side { holders: &held.live_sites, tags: &held.live_tags, ..at_peak }
        } else {
            at_peak
        })
    }
}

fn table_ui(ui: &mut Ui, scene: &mut Scene<'_>, table: &mut Table, comparison: &Comparison) {
    let mut changes: Vec<_> = comparison.sites.iter().collect();
    match table.order {
        0 => changes.sort_by_key(|change| (&change.site.file, change.site.line)),
        1 => changes.sort_by_key(|change| change.change_bytes.unsigned_abs()),
        2 => changes.sort_by_key(|change| change.before.bytes),
        _ => changes.sort_by_key(|change| change.after.bytes),
    }
    if table.is_descending {
        changes.reverse();
    }
    // A line that only the baseline has may be another one here.
    let site_of = |row: usize| {
        let (site, sites) = (&changes[row].site, &scene.exploration.sites);
        sites.id(site).filter(|id| sites.get(*id).source_text == site.source_text)
    };
    let row_at = |row: usize| {
        let change = changes[row];
        let moved = change.moved_from_line.map_or(String::new(), |line| format!(" (was line {line})"));
        let cells = vec![
            change.site.brief_description() + &moved,
            signed_bytes(change.change_bytes),
            bytes(change.before.bytes),
            bytes(change.after.bytes),
        ];
        let swatch = Some(theme::slot(site_of(row).and_then(|site| scene.exploration.sites.slot(site))));
        Row {
            cells,
            swatch,
            is_selected: site_of(row).is_some() && site_of(row) == scene.selected.site,
            ..Row::default()
        }
    };
    if let Some(Click::Row(row)) = table.show(ui, &HEADINGS, changes.len(), row_at)
        && let Some(site) = site_of(row)
    {
        scene.select_site(site);
    }
}
