//! A monitor's log: one GPU's memory, utilisation, temperature and power, and its processes.

use egui::{Grid, Mesh, Rect, RichText, ScrollArea, Sense, Ui, WidgetInfo, WidgetType, pos2, vec2};
use vramtrace_analysis::log::{DeviceLog, Track};
use vramtrace_analysis::{LogReport, Report};
use vramtrace_format::{Clock, DeviceIndex, Nanos};
use vramtrace_render::Label as _;
use vramtrace_render::sentences::logs;
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, inert};

use super::view::{Plot, View};
use super::{SIZE_AXIS_WIDTH, TIME_AXIS_HEIGHT, axes, input};
use crate::{theme, widgets};

const HINT: &str = "Wheel: zoom · Right-drag: pan · Double-click: whole log";
const TITLE_HEIGHT: f32 = 20.0;
/// Of the window's height. The processes have the rest.
const TRACKS_SHARE: f32 = 0.78;
/// Of the tracks' height.
const SHARES: [f32; 4] = [0.4, 0.2, 0.2, 0.2];
const COLOUR_SLOTS: [usize; 5] = [1, 2, 0, 6, 1];

#[derive(Default)]
pub struct Tracks {
    pub chosen: Option<DeviceIndex>,
}

impl Tracks {
    pub fn show(&mut self, ui: &mut Ui, report: &Report, view: &mut View) {
        let found = report.findings.first().and_then(|finding| finding.device());
        self.chosen = self.chosen.or(found).or(report.logs.first().map(|gpu| gpu.device.index));
        ui.horizontal_wrapped(|ui| {
            for index in report.logs.iter().map(|gpu| gpu.device.index) {
                ui.selectable_value(&mut self.chosen, Some(index), format!("GPU {}", index.0));
            }
            ui.weak(HINT);
        });
        let Some(LogReport { device, log, clock }) =
            report.logs.iter().find(|gpu| Some(gpu.device.index) == self.chosen)
        else {
            return self.chosen = None;
        };
        ui.weak(inert(
            [device.name.clone(), device.capacity.map(bytes), device.uuid.clone()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(", "),
        ));
        tracks_ui(ui, log, *clock, view, Nanos((report.duration_seconds * 1e9) as u64));
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| processes_ui(ui, log, *clock));
    }
}

fn tracks_ui(ui: &mut Ui, log: &DeviceLog, clock: Clock, view: &mut View, duration: Nanos) {
    let (whole, _) = ui.allocate_exact_size(
        vec2(ui.available_width(), ui.available_height() * TRACKS_SHARE),
        Sense::hover(),
    );
    let area =
        Rect::from_min_max(whole.min + vec2(SIZE_AXIS_WIDTH, 0.0), whole.max - vec2(0.0, TIME_AXIS_HEIGHT));
    let response = ui.interact(area, ui.id().with("tracks"), Sense::click_and_drag());
    let plot_for = |view: &View| Plot {
        rect: area,
        clock,
        start: view.span(duration).0,
        end: view.span(duration).1,
        bottom: 0.0,
        top: 1.0,
    };
    input::navigate(ui, &response, &plot_for(view), view, duration);
    let (plot, columns) = (plot_for(view), (area.width() as usize).max(1));
    let span = format!(
        "Timeline from {} to {}",
        widgets::moment(plot.clock, plot.from()),
        widgets::moment(plot.clock, plot.to())
    );
    response.widget_info(|| WidgetInfo::labeled(WidgetType::Other, true, &span));
    axes::time(ui, &plot, area.bottom());

    let highs = log.tracks().map(|track| log.highs(track, plot.from(), plot.to(), columns));
    let mut top = area.top();
    for ((track, highs), share) in log.tracks().into_iter().zip(&highs).zip(SHARES) {
        let bottom = top + area.height() * share;
        track_ui(ui, Rect::from_x_y_ranges(area.x_range(), top..=bottom), track, log, highs);
        top = bottom;
    }
    if let Some(pointer) = response.hover_pos() {
        let column = ((plot.share_at(pointer.x) * columns as f64) as usize).min(columns - 1);
        response.on_hover_ui_at_pointer(|ui| {
            ui.strong(format!("Around {}", clock.moment(plot.time_at(pointer.x).as_seconds())));
            for (track, highs) in log.tracks().into_iter().zip(&highs) {
                ui.label(format!(
                    "{}: {}",
                    track.label(),
                    highs[column].map_or("unknown".to_owned(), |high| logs::figure(track, high))
                ));
            }
        });
    }
}

fn track_ui(ui: &mut Ui, area: Rect, track: Track, log: &DeviceLog, highs: &[Option<f64>]) {
    let (title, graph) = area.split_top_bottom_at_y(area.top() + TITLE_HEIGHT);
    let spread = log.spreads[track as usize];
    let figures = spread.map_or("unknown".to_owned(), |own| {
        let [minimum, mean, maximum] =
            [own.minimum, own.mean, own.maximum].map(|value| logs::figure(track, value));
        format!("minimum {minimum}, mean {mean}, maximum {maximum}")
    });
    let mut title_ui = ui.new_child(egui::UiBuilder::new().max_rect(title.shrink2(vec2(0.0, 2.0))));
    title_ui.add(egui::Label::new(format!("{}: {figures}", track.label())).truncate().selectable(false));
    ui.painter().rect_filled(graph, 0.0, ui.visuals().extreme_bg_color);
    let Some(spread) = spread else { return };

    let most = if track == Track::Utilisation { 100.0 } else { spread.maximum.max(1.0) };
    let y = |value: f64| graph.bottom() - (graph.height() - 4.0) * (value / most).min(1.0) as f32;
    for value in [0.0, most] {
        let anchor = if value == 0.0 { egui::Align2::RIGHT_BOTTOM } else { egui::Align2::RIGHT_CENTER };
        ui.painter().text(
            pos2(graph.left() - 5.0, y(value)),
            anchor,
            logs::figure(track, value),
            widgets::small_font(ui),
            ui.visuals().weak_text_color(),
        );
    }
    let (mut mesh, width) = (Mesh::default(), graph.width() / highs.len() as f32);
    for (column, high) in highs.iter().enumerate() {
        // Zero is a thin line, and unknown is a gap.
        let Some(top) = high.map(|high| y(high).min(graph.bottom() - 1.0)) else { continue };
        let left = graph.left() + width * column as f32;
        mesh.add_colored_rect(
            Rect::from_x_y_ranges(left..=left + width, top..=graph.bottom()),
            theme::slot(Some(COLOUR_SLOTS[track as usize])),
        );
    }
    ui.painter().add(mesh);
}

fn processes_ui(ui: &mut Ui, log: &DeviceLog, clock: Clock) {
    if log.processes().is_empty() {
        return;
    }
    Grid::new("processes").striped(true).spacing([18.0, 2.0]).show(ui, |ui| {
        for title in ["Memory of each process", "Minimum", "Mean", "Maximum", "First seen", "Last seen"] {
            ui.label(RichText::new(title).weak());
        }
        ui.end_row();
        for process in log.processes() {
            ui.label(inert(process.label()));
            let sizes = process.used_bytes.map(|own| {
                [own.minimum, own.mean, own.maximum].map(|value| logs::figure(Track::Memory, value))
            });
            let times = [process.first_seconds, process.last_seconds].map(|time| clock.moment(time));
            sizes
                .unwrap_or(["unknown"; 3].map(str::to_owned))
                .into_iter()
                .chain(times)
                .for_each(|cell| _ = ui.label(cell));
            ui.end_row();
        }
    });
}
