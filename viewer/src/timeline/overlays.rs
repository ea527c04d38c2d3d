//! What is drawn over the bands: curves, the capacity, flags and the selection.

use egui::{
    Align2, Color32, Painter, Pos2, Rect, Sense, Shape, Stroke, Ui, WidgetInfo, WidgetType, pos2, vec2,
};
use vramtrace_analysis::Ledger;
use vramtrace_analysis::explore::Focus;
use vramtrace_format::{Bytes, Nanos};
use vramtrace_text::words::{bytes, inert};

use super::bands::Columns;
use super::view::Plot;
use crate::scene::Scene;
use crate::{theme, widgets};

pub const FLAG_HEIGHT: f32 = 17.0;
const MAX_SOLID_GAP: f32 = 24.0;

/// Where readings are far apart they are dots, since nothing is known between them.
pub fn readings(
    painter: &Painter,
    plot: &Plot,
    ledgers: &[Ledger],
    figure: fn(&Ledger) -> Option<Bytes>,
    stroke: Stroke,
    has_every_change: bool,
) {
    let known = ledgers.iter().filter_map(|ledger| {
        Some(pos2(plot.x(Nanos((ledger.seconds * 1e9) as u64)), plot.y(figure(ledger)?)))
    });
    if has_every_change {
        return steps(painter, known, stroke);
    }
    let points: Vec<_> = known.collect();
    for run in points.chunk_by(|a, b| b.x - a.x <= MAX_SOLID_GAP) {
        steps(painter, run.iter().copied(), stroke);
    }
    for pair in points.windows(2).filter(|pair| pair[1].x - pair[0].x > MAX_SOLID_GAP) {
        painter.extend(Shape::dashed_line(
            &[pair[0], pos2(pair[1].x, pair[0].y), pair[1]],
            Stroke::new(1.0, stroke.color),
            2.0,
            3.0,
        ));
        pair.iter().for_each(|point| _ = painter.circle_filled(*point, 2.5, stroke.color));
    }
}

/// Veils as much of the top of each column as is dead, whichever bands it is in. Returns the stroke of its lower
/// edge, if any is in view.
pub fn dead_memory(ui: &Ui, plot: &Plot, columns: &Columns) -> Option<Stroke> {
    let (painter, mut veil) = (ui.painter_at(plot.rect), egui::Mesh::default());
    let needed = |index: usize| columns.slices[index].map(|slice| slice.total() - slice.dead);
    for (index, slice) in columns.slices.iter().enumerate() {
        if let Some(slice) = slice.filter(|slice| slice.dead.0 > 0) {
            let across = columns.left_of(plot, index)..=columns.left_of(plot, index + 1);
            let rect =
                Rect::from_x_y_ranges(across, plot.y(slice.total())..=plot.y(slice.total() - slice.dead));
            veil.add_colored_rect(rect, ui.visuals().extreme_bg_color.gamma_multiply(0.7));
        }
    }
    let stroke = (!veil.is_empty()).then(|| Stroke::new(1.0, theme::alarm(ui)))?;
    painter.add(veil);
    levels(&painter, plot, columns, needed, stroke);
    Some(stroke)
}

/// One level for each column.
pub fn levels(
    painter: &Painter,
    plot: &Plot,
    columns: &Columns,
    level: impl Fn(usize) -> Option<Bytes>,
    stroke: Stroke,
) {
    let ends = |index: usize| {
        level(index)
            .map(|size| [index, index + 1].map(|edge| pos2(columns.left_of(plot, edge), plot.y(size))))
    };
    steps(painter, (0..columns.slices.len()).filter_map(ends).flatten(), stroke);
}

/// As rectangles, since a path with sharp turns grows spikes at its joints.
fn steps(painter: &Painter, mut points: impl Iterator<Item = Pos2>, stroke: Stroke) {
    let (mut mesh, Some(mut last)) = (egui::Mesh::default(), points.next()) else { return };
    for point in points {
        let corner = pos2(point.x, last.y);
        for (from, to) in [(last, corner), (corner, point)].into_iter().filter(|(from, to)| from != to) {
            mesh.add_colored_rect(
                Rect::from_two_pos(from.round(), to.round()).expand(stroke.width / 2.0),
                stroke.color,
            );
        }
        last = point;
    }
    painter.add(mesh);
}

pub fn capacity(ui: &Ui, painter: &Painter, plot: &Plot, what: &str, size: Bytes) {
    let text = dashed_level(painter, plot, what, size, Stroke::new(1.0, ui.visuals().text_color()));
    note(
        ui,
        painter,
        pos2(plot.rect.right() - 4.0, plot.y(size).max(plot.rect.top()) + 3.0),
        Align2::RIGHT_TOP,
        text,
    );
}

/// True if it is in view.
pub fn estimate(ui: &Ui, painter: &Painter, plot: &Plot, what: &str, size: Bytes, stroke: Stroke) -> bool {
    let text = dashed_level(painter, plot, what, size, stroke);
    let y = plot.y(size).min(plot.rect.bottom()).max(plot.rect.top() + 2.0 * FLAG_HEIGHT);
    let label = note(ui, painter, pos2(plot.rect.left() + 4.0, y - 3.0), Align2::LEFT_BOTTOM, text.clone());
    ui.interact(label, ui.id().with("estimate"), Sense::hover())
        .widget_info(|| WidgetInfo::labeled(WidgetType::Label, true, &text));
    plot.rect.y_range().contains(plot.y(size))
}

