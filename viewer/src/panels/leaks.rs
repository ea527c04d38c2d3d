//! The sites that grow, or may, worst first.

use egui::{Align, Color32, Label, Layout, RichText, ScrollArea, Sense, Shape, Stroke, Ui, pos2, vec2};
use vramtrace_analysis::explore::Focus;
use vramtrace_analysis::{Confirmation, Flaw, HeapReport, Leak};
use vramtrace_format::{Bytes, Nanos};
use vramtrace_render::Label as _;
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, counted, inert};

use crate::scene::Scene;
use crate::{theme, widgets};

const MAX_SHOWN: usize = 100;

pub fn show(ui: &mut Ui, scene: &mut Scene<'_>) {
    let (verdicts, exploration, place) = (&scene.held.verdicts, scene.exploration, scene.selected.place);
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        if verdicts.leaks.is_empty() {
            let has_trace = !exploration.report.flaws.contains(&Flaw::NoTrace);
            ui.label(if has_trace { "No line grows here." } else { "Without a trace, growth is unknown." });
        }
        for (rank, leak) in verdicts.leaks.iter().enumerate().take(MAX_SHOWN) {
            let site = exploration.sites.id(&leak.site).unwrap_or_default();
            let label = format!("Candidate {}: {}", rank + 1, inert(leak.site.label()));
            let card = widgets::card(ui, &label, scene.selected.site == Some(site), |ui| {
                ui.with_layout(Layout::right_to_left(Align::Min), |ui| {
                    curve_ui(ui, || exploration.floor(place, site), scene.colour(site));
                    ui.vertical(|ui| leak_ui(ui, rank, leak, scene.memory, scene.colour(site)));
                });
            });
            if card.clicked() {
                scene.select_site(site);
                scene.next.focus = exploration.last_allocation(place, site).map_or(Focus::Peak, Focus::At);
            }
        }
        if verdicts.leaks.len() > MAX_SHOWN {
            ui.weak(format!(
                "{} in `vramtrace report --json`",
                counted((verdicts.leaks.len() - MAX_SHOWN) as u64, "more site")
            ));
        }
        if !verdicts.settled.is_empty() {
            ui.add_space(6.0);
            ui.weak("These lines hold memory and have stopped growing:");
        }
        for settled in verdicts.settled.iter().take(MAX_SHOWN) {
            let site = exploration.sites.id(&settled.site).unwrap_or_default();
            ui.horizontal(|ui| {
                widgets::swatch(ui, scene.colour(site));
                let text = format!(
                    "{}: {}, {}",
                    inert(settled.site.brief_description()),
                    bytes(settled.holding.bytes),
                    settled.verdict.label()
                );
                if ui
                    .add(egui::Button::selectable(scene.selected.site == Some(site), text).truncate())
                    .clicked()
                {
                    scene.select_site(site);
                }
            });
        }
    });
}

fn leak_ui(ui: &mut Ui, rank: usize, leak: &Leak, memory: &HeapReport, colour: Color32) {
    ui.horizontal(|ui| {
        widgets::swatch(ui, colour);
        ui.label(RichText::new(leak.verdict.label()).strong().color(theme::verdict(ui, leak.verdict)));
        ui.add(
            Label::new(RichText::new(format!("{}. {}", rank + 1, inert(leak.site.label()))).strong())
                .truncate(),
        );
    });
    let speed = leak.bytes_per_second.map_or("an unknown rate".to_owned(), |speed| memory.clock.rate(speed));
    let per_step = leak
        .per_step
        .first()
        .map_or(String::new(), |kept| format!(", or {} per {}", bytes(kept.bytes), inert(&kept.step)));
    ui.label(format!("Gained {} at {speed}{per_step}", bytes(leak.bytes)));
    ui.weak(match (&leak.held_by, leak.never_freed) {
        (Some(holder), _) => {
            let value = holder.dropped_type.as_ref().map_or(String::new(), |name| format!("{name}, "));
            inert(format_args!("Holder: {value}freed at {}", holder.site.short_label()))
        }
        (None, Some(_)) => "Holder: unknown, as the blocks were never freed".to_owned(),
        (None, None) => "Holder: unknown".to_owned(),
    });
    if memory.heap.has_ledger() {
        let rise = bytes(leak.nvml_rise_bytes.unwrap_or_default());
        ui.weak(match leak.nvml {
            Confirmation::Confirmed => format!("NVML: confirmed, memory rose by {rise}"),
            Confirmation::InsidePool => {
                "NVML: not visible yet, as the leak is filling reserved pool memory".to_owned()
            }
            Confirmation::TooSmall => "NVML: too small to show".to_owned(),
            Confirmation::NotConfirmed => format!("NVML: not confirmed, memory rose by only {rise}"),
            Confirmation::Unknown => "NVML: unknown".to_owned(),
        });
    }
}

/// The site's floor over the run.
fn curve_ui(ui: &mut Ui, floor: impl FnOnce() -> Vec<(Nanos, Bytes)>, colour: Color32) {
    let (rect, _) =
        ui.allocate_exact_size(vec2((ui.available_width() * 0.3).min(320.0), 72.0), Sense::hover());
    if !ui.is_rect_visible(rect) {
        return;
    }
    ui.painter().rect_filled(rect, 3.0, ui.visuals().extreme_bg_color);
    let (floor, room) = (floor(), rect.shrink(5.0));
    let end = floor.last().map_or(1, |(time, _)| time.0.max(1)) as f32;
    let top = floor.iter().map(|(_, size)| *size).max().unwrap_or_default();
    let point = |(time, size): &(Nanos, Bytes)| {
        pos2(
            room.left() + room.width() * time.0 as f32 / end,
            room.bottom() - room.height() * size.0 as f32 / top.0.max(1) as f32,
        )
    };
    ui.painter().add(Shape::line(floor.iter().map(point).collect(), Stroke::new(2.0, colour)));
    ui.painter().text(
        room.left_top(),
        egui::Align2::LEFT_TOP,
        bytes(top),
        widgets::small_font(ui),
        ui.visuals().weak_text_color(),
    );
}
