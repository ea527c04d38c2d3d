//! A sortable table that draws only the rows in view. It scrolls by rows, because a scroll area's
//! `f32` pixels run out of precision after about a million of them.

use egui::{Align, Color32, Key, Rangef, Rect, Sense, TextStyle, Ui, WidgetInfo, WidgetType, pos2, vec2};

use super::fitted_text;
use crate::theme;

const ROW_HEIGHT: f32 = 19.0;
const INDENT: f32 = 11.0;
const SCROLL_BAR_WIDTH: f32 = 10.0;
const MIN_TEXT_WIDTH: f32 = 130.0;

pub struct Heading {
    pub title: &'static str,
    /// `None` for the column of text that takes the rest. Those with a width hold figures.
    pub width: Option<f32>,
}

#[derive(Default)]
pub struct Row {
    pub cells: Vec<String>,
    /// These three go before the text.
    pub depth: usize,
    pub is_expanded: Option<bool>,
    pub swatch: Option<Color32>,
    pub is_selected: bool,
}

pub enum Click {
    Row(usize),
    Expander(usize),
}

pub struct Table {
    first_row: f64,
    pub order: usize,
    pub is_descending: bool,
}

impl Table {
    pub fn sorted_by(order: usize, is_descending: bool) -> Self {
        Self { first_row: 0.0, order, is_descending }
    }

    pub fn scroll_to_top(&mut self) {
        self.first_row = 0.0;
    }

    /// Takes the rest of `ui`. Columns that do not fit are left out, from the right.
    pub fn show(
        &mut self,
        ui: &mut Ui,
        headings: &[Heading],
        count: usize,
        row_at: impl Fn(usize) -> Row,
    ) -> Option<Click> {
        let (whole, _) = ui.allocate_exact_size(ui.available_size(), Sense::hover());
        let (header, body) = whole.split_top_bottom_at_y(whole.top() + ROW_HEIGHT);
        let (body, bar) = body.split_left_right_at_x(body.right() - SCROLL_BAR_WIDTH);
        let columns = columns(headings, body.x_range());
        self.header_ui(ui, header, headings, &columns);
        let visible = (body.height() / ROW_HEIGHT).max(1.0) as usize;
        self.scroll(ui, whole, bar, count.saturating_sub(visible) as f64, visible as f64);

        let mut click = None;
        for (line, index) in (self.first_row as usize..count).take(visible).enumerate() {
            let rect = Rect::from_min_size(
                body.min + vec2(0.0, line as f32 * ROW_HEIGHT),
                vec2(body.width(), ROW_HEIGHT),
            );
            click = row_ui(ui, rect, index, &row_at(index), headings, &columns).or(click);
        }
        click
    }

    fn header_ui(&mut self, ui: &Ui, header: Rect, headings: &[Heading], columns: &[Rangef]) {
        for (index, (heading, column)) in headings.iter().zip(columns).enumerate() {
            let rect = Rect::from_x_y_ranges(*column, header.y_range());
            let response = ui.interact(rect, ui.id().with(("heading", index)), Sense::click());
            response.widget_info(|| {
                WidgetInfo::labeled(WidgetType::Button, true, format!("Sort by {}", heading.title))
            });
            if response.clicked() {
                let is_descending =
                    if self.order == index { !self.is_descending } else { heading.width.is_some() };
                *self = Self::sorted_by(index, is_descending);
                ui.ctx().request_repaint();
            }
            let arrow = if self.order != index {
                ""
            } else if self.is_descending {
                " ⏷"
            } else {
                " ⏶"
            };
            let colour = if response.hovered() || response.has_focus() || self.order == index {
                ui.visuals().strong_text_color()
            } else {
                ui.visuals().weak_text_color()
            };
            fitted_text(
                ui.painter(),
                rect.shrink2(vec2(4.0, 0.0)),
                heading.align(),
                &format!("{}{arrow}", heading.title),
                TextStyle::Body.resolve(ui.style()),
                colour,
            );
        }
        ui.painter().hline(header.x_range(), header.bottom(), ui.visuals().widgets.noninteractive.bg_stroke);
    }

