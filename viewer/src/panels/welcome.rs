//! The window while it has no recording.

use egui::{RichText, Ui};
use vramtrace_text::words;

use super::toolbar::{Request, Slot, choose_ui};
use crate::loader::Status;
use crate::theme;

pub fn show(ui: &mut Ui, status: &Status) -> Option<Request> {
    ui.add_space(ui.available_height() * 0.3);
    let centred = ui.vertical_centered(|ui| {
        ui.set_max_width(560.0);
        if status.progress.is_some() {
            ui.heading("Reading the recording…");
            return None;
        }
        ui.heading(if status.error.is_some() { "That file cannot be shown" } else { "Open a recording" });
        if let Some(error) = &status.error {
            ui.label(RichText::new(words::inert(error)).color(theme::alarm(ui)));
        }
        ui.add_space(12.0);
        let request = choose_ui(ui, Slot::Current);
        ui.add_space(12.0);
        ui.weak("You can also drop a file here: a .vram, a PyTorch snapshot or a log of nvidia-smi.");
        request
    });
    centred.inner
}
