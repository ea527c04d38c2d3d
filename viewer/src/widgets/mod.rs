//! Small parts that several panels use.

mod table;

use egui::text::{LayoutJob, TextWrapping};
use egui::{
    Align, Color32, FontId, Frame, Painter, Rect, Response, Sense, TextStyle, Ui, UiBuilder, WidgetInfo,
    WidgetType, pos2, vec2,
};
use vramtrace_format::{Clock, Nanos};
use vramtrace_text::ClockWords;
use vramtrace_text::words;

pub use table::{Click, Heading, Row, Table};

use crate::theme;

pub fn swatch(ui: &mut Ui, colour: Color32) {
    let (rect, _) = ui.allocate_exact_size(vec2(10.0, 10.0), Sense::hover());
    ui.painter().rect_filled(rect, 2.0, colour);
}

pub fn small_font(ui: &Ui) -> FontId {
    FontId::proportional(TextStyle::Body.resolve(ui.style()).size - 1.5)
}

/// Draws one line within `rect`. True if it had to be cut short.
pub fn fitted_text(
    painter: &Painter,
    rect: Rect,
    align: Align,
    text: &str,
    font: FontId,
    colour: Color32,
) -> bool {
    let mut job = LayoutJob::simple_singleline(words::inert(text), font, colour);
    job.wrap = TextWrapping::truncate_at_width(rect.width().max(0.0));
    let galley = painter.layout_job(job);
    let (is_cut, x) = (galley.elided, rect.left() + (rect.width() - galley.size().x) * align.to_factor());
    painter.galley(pos2(x, rect.center().y - galley.size().y / 2.0), galley, colour);
    is_cut
}

/// A cell of a grid, with its text against the right edge.
pub fn figure_cell(ui: &mut Ui, width: f32, figure: &str, colour: Color32) {
    let (cell, response) = ui.allocate_exact_size(vec2(width, 16.0), Sense::hover());
    response.widget_info(|| WidgetInfo::labeled(WidgetType::Label, true, figure));
    fitted_text(ui.painter(), cell, Align::Max, figure, TextStyle::Body.resolve(ui.style()), colour);
}

/// `name`, with `figure` after it if there is room: half a number would be a wrong one.
pub fn bar_label(ui: &Ui, painter: &Painter, bar: Rect, name: &str, figure: &str, fill: Color32) {
    let (room, both) = (bar.shrink2(vec2(5.0, 0.0)), format!("{name}  {figure}"));
    let width = painter.layout_no_wrap(words::inert(&both), small_font(ui), Color32::PLACEHOLDER).size().x;
    fitted_text(
        painter,
        room,
        Align::Min,
        if width <= room.width() { &both } else { name },
        small_font(ui),
        theme::ink_on(fill),
    );
}

/// A box that can be clicked anywhere. `label` is what a screen reader says of it.
pub fn card(ui: &mut Ui, label: &str, is_selected: bool, contents: impl FnOnce(&mut Ui)) -> Response {
    let response = ui
        .scope_builder(UiBuilder::new().sense(Sense::click()), |ui| {
            let is_hot = ui.response().hovered() || ui.response().has_focus();
            let fill = match (is_selected, is_hot) {
                (true, _) => theme::selected(ui),
                (false, true) => ui.visuals().widgets.inactive.weak_bg_fill,
                (false, false) => ui.visuals().faint_bg_color,
            };
            ui.style_mut().interaction.selectable_labels = false;
            Frame::group(ui.style()).fill(fill).show(ui, |ui| {
                ui.set_width(ui.available_width());
                contents(ui);
            });
        })
        .response;
    response.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, label));
    response.on_hover_cursor(egui::CursorIcon::PointingHand)
}

/// A time since the recording began, with the digits that tell it from one `resolution` away.
pub fn clock(time: Nanos, resolution: Nanos) -> String {
    const MILLISECOND: u64 = 1_000_000;
    const SECOND: u64 = 1_000_000_000;
    let fraction = |unit: u64| match unit.ilog10().saturating_sub(resolution.0.max(1).ilog10()) {
        0 => String::new(),
        digits => format!(".{:0width$}", time.0 % unit / (unit / 10u64.pow(digits)), width = digits as usize),
    };
    match time.0 / SECOND {
        0 if resolution.0 < SECOND / 10 => format!("{}{} ms", time.0 / MILLISECOND, fraction(MILLISECOND)),
        seconds if seconds < 120 && resolution.0 < 30 * SECOND => format!("{seconds}{} s", fraction(SECOND)),
        seconds => {
            format!("{}:{:02}:{:02}{}", seconds / 3600, seconds / 60 % 60, seconds % 60, fraction(SECOND))
        }
    }
}

/// Rounded up to the microsecond, so that `report --at` with it includes a call at `time`.
pub fn moment(counts: Clock, time: Nanos) -> String {
    if counts.is_time() {
        clock(counts.offset() + time + Nanos(999), Nanos(1000))
    } else {
        counts.moment(time.as_seconds())
    }
}

pub fn duration(counts: Clock, length: Nanos) -> String {
    if length.0 < 10_000 && counts.is_time() {
        format!("{} ns", length.0)
    } else {
        counts.length(length.as_seconds())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_as_many_digits_as_the_zoom_needs() {
        assert_eq!(clock(Nanos(1_250_000_000), Nanos(50_000_000)), "1.25 s");
        assert_eq!(moment(Clock::default(), Nanos(9_299_400)), "9.300 ms");
        assert_eq!(clock(Nanos(7_384_000_001_500), Nanos(500)), "2:03:04.0000015");
        assert_eq!(clock(Nanos(600_000_000_000), Nanos(60_000_000_000)), "0:10:00");
    }
}