    fn scroll(&mut self, ui: &Ui, whole: Rect, bar: Rect, last_first_row: f64, visible: f64) {
        let pages = ui.input(|input| {
            f64::from(input.key_pressed(Key::PageDown)) - f64::from(input.key_pressed(Key::PageUp))
        });
        let wheel =
            if ui.rect_contains_pointer(whole) { ui.input(|input| input.smooth_scroll_delta.y) } else { 0.0 };
        self.first_row += pages * visible - f64::from(wheel / ROW_HEIGHT);
        let handle_height = (bar.height() * (visible / (last_first_row + visible)) as f32).max(24.0);
        let travel = (bar.height() - handle_height).max(1.0);
        if let Some(pointer) =
            ui.interact(bar, ui.id().with("scroll bar"), Sense::drag()).interact_pointer_pos()
        {
            self.first_row =
                f64::from((pointer.y - bar.top() - handle_height / 2.0) / travel) * last_first_row;
        }
        self.first_row = self.first_row.clamp(0.0, last_first_row);
        if last_first_row > 0.0 {
            let top = bar.top() + travel * (self.first_row / last_first_row) as f32;
            let handle =
                Rect::from_min_size(pos2(bar.left() + 3.0, top), vec2(SCROLL_BAR_WIDTH - 4.0, handle_height));
            ui.painter().rect_filled(handle, 3.0, ui.visuals().weak_text_color().gamma_multiply(0.6));
        }
    }
}

impl Heading {
    fn align(&self) -> Align {
        if self.width.is_some() { Align::Max } else { Align::Min }
    }
}

fn columns(headings: &[Heading], room: Rangef) -> Vec<Rangef> {
    let fixed = |count: usize| headings[..count].iter().filter_map(|heading| heading.width).sum::<f32>();
    let count =
        (1..=headings.len()).rfind(|count| fixed(*count) + MIN_TEXT_WIDTH <= room.span()).unwrap_or(1);
    let lay_out = |left: &mut f32, heading: &Heading| {
        let start = std::mem::replace(left, *left + heading.width.unwrap_or(room.span() - fixed(count)));
        Some(Rangef::new(start, *left))
    };
    headings[..count].iter().scan(room.min, lay_out).collect()
}

fn row_ui(
    ui: &Ui,
    rect: Rect,
    index: usize,
    row: &Row,
    headings: &[Heading],
    columns: &[Rangef],
) -> Option<Click> {
    let mut response = ui.interact(rect, ui.id().with(("row", index)), Sense::click());
    response.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, row.cells.join(" | ")));
    let fill = match (row.is_selected, response.hovered() || response.has_focus()) {
        (true, _) => theme::selected(ui),
        (false, true) => ui.visuals().widgets.inactive.weak_bg_fill,
        (false, false) if index % 2 == 1 => ui.visuals().faint_bg_color,
        (false, false) => Color32::TRANSPARENT,
    };
    ui.painter().rect_filled(rect, 0.0, fill);
    let (font, ink, mut click) = (TextStyle::Body.resolve(ui.style()), ui.visuals().text_color(), None);
    for ((cell, heading), column) in row.cells.iter().zip(headings).zip(columns) {
        let mut room = Rect::from_x_y_ranges(column.shrink(4.0), rect.y_range());
        if heading.width.is_none() {
            room.min.x += (row.depth as f32 * INDENT).min(room.width() / 2.0);
            if let Some(is_expanded) = row.is_expanded {
                let arrow = room.with_max_x(room.left() + INDENT + 3.0);
                let expander = ui.interact(arrow, response.id.with("expander"), Sense::click());
                expander.widget_info(|| {
                    WidgetInfo::labeled(
                        WidgetType::Button,
                        true,
                        format!("{} {cell}", if is_expanded { "Collapse" } else { "Expand" }),
                    )
                });
                fitted_text(
                    ui.painter(),
                    arrow.expand(4.0),
                    Align::Center,
                    if is_expanded { "⏷" } else { "⏵" },
                    font.clone(),
                    ink,
                );
                click = (expander.clicked() || response.double_clicked()).then_some(Click::Expander(index));
                room.min.x = arrow.right();
            }
            if let Some(colour) = row.swatch {
                ui.painter().rect_filled(
                    Rect::from_center_size(room.left_center() + vec2(6.0, 0.0), vec2(9.0, 9.0)),
                    2.0,
                    colour,
                );
                room.min.x += 15.0;
            }
        }
        if fitted_text(ui.painter(), room, heading.align(), cell, font.clone(), ink) {
            response = response.on_hover_text(vramtrace_text::words::inert(cell));
        }
    }
    click.or(response.clicked().then_some(Click::Row(index)))
}
