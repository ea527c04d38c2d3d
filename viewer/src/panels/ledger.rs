//! The bar that adds up to NVML's figure.

use egui::{Align, Color32, Grid, Rect, ScrollArea, Sense, Ui, vec2};
use vramtrace_analysis::explore::Focus;
use vramtrace_analysis::{Basis, Entry, HeapReport, Ledger};
use vramtrace_format::{Bytes, Cache, Nanos};
use vramtrace_render::Label as _;
use vramtrace_render::sentences::ledger::{OUTSIDE_FRAMEWORK, managed, process_share};
use vramtrace_render::sentences::phrases::{cache_lines, slab_lines};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, inert, signed_bytes};

use crate::ranks::Rank;
use crate::scene::Scene;
use crate::{theme, widgets};

pub fn show(ui: &mut Ui, scene: &Scene<'_>, ranks: &[Rank]) {
    if let Some((at_peak, at_end)) = scene.memory.cache_at_peak.zip(scene.memory.cache) {
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            for (moment, cache) in [("when the tensors peaked", at_peak), ("at the end", at_end)] {
                ui.label(format!("The slabs {moment}: {}", bytes(cache.reserved_bytes)));
                ui.push_id(moment, |ui| split_ui(ui, slab_lines(&cache), &[]));
            }
        });
        return;
    } else if let Some(cache) = &scene.memory.cache {
        ScrollArea::vertical()
            .auto_shrink(false)
            .show(ui, |ui| cache_ui(ui, cache, scene.held.peak_reserved));
        return;
    }
    let Some((ledger, time)) = scene.exploration.ledger(scene.selected.place, scene.selected.focus) else {
        ui.label(if scene.memory.gpu().is_some() {
            "The ledger is unknown: there is no NVML reading."
        } else {
            "Only a GPU has a ledger."
        });
        return;
    };
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        let taken = Nanos((ledger.seconds * 1e9).round() as u64);
        let distance = widgets::duration(scene.clock(), Nanos(taken.0.abs_diff(time.0)));
        let figure = ledger.nvml_bytes.map_or("unknown".to_owned(), bytes);
        let side = if taken < time { "before" } else { "after" };
        ui.label(format!(
            "The card, by NVML: {figure}, read at {}, {distance} {side} the selection",
            widgets::moment(scene.clock(), taken)
        ));
        let read = ledger.at_least(Entry::LiveAllocations) + ledger.managed_bytes;
        if let Some(holders) = scene
            .holders
            .filter(|holders| holders.focus == scene.selected.focus && holders.total.bytes != read)
        {
            ui.weak(format!(
                "NVML was not read at the selected moment. At that moment, {} was live.",
                bytes(holders.total.bytes)
            ));
        }
        let parts = ledger
            .lines
            .iter()
            .map(|line| (line.name.label(), ledger.at_least(line.name), theme::ledger_entry(line.name)));
        bar_ui(ui, &parts.collect::<Vec<_>>());
        lines_ui(ui, &ledger);
        processes_ui(ui, scene, ranks, taken);
        for remark in process_share(&ledger).into_iter().chain(managed(&ledger)) {
            ui.weak(remark);
        }
        if let Some(error) =
            scene.exploration.report.nvml_error.as_ref().filter(|_| ledger.nvml_bytes.is_none())
        {
            ui.weak(inert(format_args!("No NVML readings: {error}.")));
        }
    });
}

fn bar_ui(ui: &mut Ui, parts: &[(impl AsRef<str>, Bytes, Color32)]) {
    let (bar, _) = ui.allocate_exact_size(vec2(ui.available_width(), 28.0), Sense::hover());
    let total = parts.iter().map(|(_, size, _)| size.0 as f32).sum::<f32>().max(1.0);
    let mut left = bar.left();
    for &(ref label, size, fill) in parts {
        let label = label.as_ref();
        let part = Rect::from_x_y_ranges(left..=left + bar.width() * size.0 as f32 / total, bar.y_range());
        ui.painter().rect_filled(part, 0.0, fill);
        if part.width() > 60.0 {
            widgets::fitted_text(
                ui.painter(),
                part.shrink(4.0),
                Align::Center,
                label,
                widgets::small_font(ui),
                theme::ink_on(fill),
            );
        }
        ui.interact(part, ui.id().with(label), Sense::hover()).on_hover_text(format!(
            "{}: {}",
            label,
            bytes(size)
        ));
        left = part.right();
    }
}

