//! The bar that adds up to NVML's figure.

use egui::{Align, Grid, Rect, ScrollArea, Sense, Ui, vec2};
use vramtrace_analysis::{Basis, Entry, Ledger};
use vramtrace_format::Nanos;
use vramtrace_format::words::{bytes, inert, signed_bytes};

use crate::scene::Scene;
use crate::{theme, widgets};

pub fn show(ui: &mut Ui, scene: &Scene<'_>) {
    let Some((ledger, time)) = scene.exploration.ledger(scene.selected.place, scene.selected.focus) else {
        ui.label(if scene.memory.index.is_some() {
            "The ledger is unknown: there is no reading."
        } else {
            "Only a GPU has a ledger."
        });
        return;
    };
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        let taken = Nanos((ledger.seconds * 1e9).round() as u64);
        let distance = widgets::duration(Nanos(taken.0.abs_diff(time.0)));
        let figure = ledger.nvml_bytes.map_or("unknown".to_owned(), bytes);
        let side = if taken < time { "before" } else { "after" };
        ui.label(format!("The card, by NVML: {figure}, read at {}, {distance} {side} the selection", widgets::moment(taken)));
        let read = ledger.at_least(Entry::LiveAllocations) + ledger.managed_bytes;
        if let Some(holders) = scene.holders.filter(|holders| holders.focus == scene.selected.focus && holders.total.bytes != read) {
            ui.weak(format!("No reading caught the selection itself, at which {} was live.", bytes(holders.total.bytes)));
        }
        bar_ui(ui, &ledger);
        lines_ui(ui, &ledger);
        if ledger.process_basis == Basis::Inferred {
            ui.weak("NVML has no figure for this process, so all that the card gained since it began is counted as its own.");
        }
        if ledger.managed_bytes.0 > 0 {
            ui.weak(format!("{} of managed memory is in no line of its own.", bytes(ledger.managed_bytes)));
        }
        if let Some(error) = scene.exploration.report.nvml_error.as_ref().filter(|_| ledger.nvml_bytes.is_none()) {
            ui.weak(inert(format_args!("No NVML readings: {error}.")));
        }
    });
}

fn bar_ui(ui: &mut Ui, ledger: &Ledger) {
    let (bar, _) = ui.allocate_exact_size(vec2(ui.available_width(), 28.0), Sense::hover());
    let total = ledger.lines.iter().map(|line| ledger.at_least(line.name).0 as f32).sum::<f32>().max(1.0);
    let mut left = bar.left();
    for line in &ledger.lines {
        let (size, fill) = (ledger.at_least(line.name), theme::ledger_entry(line.name));
        let part = Rect::from_x_y_ranges(left..=left + bar.width() * size.0 as f32 / total, bar.y_range());
        ui.painter().rect_filled(part, 0.0, fill);
        if part.width() > 60.0 {
            widgets::fitted_text(
                ui.painter(),
                part.shrink(4.0),
                Align::Center,
                line.name.label(),
                widgets::small_font(ui),
                theme::ink_on(fill),
            );
        }
        ui.interact(part, ui.id().with(line.name.label()), Sense::hover()).on_hover_text(format!(
            "{}: {}",
            line.name.label(),
            bytes(size)
        ));
        left = part.right();
    }
}

fn lines_ui(ui: &mut Ui, ledger: &Ledger) {
    Grid::new("ledger").num_columns(3).striped(true).spacing([18.0, 2.0]).show(ui, |ui| {
        let mut row = |colour: Option<egui::Color32>, label: &str, figure: Option<String>, basis: Basis| {
            ui.horizontal(|ui| {
                widgets::swatch(ui, colour.unwrap_or_default());
                ui.label(label);
            });
            widgets::figure_cell(ui, 84.0, figure.as_deref().unwrap_or("unknown"), ui.visuals().text_color());
            ui.weak(basis.label());
            ui.end_row();
        };
        for line in &ledger.lines {
            let figure = line.bytes.map(|size| signed_bytes(size).trim_start_matches('+').to_owned());
            row(Some(theme::ledger_entry(line.name)), line.name.label(), figure, line.basis);
        }
        row(None, "of all that, this process", ledger.process_bytes.map(bytes), ledger.process_basis);
        row(
            None,
            "free on the card",
            ledger.free_bytes.map(bytes),
            ledger.free_bytes.map_or(Basis::Unknown, |_| Basis::Measured),
        );
    });
}
