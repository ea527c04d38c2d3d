//! What the colours mean: below the plot, and at the pointer.

use egui::{Align, Label, Layout, Rect, RichText, Sense, Stroke, Ui, pos2, vec2};
use vramtrace_analysis::Ledger;
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, inert};

use super::bands::{Basis, Layers};
use crate::scene::Scene;
use crate::widgets;

/// A line over the bands.
pub struct Curve {
    pub label: &'static str,
    pub is_in_view: bool,
    pub stroke: Stroke,
}

pub fn show(ui: &mut Ui, area: Rect, scene: &mut Scene<'_>, layers: &Layers, curves: &[Curve]) {
    let bands: Vec<_> = layers
        .legend
        .iter()
        .enumerate()
        .filter(|(band, _)| layers.is_in_view(*band))
        .map(|(_, band)| band)
        .collect();
    let ui =
        &mut ui.new_child(egui::UiBuilder::new().max_rect(area).layout(Layout::left_to_right(Align::Center)));
    ui.spacing_mut().item_spacing.x = 4.0;
    let entry = |ui: &mut Ui, label: &str, entries_left: usize| {
        // Short labels leave their room to the others.
        let width = (ui.available_width() - 78.0 * entries_left as f32)
            .max(ui.available_width() / (entries_left + 1) as f32 - 22.0);
        let label = Label::new(RichText::new(inert(label)).font(widgets::small_font(ui)))
            .truncate()
            .selectable(false)
            .sense(Sense::click());
        let response = ui.allocate_ui(vec2(width.max(20.0), area.height()), |ui| ui.add(label)).inner;
        ui.add_space(6.0);
        response
    };
    for (index, band) in bands.iter().enumerate() {
        widgets::swatch(ui, band.colour);
        if let (true, Some(site)) =
            (entry(ui, &band.label, bands.len() - 1 - index + curves.len()).clicked(), band.site)
        {
            scene.select_site(site);
        }
    }
    for (index, curve) in curves.iter().enumerate() {
        let (rect, _) = ui.allocate_exact_size(vec2(12.0, 10.0), Sense::hover());
        ui.painter().line_segment([rect.left_center(), pos2(rect.right(), rect.center().y)], curve.stroke);
        entry(
            ui,
            &format!("{}{}", curve.label, if curve.is_in_view { "" } else { " (off the scale)" }),
            curves.len() - 1 - index,
        );
    }
}

pub fn tooltip_ui(
    ui: &mut Ui,
    layers: &Layers,
    column: usize,
    dead: Option<vramtrace_format::Bytes>,
    ledgers: &[Ledger],
    clock: vramtrace_format::Clock,
) {
    let basis @ (Basis::Moment(time) | Basis::Reading(time) | Basis::Coarse(time)) = layers.bases[column];
    let Some(sizes) = layers.columns[column] else {
        ui.label(format!("Nothing is known at {}", widgets::moment(clock, time)));
        return;
    };
    let (total, when) = (bytes(sizes.into_iter().sum()), widgets::moment(clock, time));
    let (title, qualifier) = match basis {
        Basis::Moment(_) => (format!("{total} at {when}"), ""),
        Basis::Reading(_) => (format!("{total} in the reading at {when}"), ""),
        Basis::Coarse(_) => {
            (format!("Up to {total} around {}", clock.moment(time.as_seconds())), "at least ")
        }
    };
    ui.add(Label::new(RichText::new(title).strong()).extend());
    // In the coarse history the last band is only what the floors leave of the total.
    let known = layers.legend.len() - usize::from(matches!(basis, Basis::Coarse(_)));
    for (band, size) in layers.legend.iter().zip(sizes).take(known).rev().filter(|(_, size)| size.0 > 0) {
        ui.horizontal(|ui| {
            widgets::swatch(ui, band.colour);
            ui.add(Label::new(format!("{qualifier}{}  {}", bytes(size), inert(&band.label))).extend());
        });
    }
    if let Some(dead) = dead {
        ui.add(
            Label::new(format!("{} of it is dead: before its first use, or after its last", bytes(dead)))
                .extend(),
        );
    }
    if let Some(process) = ledgers
        .iter()
        .rfind(|ledger| ledger.seconds <= time.as_seconds())
        .and_then(|ledger| ledger.process_bytes)
    {
        ui.add(
            Label::new(RichText::new(format!("NVML last showed {} for this process", bytes(process))).weak())
                .extend(),
        );
    }
}