/// Returns its label, with an arrow if it is off the scale.
fn dashed_level(painter: &Painter, plot: &Plot, what: &str, size: Bytes, stroke: Stroke) -> String {
    let y = plot.y(size);
    let arrow = match y {
        _ if y < plot.rect.top() => " ↑",
        _ if y > plot.rect.bottom() => " ↓",
        _ => {
            painter.extend(Shape::dashed_line(
                &[pos2(plot.rect.left(), y), pos2(plot.rect.right(), y)],
                stroke,
                6.0,
                4.0,
            ));
            ""
        }
    };
    format!("{what}: {}{arrow}", bytes(size))
}

/// Where only the coarse history is known.
pub fn coarse_part(ui: &Ui, painter: &Painter, plot: &Plot, until: Nanos) {
    let right = plot.x(until).min(plot.rect.right());
    if until > plot.from() {
        painter.vline(right, plot.rect.y_range(), Stroke::new(1.0, ui.visuals().weak_text_color()));
        let text = match right - plot.rect.left() {
            420.0.. => "Coarse history: each band is a floor, and what came and went is grey",
            _ => "Coarse history",
        };
        note(ui, painter, plot.rect.left_top() + vec2(4.0, 3.0), Align2::LEFT_TOP, text.to_owned());
    }
}

fn note(ui: &Ui, painter: &Painter, position: Pos2, anchor: Align2, text: String) -> Rect {
    let galley = painter.layout_no_wrap(text, widgets::small_font(ui), ui.visuals().weak_text_color());
    let rect = anchor.anchor_size(position, galley.size());
    painter.rect_filled(rect.expand(1.5), 2.0, ui.visuals().extreme_bg_color.gamma_multiply(0.85));
    painter.galley(rect.min, galley, Color32::PLACEHOLDER);
    rect
}

/// The peak, failed allocations and marks, above the plot. Those that would overlap lose their text.
pub fn flags(ui: &Ui, plot: &Plot, scene: &mut Scene<'_>) {
    let (exploration, peak_time) = (scene.exploration, Nanos((scene.held.peak_seconds * 1e9).round() as u64));
    let visuals = ui.visuals();
    let peak = (scene.held.peak.count > 0).then(|| {
        (
            peak_time,
            format!("peak {}", bytes(scene.held.peak.bytes)),
            visuals.strong_text_color(),
            Focus::Peak,
        )
    });
    let failures = exploration.failures(scene.selected.place, plot.from(), plot.to()).into_iter();
    let failures = failures.map(|time| (time, "× failed".to_owned(), theme::alarm(ui), Focus::At(time)));
    let marks = exploration
        .marks(plot.from(), plot.to())
        .into_iter()
        .map(|(time, name)| (time, inert(name), visuals.hyperlink_color, Focus::At(time)));

    let (mut labels, mut poles) = (Vec::<Rect>::new(), std::collections::HashSet::new());
    for (time, text, colour, focus) in peak.into_iter().chain(failures).chain(marks) {
        let x = plot.x(time).round();
        if !plot.rect.x_range().expand(1.0).contains(x) || !poles.insert((x as i32 / 4, colour)) {
            continue;
        }
        let pole = Rect::from_x_y_ranges(x - 2.0..=x + 2.0, plot.rect.top() - 4.0..=plot.rect.top() + 6.0);
        ui.painter().vline(x, pole.y_range(), Stroke::new(2.0, colour));
        let mut target = pole;
        if !labels.iter().any(|label| label.x_range().contains(x)) {
            let galley = ui.painter().layout_no_wrap(text.clone(), widgets::small_font(ui), colour);
            let left =
                (x - galley.size().x / 2.0).min(plot.rect.right() - galley.size().x).max(plot.rect.left());
            let label = Rect::from_min_size(pos2(left, plot.rect.top() - FLAG_HEIGHT), galley.size());
            if !labels.iter().any(|other| other.intersects(label)) {
                ui.painter().galley(label.min, galley, colour);
                if focus != Focus::Peak {
                    ui.painter().vline(x, plot.rect.y_range(), Stroke::new(1.0, colour.gamma_multiply(0.4)));
                }
                labels.push(label.expand2(vec2(8.0, 0.0)));
                target = label;
            }
        }
        let response = ui.interact(target, ui.id().with(("flag", x as i32 / 4, colour)), Sense::click());
        let description = || format!("{text} at {}", widgets::moment(plot.clock, time));
        response.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, description()));
        if response.on_hover_ui(|ui| _ = ui.label(description())).clicked() {
            scene.next.focus = focus;
        }
    }
}

pub fn selection(
    ui: &Ui,
    painter: &Painter,
    plot: &Plot,
    focus: Focus,
    moment: Option<Nanos>,
    level_at: impl Fn(f32) -> Bytes,
) {
    let colour = ui.visuals().selection.stroke.color;
    if let Focus::Range(from, to) = focus {
        let range = Rect::from_x_y_ranges(plot.x(from)..=plot.x(to), painter.clip_rect().y_range());
        painter.rect_filled(range, 0.0, colour.gamma_multiply(0.2));
        [range.left(), range.right()]
            .into_iter()
            .for_each(|x| _ = painter.vline(x, range.y_range(), Stroke::new(1.0, colour)));
    }
    if let Some(time) = if let Focus::At(time) = focus { Some(time) } else { moment } {
        let (x, top) = (plot.x(time), plot.rect.top());
        // It stops above the bands, or it would hide a spike that is one column wide.
        let spans = [top..=plot.y(level_at(x)) - 3.0, plot.rect.bottom()..=painter.clip_rect().bottom()];
        spans
            .into_iter()
            .filter(|span| !span.is_empty())
            .for_each(|span| _ = painter.vline(x, span, Stroke::new(1.0, colour)));
        painter.add(Shape::convex_polygon(
            vec![pos2(x - 5.0, top), pos2(x + 5.0, top), pos2(x, top + 7.0)],
            colour,
            Stroke::NONE,
        ));
    }
}
