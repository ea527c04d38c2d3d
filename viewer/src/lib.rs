//! vramtrace's window. It draws what `vramtrace-analysis` computes, and computes no figure itself.

mod app;
mod editor;
mod fonts;
mod job;
mod loader;
mod offscreen;
mod panels;
mod ranks;
mod scene;
mod source;
mod theme;
mod timeline;
mod widgets;

use std::path::PathBuf;

use vramtrace_analysis::OwnershipRules;
use vramtrace_estimate::Expectation;
use vramtrace_store::read::LogOptions;

pub use app::{App, Tab};
pub use egui::Theme;
pub use offscreen::{Canvas, screenshot};

use app::Preferences;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Several are the ranks of one job.
    pub files: Vec<PathBuf>,
    pub logs: LogOptions,
    /// An earlier recording to compare with.
    pub baseline: Option<PathBuf>,
    /// It takes the place of any that the program stated.
    pub estimate: Option<Expectation>,
    pub rules: OwnershipRules,
    pub symbol_paths: Vec<PathBuf>,
    /// These two are remembered, unless they are given.
    pub theme: Option<Theme>,
    pub tab: Option<Tab>,
    /// Nobody watches while the file is read, so its last checkpoint is not shown first.
    pub skips_preview: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ViewError {
    #[error("there is no display to open a window on")]
    NoDisplay,
    #[error("cannot open a window: {0}")]
    Window(String),
    #[error("{0}")]
    Unreadable(String),
    #[error("cannot write {}: {cause}", path.display())]
    Screenshot { path: PathBuf, cause: std::io::Error },
}

pub fn has_display() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    cfg!(any(windows, target_os = "macos")) || is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")
}

/// Returns when the window is closed.
pub fn open_window(options: Options) -> Result<(), ViewError> {
    if !has_display() {
        return Err(ViewError::NoDisplay);
    }
    let viewport = egui::ViewportBuilder::default()
        .with_app_id("vramtrace")
        .with_inner_size([1280.0, 720.0])
        .with_min_inner_size([1000.0, 600.0])
        .with_drag_and_drop(true);
    let create = |creation: &eframe::CreationContext<'_>| {
        let remembered =
            creation.storage.and_then(|storage| eframe::get_value::<Preferences>(storage, eframe::APP_KEY));
        Ok(Box::new(App::with_preferences(&creation.egui_ctx, options, remembered.unwrap_or_default())) as _)
    };
    let run = || {
        eframe::run_native(
            "vramtrace",
            eframe::NativeOptions { viewport, ..Default::default() },
            Box::new(create),
        )
    };
    // winit panics where a library of the window system is missing.
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)) {
        Ok(outcome) => outcome.map_err(|error| ViewError::Window(error.to_string())),
        Err(_) => Err(ViewError::Window("see the message above".to_owned())),
    }
}

impl eframe::App for App {
    fn update(&mut self, context: &egui::Context, _: &mut eframe::Frame) {
        self.show(context);
    }

    fn save(&mut self, storage: &mut dyn eframe::Storage) {
        eframe::set_value(storage, eframe::APP_KEY, self.preferences());
    }
}
