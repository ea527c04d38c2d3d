//! An estimate beside the peak, and the lines that make up the excess.

use egui::{Grid, Label, RichText, ScrollArea, Ui};
use vramtrace_analysis::against::{Against, Line, Row};
use vramtrace_analysis::explore::Focus;
use vramtrace_render::Label as _;
use vramtrace_render::sentences::against as wording;
use vramtrace_text::words::inert;

use crate::scene::Scene;
use crate::{theme, widgets};

const LINES_PER_ROW: usize = 8;

pub fn show(ui: &mut Ui, scene: &mut Scene<'_>) {
    let Some(against) = scene.against else {
        ui.label(match scene.memory.heap.gpu_or_tensors() {
            None => "Only a GPU is compared with an estimate.",
            Some(_) => "There is no estimate. Open the recording with --estimate MODEL, or call vramtrace::estimate in the program.",
        });
        return;
    };
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        table_ui(ui, against);
        for row in against.excess().into_iter().filter(|row| !row.lines.is_empty() || !row.remarks.is_empty())
        {
            ui.add_space(4.0);
            excess_ui(ui, scene, row);
        }
        ui.add_space(4.0);
        against.notes.iter().for_each(|note| _ = ui.weak(inert(wording::note(note))));
    });
}

fn table_ui(ui: &mut Ui, against: &Against) {
    let visuals = ui.visuals().clone();
    let row_ui = |ui: &mut Ui, name: &str, cells: [String; 3], basis: &str, colour| {
        ui.allocate_ui([150.0, 16.0].into(), |ui| {
            ui.add(Label::new(RichText::new(inert(name)).color(colour)).truncate())
        });
        cells
            .iter()
            .zip([74.0, 86.0, 164.0])
            .for_each(|(cell, width)| widgets::figure_cell(ui, width, cell, colour));
        ui.weak(basis);
        ui.end_row();
    };
    Grid::new("estimate").num_columns(5).striped(true).min_row_height(16.0).spacing([8.0, 0.0]).show(
        ui,
        |ui| {
            row_ui(
                ui,
                "At the peak",
                ["Estimate", "Actual", "Error"].map(str::to_owned),
                "",
                visuals.weak_text_color(),
            );
            for (row, is_sum) in against.rows() {
                let (sign, colour) =
                    if is_sum { ("= ", visuals.strong_text_color()) } else { ("", visuals.text_color()) };
                row_ui(
                    ui,
                    &format!("{sign}{}", row.name.label()),
                    wording::row_cells(row),
                    &wording::basis(row),
                    colour,
                );
            }
        },
    );
}

fn excess_ui(ui: &mut Ui, scene: &mut Scene<'_>, row: &Row) {
    ui.colored_label(theme::alarm(ui), inert(wording::excess_title(row)));
    wording::remarks(&row.remarks).iter().for_each(|remark| _ = ui.label(inert(remark)));
    row.lines.iter().take(LINES_PER_ROW).for_each(|line| line_ui(ui, scene, line));
    if row.lines.len() > LINES_PER_ROW {
        ui.weak(format!("and {} more", row.lines.len() - LINES_PER_ROW));
    }
}

fn line_ui(ui: &mut Ui, scene: &mut Scene<'_>, line: &Line) {
    let Some(site) = scene.exploration.sites.id(&line.site) else { return };
    let [excess, held] = wording::line_cells(line);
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
