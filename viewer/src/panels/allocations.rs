//! Every allocation, to sort and search.

use egui::{Align, Layout, TextEdit, Ui, WidgetInfo};
use vramtrace_analysis::explore::{Column, Focus, Query, Rows};
use vramtrace_text::words::{bytes, counted};

use crate::job::Job;
use crate::scene::Scene;
use crate::widgets::{self, Click, Heading, Row, Table};

const ORDERS: [Column; 6] =
    [Column::Site, Column::Size, Column::Start, Column::Lifetime, Column::Thread, Column::Address];
const HEADINGS: [Heading; 6] = [
    Heading { title: "Site", width: None },
    Heading { title: "Size", width: Some(82.0) },
    Heading { title: "Allocated", width: Some(100.0) },
    Heading { title: "Lifetime", width: Some(84.0) },
    Heading { title: "Thread", width: Some(150.0) },
    Heading { title: "Address", width: Some(120.0) },
];

pub struct State {
    search: String,
    only_site: bool,
    only_focus: bool,
    table: Table,
    rows: Job<(u64, Query), Option<Rows>>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            search: String::new(),
            only_site: false,
            only_focus: false,
            table: Table::sorted_by(2, false),
            rows: Job::default(),
        }
    }
}

impl State {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene<'_>) {
        self.filters_ui(ui, scene);
        let query = Query {
            search: self.search.clone(),
            site: scene.selected.site.filter(|_| self.only_site),
            focus: self.only_focus.then_some(scene.selected.focus),
            order: ORDERS[self.table.order],
        };
        let (document, place) = (scene.document, scene.selected.place);
        let (exploration, version) = match query.focus {
            Some(Focus::Peak | Focus::At(_)) => (document.at_focus.clone(), document.focus_version),
            _ => (document.exploration.clone(), document.view_version),
        };
        let found = self.rows.get(scene.workers, (version, query.clone()), {
            let query = query.clone();
            move || Rows::new(exploration, place, &query)
        });
        // Rows of an earlier version of the file are still right. Those of another query are not.
        let Some(found) = found.filter(|_| self.rows.key().is_some_and(|(_, answered)| *answered == query))
        else {
            ui.weak("Searching and sorting…");
            self.table.show(ui, &HEADINGS, 0, |_| Row::default());
            return;
        };
        let Some(rows) = &*found else {
            ui.weak(match scene.exploration.is_large() {
                true => "This file has too many allocations to list them all. Zoom in, or tick \"Live at the moment\".",
                false => "The events of that time are not here.",
            });
            return;
        };
        let (exact, moment) = (rows.exploration.exact(), |time| widgets::moment(scene.clock(), time));
        let since = match exact.from.0 {
            _ if query.focus.is_some() => String::new(),
            _ if exact.to < rows.exploration.recording.duration => {
                format!(", among those live from {} to {}", moment(exact.from), moment(exact.to))
            }
            0 => String::new(),
            _ => format!(", among those live at {} or made since", moment(exact.from)),
        };
        ui.weak(format!("{}, {} in all{since}", counted(rows.count as u64, "allocation"), bytes(rows.bytes)));

        let is_descending = self.table.is_descending;
        let block_at = |row: usize| rows.get(if is_descending { rows.count - 1 - row } else { row });
        let row_at = |row: usize| {
            let block = block_at(row);
            let site = rows.exploration.sites.of_stack(block.origin.stack);
            let cells = vec![
                rows.exploration.sites.get(site).brief_description(),
                bytes(block.size),
                widgets::moment(scene.clock(), block.start),
                block.free.map_or(Scene::no_free_in_words(&block).to_owned(), |(end, _)| {
                    widgets::duration(scene.clock(), end - block.start)
                }),
                rows.exploration.thread_label(block.origin.thread),
                address(block.address.0),
            ];
            let is_selected = scene
                .selected
                .block
                .is_some_and(|selected| (selected.start, selected.address) == (block.start, block.address));
            Row { cells, swatch: Some(scene.colour(site)), is_selected, ..Row::default() }
        };
        if let Some(Click::Row(row)) = self.table.show(ui, &HEADINGS, rows.count, row_at) {
            scene.select_block(block_at(row));
        }
    }

    fn filters_ui(&mut self, ui: &mut Ui, scene: &Scene<'_>) {
        ui.horizontal(|ui| {
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                let which = if let Focus::Range(..) = scene.selected.focus {
                    "Made in the range"
                } else {
                    "Live at the moment"
                };
                let changed = ui.checkbox(&mut self.only_focus, which).changed()
                    | ui.checkbox(&mut self.only_site, "Selected site").changed();
                let field = ui.add(
                    TextEdit::singleline(&mut self.search)
                        .hint_text("Search: text, >1MiB, 0x7f00, is:live")
                        .desired_width(f32::INFINITY),
                );
                field.widget_info(|| WidgetInfo::labeled(egui::WidgetType::TextEdit, true, "Search"));
                if changed || field.changed() {
                    self.table.scroll_to_top();
                }
            });
        });
    }
}

/// Handles and a sub-allocator's IDs are stored above all addresses.
pub fn address(address: u64) -> String {
    if address >> 60 == 0 { format!("{address:#x}") } else { "none".to_owned() }
}
