//! The peak and the findings, which the window opens on.

use egui::{Label, RichText, ScrollArea, Ui};
use vramtrace_analysis::explore::{Exploration, Focus};
use vramtrace_analysis::{Finding, FindingKind, HeapReport, Site};
use vramtrace_render::Label as _;
use vramtrace_render::sentences::{self, Wording};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted, inert};

use crate::scene::{Selection, place_label};
use crate::{theme, widgets};

/// The most urgent finding's site, at the peak of its place.
pub fn opening_selection(exploration: &Exploration) -> Option<Selection> {
    let busiest = exploration
        .report
        .heaps()
        .find(|memory| memory.has_had_blocks())
        .or(exploration.report.heaps().next())?;
    let fallback = Selection { place: busiest.place(), ..Selection::default() };
    let first = exploration
        .report
        .findings
        .iter()
        .find(|finding| finding.site().is_some() && finding.place().is_some());
    let Some(finding) = first else { return Some(fallback) };
    let own = selection_of(exploration, finding, fallback);
    // A leak that began after the peak would be in no picture of it.
    let held = exploration.memory(own.place).and_then(|memory| memory.held.as_ref());
    let is_at_peak = |site: &Site| {
        held.is_none_or(|held| held.peak_sites.iter().any(|share| share.site.key() == site.key()))
    };
    let is_hidden = finding.kind() == FindingKind::Leak && !finding.site().is_some_and(is_at_peak);
    Some(Selection { focus: if is_hidden { own.focus } else { Focus::Peak }, ..own })
}

fn selection_of(exploration: &Exploration, finding: &Finding, current: Selection) -> Selection {
    Selection {
        place: finding.place().unwrap_or(current.place),
        focus: exploration.focus_of(finding),
        site: finding.site().and_then(|site| exploration.sites.id(site)),
        block: None,
        filter: current.filter,
    }
}

pub fn show(ui: &mut Ui, exploration: &Exploration, selection: &mut Option<Selection>) {
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        ui.add_space(4.0);
        if let Some(selection) = selection {
            places_ui(ui, exploration, selection);
            exploration.memory(selection.place).into_iter().for_each(|memory| summary_ui(ui, memory));
            ui.separator();
        }
        ui.strong("Findings");
        if exploration.report.findings.is_empty() {
            ui.weak("There are none.");
        }
        // Two findings can be about the same site and moment, so the one that was clicked is kept.
        let clicked_id = ui.id().with("clicked finding");
        let findings = &exploration.report.findings;
        let site_of = |finding: &Finding| finding.site().and_then(|site| exploration.sites.id(site));
        let is_about_selection = |finding: &Finding| {
            selection.is_some_and(|selected| {
                finding.place().is_none_or(|place| place == selected.place)
                    && site_of(finding) == selected.site
            })
        };
        let clicked = ui
            .data(|data| data.get_temp::<usize>(clicked_id))
            .filter(|index| findings.get(*index).is_some_and(is_about_selection));
        let open = clicked.or_else(|| findings.iter().position(is_about_selection));
        for (index, finding) in findings.iter().enumerate() {
            let wording = sentences::finding(finding, exploration.report.clock);
            let is_open = open == Some(index);
            let label = format!("Finding {}: {}", index + 1, inert(&wording.text));
            let colour = site_of(finding).map(|site| theme::slot(exploration.sites.slot(site)));
            if widgets::card(ui, &label, is_open, |ui| {
                finding_ui(ui, finding, &wording, colour, is_open || index == 0)
            })
            .clicked()
            {
                *selection = selection.map(|current| selection_of(exploration, finding, current));
                ui.data_mut(|data| data.insert_temp(clicked_id, index));
            }
        }
    });
}

fn places_ui(ui: &mut Ui, exploration: &Exploration, selection: &mut Selection) {
    ui.horizontal_wrapped(|ui| {
        ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
        for memory in exploration.report.heaps() {
            if ui.selectable_label(selection.place == memory.place(), place_label(memory)).clicked()
                && selection.place != memory.place()
            {
                *selection = Selection { place: memory.place(), ..Selection::default() };
            }
        }
    });
}

fn summary_ui(ui: &mut Ui, memory: &HeapReport) {
    let size = memory.capacity_bytes.map(|size| {
        if memory.gpu().is_some() { bytes(size) } else { format!("inside {} of slabs", bytes(size)) }
    });
    let facts: Vec<_> = memory.card.iter().flat_map(|card| &card.name).map(inert).chain(size).collect();
    if !facts.is_empty() {
        ui.weak(facts.join(", "));
    }
    let Some(held) = &memory.held else {
        ui.heading("Peak unknown");
        return;
    };
    ui.label(RichText::new(format!("Peak {}", bytes(held.peak.bytes))).size(22.0).strong())
        .on_hover_text(format!("{} bytes", count(held.peak.bytes.0)));
    ui.label(format!(
        "At {}. {} live at the end.",
        memory.clock.moment(held.peak_seconds),
        bytes(held.live.bytes)
    ));
    let (allocations, frees) = (counted(memory.allocations, "allocation"), counted(memory.frees, "free"));
    ui.weak(format!("{allocations}, {frees}, {} failed", count(memory.failed_allocations)));
}

fn finding_ui(
    ui: &mut Ui,
    finding: &Finding,
    wording: &Wording,
    colour: Option<egui::Color32>,
    shows_details: bool,
) {
    ui.horizontal(|ui| {
        colour.inspect(|colour| widgets::swatch(ui, *colour));
        ui.label(RichText::new(finding.kind().label()).strong().color(if finding.is_urgent() {
            theme::alarm(ui)
        } else {
            ui.visuals().strong_text_color()
        }));
    });
    ui.label(inert(&wording.text));
    if let Some(text) = finding.site().and_then(|site| site.source_text.as_ref()) {
        ui.add(Label::new(RichText::new(inert(text)).monospace().size(11.0)).truncate());
    }
    if shows_details {
        wording.details.iter().for_each(|sentence| _ = ui.weak(inert(sentence)));
        wording.next_step.iter().for_each(|step| _ = ui.label(format!("Next: {}", inert(step))));
    }
}
