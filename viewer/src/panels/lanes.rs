//! A lane for each file and GPU of a job, on its clock. A click on one opens it below.

use egui::{Button, Mesh, Rect, ScrollArea, Sense, Stroke, StrokeKind, Ui, vec2};
use vramtrace_analysis::Report;
use vramtrace_analysis::job::{self, Lane};
use vramtrace_format::{Bytes, DeviceIndex, Nanos};
use vramtrace_render::sentences::{self, caveats};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, inert};

use crate::ranks::Rank;
use crate::timeline::View;
use crate::{theme, widgets};

const LANE_HEIGHT: f32 = 18.0;
const LANES_IN_VIEW: f32 = 5.5;
const NAME_WIDTH: f32 = 230.0;
const PEAK_WIDTH: f32 = 76.0;
const COLUMNS: usize = 400;

/// A rank, and one of its GPUs.
pub type Choice = (usize, Option<DeviceIndex>);

pub fn show(ui: &mut Ui, ranks: &[Rank], chosen: Choice, view: View) -> Option<Choice> {
    let duration =
        job::duration(ranks.iter().filter_map(Rank::aligned).map(|document| &*document.exploration.report));
    let lanes_of = |rank: &Rank| {
        rank.status
            .document
            .as_ref()
            .map_or(Vec::new(), |document| job::lanes(&document.exploration.report, duration, COLUMNS))
    };
    let lanes: Vec<_> = ranks.iter().map(lanes_of).collect();
    let highest = lanes.iter().flatten().map(|lane| lane.peak).max().unwrap_or_default();
    let mut clicked = None;
    ui.spacing_mut().item_spacing.y = 2.0;
    ScrollArea::vertical()
        .max_height(LANES_IN_VIEW * (LANE_HEIGHT + 2.0))
        .min_scrolled_height(LANES_IN_VIEW * (LANE_HEIGHT + 2.0))
        .show(ui, |ui| {
            for (position, (rank, lanes)) in ranks.iter().zip(&lanes).enumerate() {
                for lane in lanes.iter().map(Some).chain(lanes.is_empty().then_some(None)) {
                    let choice = (position, lane.map(|lane| lane.index));
                    let is_chosen =
                        position == chosen.0 && (chosen.1.is_none() || lane.is_none() || choice == chosen);
                    let shown = is_chosen.then_some(view).filter(|view| !view.is_whole());
                    if ui
                        .horizontal(|ui| {
                            lane_ui(ui, rank, lane, is_chosen, Scale { duration, highest, shown })
                        })
                        .inner
                    {
                        clicked = Some(choice);
                    }
                }
            }
        });
    clicked
}

#[derive(Clone, Copy)]
struct Scale {
    duration: Nanos,
    highest: Bytes,
    /// What the timeline below has in view, if it is this lane's and zoomed in.
    shown: Option<View>,
}

/// True if it was clicked.
fn lane_ui(ui: &mut Ui, rank: &Rank, lane: Option<&Lane>, is_chosen: bool, scale: Scale) -> bool {
    let name = lane.map_or(rank.name.clone(), |lane| format!("{}, GPU {}", rank.name, lane.index.0));
    let button =
        ui.add_sized([NAME_WIDTH, LANE_HEIGHT], Button::selectable(is_chosen, name).truncate().small());
    let peak = lane.map_or(String::new(), |lane| bytes(lane.peak));
    widgets::figure_cell(ui, PEAK_WIDTH, &peak, ui.visuals().text_color());
    let caveats = rank
        .status
        .document
        .as_ref()
        .map_or("", |document| caveats::in_brief(&document.exploration.report))
        .trim();
    let (Some(lane), Some(document)) = (lane, rank.aligned()) else {
        ui.add(
            egui::Label::new(egui::RichText::new(format!("{caveats} {}", why_blank(rank, lane))).weak())
                .truncate(),
        );
        return button.clicked();
    };
    let (rect, strip) = ui.allocate_exact_size(vec2(ui.available_width(), LANE_HEIGHT), Sense::click());
    let report = &document.exploration.report;
    let urgent =
        report.findings.iter().find(|finding| finding.is_urgent() && finding.device() == Some(lane.index));
    paint(
        ui,
        rect,
        lane,
        report,
        scale,
        if urgent.is_some() { theme::alarm(ui) } else { theme::slot(Some(1)) },
    );
    let colour = ui.visuals().strong_text_color();
    let label = ui.painter().layout_no_wrap(caveats.to_owned(), widgets::small_font(ui), colour);
    let place = egui::Align2::LEFT_CENTER.anchor_size(rect.left_center() + vec2(4.0, 0.0), label.size());
    ui.painter().rect_filled(place, 0.0, ui.visuals().extreme_bg_color);
    ui.painter().galley(place.min, label, colour);
    let peaked = || format!("It peaked at {peak}, at {}.", report.clock.moment(lane.peak_seconds));
    button.clicked()
        | strip
            .on_hover_text(
                urgent.map_or_else(peaked, |finding| inert(sentences::finding(finding, report.clock).text)),
            )
            .clicked()
}

fn why_blank(rank: &Rank, lane: Option<&Lane>) -> String {
    match (&rank.status.error, &rank.status.document, lane) {
        (Some(error), None, _) => inert(error),
        (_, None, _) if rank.status.has_stopped => "Cancelled.".to_owned(),
        (_, None, _) => "Reading…".to_owned(),
        (_, _, None) => "It has no memory to draw.".to_owned(),
        _ => "It has times of its own: its start is unknown, or it overlaps no job.".to_owned(),
    }
}

fn paint(ui: &Ui, rect: Rect, lane: &Lane, report: &Report, scale: Scale, colour: egui::Color32) {
    ui.painter().rect_filled(rect, 0.0, ui.visuals().extreme_bg_color);
    let (mut mesh, width) = (Mesh::default(), rect.width() / lane.highs.len() as f32);
    for (column, high) in lane.highs.iter().enumerate() {
        let Some(high) = high else { continue };
        let (left, height) = (
            rect.left() + width * column as f32,
            rect.height() * high.0 as f32 / scale.highest.0.max(1) as f32,
        );
        mesh.add_colored_rect(
            Rect::from_x_y_ranges(left..=left + width, rect.bottom() - height.max(1.0)..=rect.bottom()),
            colour,
        );
    }
    ui.painter().add(mesh);
    if let Some((start, end)) = scale.shown.map(|view| view.span(scale.duration)) {
        let x = |time: f64| {
            rect.left()
                + rect.width()
                    * ((time + report.clock.offset().0 as f64) / scale.duration.0.max(1) as f64) as f32
        };
        let window = Rect::from_x_y_ranges(x(start)..=x(end).max(x(start) + 2.0), rect.y_range());
        ui.painter().rect_stroke(
            window,
            0.0,
            Stroke::new(1.0, ui.visuals().strong_text_color()),
            StrokeKind::Inside,
        );
    }
}
