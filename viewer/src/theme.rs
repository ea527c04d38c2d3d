//! Colours, in both themes.

use egui::{Color32, Context, Theme, Ui};
use vramtrace_analysis::explore::FEATURED;
use vramtrace_analysis::{Entry, Verdict};

/// Okabe and Ito's palette for colour-blind readers. The first goes to the worst leak.
const PALETTE: [Color32; FEATURED] = [
    Color32::from_rgb(0xd5, 0x5e, 0x00),
    Color32::from_rgb(0x00, 0x72, 0xb2),
    Color32::from_rgb(0x00, 0x9e, 0x73),
    Color32::from_rgb(0x56, 0xb4, 0xe9),
    Color32::from_rgb(0xcc, 0x79, 0xa7),
    Color32::from_rgb(0xf0, 0xe4, 0x42),
    Color32::from_rgb(0xe6, 0x9f, 0x00),
];
const REST: Color32 = Color32::from_gray(0x90);
const SELECTED_SITE: Color32 = Color32::from_rgb(0x9b, 0x5d, 0xe5);

pub fn install(context: &Context) {
    for (theme, text, weak) in [(Theme::Dark, 0xd8, 0x9c), (Theme::Light, 0x14, 0x50)] {
        context.style_mut_of(theme, |style| {
            style.visuals.widgets.noninteractive.fg_stroke.color = Color32::from_gray(text);
            style.visuals.weak_text_color = Some(Color32::from_gray(weak));
            style.spacing.item_spacing.y = 4.0;
            style.spacing.scroll = egui::style::ScrollStyle::thin();
        });
    }
}

pub fn slot(slot: Option<usize>) -> Color32 {
    slot.map_or(REST, |slot| PALETTE[slot % FEATURED])
}

/// A site without a colour of its own has one while it is selected.
pub fn site(own: Option<usize>, is_selected: bool) -> Color32 {
    if own.is_none() && is_selected { SELECTED_SITE } else { slot(own) }
}

pub fn ledger_entry(entry: Entry) -> Color32 {
    slot(match entry {
        Entry::LiveAllocations | Entry::Managed => Some(1),
        Entry::Rounding => Some(5),
        Entry::PoolIdle => Some(3),
        Entry::GraphMemory => Some(4),
        Entry::Contexts | Entry::Code | Entry::Earlier => Some(2),
        Entry::DriverReserved => None,
        Entry::OtherProcesses => Some(6),
        Entry::Unexplained => Some(0),
    })
}

/// For text on `fill`.
pub fn ink_on(fill: Color32) -> Color32 {
    if fill.intensity() > 0.5 { Color32::BLACK } else { Color32::WHITE }
}

pub fn alarm(ui: &Ui) -> Color32 {
    if ui.visuals().dark_mode {
        Color32::from_rgb(0xff, 0x94, 0x52)
    } else {
        Color32::from_rgb(0xb0, 0x3c, 0x00)
    }
}

pub fn verdict(ui: &Ui, verdict: Verdict) -> Color32 {
    if verdict == Verdict::Growing { alarm(ui) } else { ui.visuals().weak_text_color() }
}

pub fn banner(visuals: &egui::Visuals) -> Color32 {
    if visuals.dark_mode { Color32::from_rgb(0x4a, 0x3b, 0x0c) } else { Color32::from_rgb(0xff, 0xef, 0xb8) }
}

/// Behind whatever is selected, faint enough for text to stay readable.
pub fn selected(ui: &Ui) -> Color32 {
    ui.visuals().selection.bg_fill.gamma_multiply(0.45)
}