fn lines_ui(ui: &mut Ui, ledger: &Ledger) {
    Grid::new("ledger").num_columns(3).striped(true).spacing([18.0, 2.0]).show(ui, |ui| {
        let mut row = |colour, label: &str, figure, basis| row_ui(ui, colour, label, figure, basis);
        for line in &ledger.lines {
            let figure = line.bytes.map(|size| signed_bytes(size).trim_start_matches('+').to_owned());
            row(Some(theme::ledger_entry(line.name)), &line.name.label(), figure, line.basis);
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

/// The job's processes on this GPU, each by its own reading nearest to `time`.
fn processes_ui(ui: &mut Ui, scene: &Scene<'_>, ranks: &[Rank], time: Nanos) {
    let documents = || ranks.iter().filter_map(|rank| Some((&rank.name, &rank.aligned()?.exploration)));
    let uuid = |memory: &HeapReport| memory.card.as_ref().and_then(|card| card.uuid.clone());
    if uuid(scene.memory).is_none()
        || !documents()
            .any(|(_, exploration)| std::sync::Arc::ptr_eq(&exploration.report, &scene.exploration.report))
    {
        return;
    }
    ui.strong("The job's processes on this GPU");
    for (name, exploration) in documents() {
        let (report, in_job) = (&exploration.report, time + scene.clock().offset());
        let Some(memory) = report.devices.iter().find(|memory| uuid(memory) == uuid(scene.memory)) else {
            continue;
        };
        let own_time = Some(in_job - report.clock.offset())
            .filter(|own| in_job >= report.clock.offset() && *own <= exploration.recording.duration);
        let ledger = own_time
            .and_then(|time| exploration.ledger(memory.place(), Focus::At(time)))
            .map(|(ledger, _)| ledger);
        let measured = ledger
            .filter(|ledger| ledger.process_basis == Basis::Measured)
            .and_then(|ledger| Some((ledger.process_bytes?, ledger.seconds)));
        let figure = match (own_time, measured) {
            (None, _) => "not being recorded then".to_owned(),
            (_, None) => "unknown".to_owned(),
            (_, Some((size, seconds))) => {
                format!("{}, read at {}", bytes(size), report.clock.moment(seconds))
            }
        };
        ui.label(format!(
            "{name}{}: {figure}",
            report.pid.map_or(String::new(), |pid| format!(" (pid {pid})"))
        ));
    }
}

fn cache_ui(ui: &mut Ui, cache: &Cache, peak_reserved: Option<Bytes>) {
    ui.label(format!("Reserved by PyTorch at the end: {}", bytes(cache.reserved_bytes)));
    let totals = [
        ("largest idle block", cache.largest_idle_block_bytes),
        ("most reserved at any time", peak_reserved),
    ];
    split_ui(ui, cache_lines(cache), &totals);
    ui.weak(OUTSIDE_FRAMEWORK);
}

fn split_ui(ui: &mut Ui, lines: [(&str, Bytes); 4], totals: &[(&str, Option<Bytes>)]) {
    let entries = [Entry::LiveAllocations, Entry::Rounding, Entry::GraphMemory, Entry::PoolIdle];
    let parts: Vec<_> = lines
        .into_iter()
        .zip(entries)
        .map(|((label, size), entry)| (label, size, theme::ledger_entry(entry)))
        .collect();
    bar_ui(ui, &parts);
    Grid::new("cache").num_columns(3).striped(true).spacing([18.0, 2.0]).show(ui, |ui| {
        parts.iter().for_each(|(label, size, colour)| {
            row_ui(ui, Some(*colour), label, Some(bytes(*size)), Basis::Unknown)
        });
        totals.iter().for_each(|(label, size)| row_ui(ui, None, label, size.map(bytes), Basis::Unknown));
    });
}

fn row_ui(ui: &mut Ui, colour: Option<Color32>, label: &str, figure: Option<String>, basis: Basis) {
    ui.horizontal(|ui| {
        widgets::swatch(ui, colour.unwrap_or_default());
        ui.label(label);
    });
    widgets::figure_cell(ui, 84.0, figure.as_deref().unwrap_or("unknown"), ui.visuals().text_color());
    ui.weak(basis.label());
    ui.end_row();
}
