//! What has to be known before the figures are trusted.

use egui::{Context, Frame, Label, Margin, TopBottomPanel};
use vramtrace_format::Source;
use vramtrace_render::sentences::caveats;
use vramtrace_text::words;

use crate::loader::Status;
use crate::theme;

pub fn show(context: &Context, current: &Status, baseline: &Status, dialog_gave_nothing: bool) {
    let mut lines = Vec::new();
    if let Some(document) = &current.document {
        let report = &document.exploration.report;
        lines.extend(caveats::warnings(report));
        lines.extend(
            report
                .init_failure
                .as_ref()
                .map(|failed| format!("cuInit failed with {} at {}.", failed.error, failed.site.label())),
        );
        lines.extend(
            Some([caveats::notes(report), &document.advice].concat().join(" "))
                .filter(|advice| !advice.is_empty()),
        );
        lines.extend(
            current
                .error
                .iter()
                .chain(baseline.error.iter().filter(|_| baseline.document.is_some()))
                .map(|error| format!("No longer following {error}")),
        );
        if document.is_preview && current.progress.is_none() {
            lines.push("Loading stopped. The figures are from the file's last checkpoint, without most of its events or a check for damage.".to_owned());
        }
        if let Some(earlier) = baseline.document.as_ref().map(|document| &document.exploration.report) {
            let is_only_simulated_one =
                earlier.source == Source::Simulator && report.source != Source::Simulator;
            let notes = is_only_simulated_one.then(|| caveats::SIMULATED.to_owned()).into_iter();
            let flaws = caveats::labelled_flaws(earlier).map(|(label, text)| format!("{label}: {text}"));
            lines.extend(notes.chain(flaws).map(|note| format!("The baseline is {note}")));
        }
    }
    lines.extend(dialog_gave_nothing.then(|| {
        "No file was chosen. If no dialog appeared, type the path or drop the file here.".to_owned()
    }));
    if !lines.is_empty() {
        let frame =
            Frame::new().fill(theme::banner(&context.style().visuals)).inner_margin(Margin::symmetric(8, 3));
        TopBottomPanel::top("banners").frame(frame).min_height(0.0).show(context, |ui| {
            lines.into_iter().for_each(|line| _ = ui.add(Label::new(words::inert(line)).wrap()));
        });
    }
}
