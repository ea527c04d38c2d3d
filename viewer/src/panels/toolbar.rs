//! Files, progress and settings.

use std::path::PathBuf;

use egui::{Align, Label, Layout, ProgressBar, TextEdit, Ui};
use vramtrace_analysis::Flaw;
use vramtrace_render::sentences::phrases;
use vramtrace_text::words;

use crate::loader::{Loader, Status};

#[derive(Clone, Copy)]
pub enum Slot {
    Current,
    Baseline,
}

pub enum Request {
    /// With the system's dialog.
    Choose(Slot),
    Open(Slot, PathBuf),
    Cancel,
    StopComparing,
    Help,
    Quit,
}

pub fn show(
    ui: &mut Ui,
    loader: Option<&Loader>,
    status: &Status,
    follows: &mut bool,
    editor_command: &mut String,
) -> Option<Request> {
    let mut request = None;
    ui.horizontal(|ui| {
        ui.set_min_height(24.0);
        menu(ui, "Open", |ui| request = choose_ui(ui, Slot::Current));
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            if ui.button("Help").clicked() {
                request = Some(Request::Help);
            }
            menu(ui, "Settings", |ui| settings_ui(ui, editor_command));
            let report = status.document.as_ref().map(|document| &document.exploration.report);
            if let Some(progress) = status.progress {
                if ui.button("Cancel").clicked() {
                    request = Some(Request::Cancel);
                }
                ui.add(
                    ProgressBar::new(progress)
                        .desired_width(170.0)
                        .text(format!("Loading events: {:.0}%", 100.0 * progress)),
                );
            } else if !status.has_stopped
                && report.is_some_and(|report| report.flaws.contains(&Flaw::CutShort))
            {
                ui.checkbox(follows, "Follow").on_hover_text("Read on as the file grows");
            }
            ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                let Some(loader) = loader else { return };
                let name = loader.path.file_name().unwrap_or_default().display();
                ui.strong(words::inert(name)).on_hover_text(words::inert(loader.path.display()));
                if let Some(report) = report {
                    ui.add(
                        Label::new(words::inert(vramtrace_analysis::file_name(&phrases::title(report))))
                            .truncate(),
                    );
                }
            });
        });
    });
    request
}

/// The dialog, and a field for a machine that has none, as over SSH.
pub fn choose_ui(ui: &mut Ui, slot: Slot) -> Option<Request> {
    let mut request = ui.button("Choose a file…").clicked().then_some(Request::Choose(slot));
    let id = ui.id().with("typed path");
    let mut path = ui.data(|data| data.get_temp::<String>(id)).unwrap_or_default();
    let field = ui.add(
        TextEdit::singleline(&mut path).hint_text("or type its path, and press Enter").desired_width(280.0),
    );
    if field.lost_focus() && ui.input(|input| input.key_pressed(egui::Key::Enter)) && !path.trim().is_empty()
    {
        request = Some(Request::Open(slot, path.trim().into()));
    }
    ui.data_mut(|data| data.insert_temp(id, path));
    if request.is_some() && ui.layer_id().order != egui::Order::Background {
        ui.close();
    }
    request
}

/// One that stays open while its fields are used.
fn menu(ui: &mut Ui, title: &str, contents: impl FnOnce(&mut Ui)) {
    let config = egui::containers::menu::MenuConfig::new()
        .close_behavior(egui::PopupCloseBehavior::CloseOnClickOutside);
    egui::containers::menu::MenuButton::new(title).config(config).ui(ui, contents);
}

fn settings_ui(ui: &mut Ui, editor_command: &mut String) {
    egui::widgets::global_theme_preference_buttons(ui);
    ui.separator();
    let label = ui.label("Editor command");
    ui.add(TextEdit::singleline(editor_command).hint_text("code --goto {file}:{line}").desired_width(280.0))
        .labelled_by(label.id);
}
