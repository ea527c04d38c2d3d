//! Single allocations as bars, once there are few enough in view.

use egui::{Color32, Painter, Pos2, Rect, Sense, Stroke, StrokeKind, Ui, WidgetInfo, WidgetType, vec2};
use vramtrace_analysis::explore::Allocation;
use vramtrace_text::words::{bytes, counted};

use super::view::Plot;
use crate::scene::Scene;
use crate::widgets;

/// They are shown from this many calls down.
pub const MAX_CALLS: usize = 600;
const MAX_LANE_HEIGHT: f32 = 16.0;
const MIN_BAR_WIDTH: f32 = 2.0;
/// A block that is used more often has only its latest uses marked.
const MAX_USES: usize = 2000;

/// Returns the block at `pointer`.
pub fn show(
    ui: &Ui,
    area: Rect,
    plot: &Plot,
    blocks: &[Allocation],
    scene: &Scene<'_>,
    pointer: Option<Pos2>,
) -> Option<Allocation> {
    let painter = ui.painter_at(area);
    painter.rect_filled(area, 0.0, ui.visuals().extreme_bg_color);
    let description = format!("{} came or went in this view", counted(blocks.len() as u64, "block"));
    ui.interact(area, ui.id().with("lifetimes"), Sense::hover())
        .widget_info(|| WidgetInfo::labeled(WidgetType::Label, true, &description));
    ui.painter().text(
        area.left_top() + vec2(-5.0, 2.0),
        egui::Align2::RIGHT_TOP,
        "blocks",
        widgets::small_font(ui),
        ui.visuals().weak_text_color(),
    );

    let mut lane_ends = Vec::<f32>::new();
    let mut place = |block: &Allocation| {
        let left = plot.x(block.start).max(area.left() - 2.0);
        let right = block.free.map_or(area.right() + 2.0, |(end, _)| {
            plot.x(end).clamp(left + MIN_BAR_WIDTH, (area.right() + 2.0).max(left + MIN_BAR_WIDTH))
        });
        let lane = lane_ends.iter().position(|end| *end < left).unwrap_or(lane_ends.len());
        lane_ends.resize(lane_ends.len().max(lane + 1), 0.0);
        lane_ends[lane] = right + 1.0;
        (left..=right, lane as f32)
    };
    let placed: Vec<_> = blocks.iter().map(&mut place).collect();
    let height = ((area.height() - 4.0) / lane_ends.len() as f32).min(MAX_LANE_HEIGHT);
    let mut hovered = None;
    for (block, (across, lane)) in blocks.iter().zip(placed) {
        let top = area.top() + 2.0 + lane * height;
        let bar = Rect::from_x_y_ranges(across, top..=top + if height > 3.0 { height - 1.0 } else { height });
        let site = scene.exploration.sites.of_stack(block.origin.stack);
        painter.rect_filled(bar, 1.0, scene.colour(site));
        if bar.width() > 60.0 && height >= 12.0 {
            let name = scene.exploration.sites.get(site).short_label();
            widgets::bar_label(ui, &painter, bar, &name, &bytes(block.size), scene.colour(site));
        }
        mark_uses(&painter, bar, plot, scene, block);
        let is_hovered =
            hovered.is_none() && pointer.is_some_and(|pointer| bar.expand2(vec2(1.0, 0.5)).contains(pointer));
        if is_hovered || scene.selected.block == Some(*block) {
            painter.rect_stroke(
                bar,
                1.0,
                Stroke::new(1.5, ui.visuals().strong_text_color()),
                StrokeKind::Outside,
            );
        }
        hovered = hovered.or(is_hovered.then_some(*block));
    }
    hovered
}

fn mark_uses(painter: &Painter, bar: Rect, plot: &Plot, scene: &Scene<'_>, block: &Allocation) {
    let uses = scene.exploration.uses(scene.selected.place, block).into_iter().flatten().take(MAX_USES);
    let mut places: Vec<_> =
        uses.map(|used| plot.x(used.time).round()).filter(|x| plot.rect.x_range().contains(*x)).collect();
    places.dedup();
    for x in places {
        let mark = Rect::from_x_y_ranges(x - 1.0..=x + 1.0, bar.y_range());
        painter.rect(mark, 0.0, Color32::BLACK, Stroke::new(0.5, Color32::WHITE), StrokeKind::Outside);
    }
}
