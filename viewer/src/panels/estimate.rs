//! An estimate beside the peak, and the lines that make up the excess.

use egui::{Align, Grid, Label, Layout, RichText, ScrollArea, Ui};
use vramtrace_analysis::against::{Against, Line, Row};
use vramtrace_analysis::explore::Focus;
use vramtrace_format::words::inert;

use crate::scene::Scene;
use crate::{theme, widgets};

const LINES_PER_ROW: usize = 8;

pub fn show(ui: &mut Ui, scene: &mut Scene<'_>) {
    let Some(against) = scene.against else {
        ui.label(match scene.memory.index {
            None => "Only a GPU is compared with an estimate.",
            Some(_) => "There is no estimate. Open the recording with --estimate MODEL, or call vramtrace::estimate in the program.",
        });
        return;
    };
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        table_ui(ui, against);
        for row in against.excess().into_iter().filter(|row| !row.lines.is_empty() || row.remark.is_some()) {
            ui.add_space(4.0);
            excess_ui(ui, scene, row);
        }
        ui.add_space(4.0);
        against.notes.iter().for_each(|note| _ = ui.weak(inert(note)));
    });
}

fn table_ui(ui: &mut Ui, against: &Against) {
    Grid::new("estimate").num_columns(5).striped(true).min_row_height(15.0).spacing([12.0, 1.0]).show(
        ui,
        |ui| {
            let mut row_ui = |name: &str, cells: [RichText; 3], basis: &str| {
                ui.allocate_ui([138.0, 15.0].into(), |ui| ui.add(Label::new(inert(name)).truncate()));
                for (cell, width) in cells.into_iter().zip([66.0, 76.0, 140.0]) {
                    ui.allocate_ui_with_layout(
                        [width, 15.0].into(),
                        Layout::right_to_left(Align::Center),
                        |ui| ui.label(cell),
                    );
                }
                ui.weak(basis);
                ui.end_row();
            };
            row_ui(
                "At the peak",
                ["Estimate", "Actual", "Error"].map(|title| RichText::new(title).weak()),
                "",
            );
            for (row, is_sum) in against.rows() {
                let cells =
                    row.cells().map(RichText::new).map(|cell| if is_sum { cell.strong() } else { cell });
                row_ui(&format!("{}{}", if is_sum { "= " } else { "" }, row.name), cells, row.basis_label());
            }
        },
    );
}

fn excess_ui(ui: &mut Ui, scene: &mut Scene<'_>, row: &Row) {
    ui.colored_label(theme::alarm(ui), inert(row.excess_title()));
    row.remark.iter().for_each(|remark| _ = ui.label(inert(remark)));
    row.lines.iter().take(LINES_PER_ROW).for_each(|line| line_ui(ui, scene, line));
    if row.lines.len() > LINES_PER_ROW {
        ui.weak(format!("and {} more", row.lines.len() - LINES_PER_ROW));
    }
}

fn line_ui(ui: &mut Ui, scene: &mut Scene<'_>, line: &Line) {
    let Some(site) = scene.exploration.sites.id(&line.site) else { return };
    let [excess, held] = line.cells();
    let text = inert(format_args!("{excess}  {}  ({held})", line.site.brief_description()));
    ui.horizontal(|ui| {
        widgets::swatch(ui, scene.colour(site));
        if ui
            .add(egui::Button::selectable(scene.selected.site == Some(site), text.trim_start()).truncate())
            .clicked()
        {
            scene.select_site(site);
            scene.next.focus = Focus::Peak;
        }
    });
}
