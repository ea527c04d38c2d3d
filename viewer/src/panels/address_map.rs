//! The blocks inside each slab or pool at the selected moment, and the gaps between them.

use egui::{Rect, ScrollArea, Sense, Stroke, StrokeKind, Ui, WidgetInfo, WidgetType, vec2};
use vramtrace_analysis::explore::{AddressMap, Allocation, Focus, Pin, Region};
use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, counted, inert};

use crate::job::Job;
use crate::scene::Scene;
use crate::{theme, widgets};

const ROW_HEIGHT: f32 = 20.0;
const FIGURES_WIDTH: f32 = 170.0;
const MIN_BLOCK_WIDTH: f32 = 2.0;
const PINS_LISTED: usize = 3;
/// A region of more bytes takes several rows, up to this many.
const MAX_ROWS_OF_REGION: u64 = 16;
const BYTES_PER_ROW: u64 = 256 << 20;

#[derive(Default)]
pub struct State(Job<(u64, Focus), Option<AddressMap>>);

impl State {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene<'_>) {
        let (exploration, place, focus) =
            (scene.document.at_focus.clone(), scene.selected.place, scene.selected.focus);
        let found = self.0.get(scene.workers, (scene.document.focus_version, focus), move || {
            exploration.address_map(place, focus)
        });
        let Some(map) = found.as_deref().and_then(Option::as_ref) else {
            let is_waiting = self.0.is_running() || scene.is_decoding;
            ui.weak(if is_waiting {
                "Looking for the blocks…"
            } else {
                "The events of that time are not here."
            });
            return;
        };
        summary_ui(ui, scene, map);
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            map.regions.iter().for_each(|region| region_ui(ui, scene, region, &map.pins));
        });
    }
}

fn summary_ui(ui: &mut Ui, scene: &mut Scene<'_>, map: &AddressMap) {
    let when = widgets::moment(scene.clock(), map.time);
    if map.regions.is_empty() {
        ui.label(format!("At {when}, no block here lies in a pool or in a framework's slab."));
        return;
    }
    let [size, idle] = [Region::size, Region::idle].map(|figure| bytes(map.regions.iter().map(figure).sum()));
    let regions = if map.is_inferred {
        "the pools' chunks that have a block".to_owned()
    } else {
        counted(map.regions.len() as u64, "slab")
    };
    ui.label(format!(
        "At {when}: {idle} of {size} is idle in {regions}. The largest request that would fit is {}.",
        bytes(map.largest_gap())
    ));
    if map.is_inferred {
        ui.weak("Chunks are inferred from the addresses. Those without a block are in the ledger.");
    }
    if map.outside.0 > 0 {
        ui.weak(format!("{} is in blocks outside them.", bytes(map.outside)));
    }
    for Pin { block, gap } in map.pins.iter().take(PINS_LISTED) {
        let site = scene.exploration.sites.get(scene.exploration.sites.of_stack(block.origin.stack));
        let text = inert(format_args!(
            "{} from {} pins a gap of {}",
            bytes(block.size),
            site.short_label(),
            bytes(*gap)
        ));
        if ui.link(text).clicked() {
            scene.select_block(*block);
        }
    }
    ui.add_space(4.0);
}

fn region_ui(ui: &mut Ui, scene: &mut Scene<'_>, region: &Region, pins: &[Pin]) {
    let rows = region.size().0.div_ceil(BYTES_PER_ROW).clamp(1, MAX_ROWS_OF_REGION);
    let (whole, response) =
        ui.allocate_exact_size(vec2(ui.available_width(), rows as f32 * ROW_HEIGHT), Sense::click());
    if !ui.is_rect_visible(whole) {
        return;
    }
    let figures = format!("{} idle of {}", bytes(region.idle()), bytes(region.size()));
    response.widget_info(|| {
        WidgetInfo::labeled(WidgetType::Other, true, format!("{:#x}: {figures}", region.addresses.start))
    });
    let (area, painter) = (whole.with_min_x(whole.left() + FIGURES_WIDTH), ui.painter());
    painter.text(
        whole.left_top() + vec2(0.0, 3.0),
        egui::Align2::LEFT_TOP,
        figures,
        widgets::small_font(ui),
        ui.visuals().text_color(),
    );

    let per_row = region.size().0.max(1) as f64 / rows as f64;
    // A block that runs past the end of a row goes on in the next.
    let pieces = |start: u64, size: Bytes| {
        let from = (start - region.addresses.start) as f64 / per_row;
        let to = (from + size.0 as f64 / per_row).min(rows as f64);
        (from as u64..to.ceil() as u64).map(move |row| {
            let x = |at: f64| area.left() + area.width() * (at - row as f64).clamp(0.0, 1.0) as f32;
            let (top, left) =
                (area.top() + row as f32 * ROW_HEIGHT, x(from).min(area.right() - MIN_BLOCK_WIDTH));
            Rect::from_x_y_ranges(
                left..=x(to).max(left + MIN_BLOCK_WIDTH),
                top + 1.0..=top + ROW_HEIGHT - 1.0,
            )
        })
    };
    let outline = ui.visuals().widgets.noninteractive.bg_stroke;
    for row in pieces(region.addresses.start, region.size()) {
        painter.rect(row, 0.0, ui.visuals().extreme_bg_color, outline, StrokeKind::Outside);
    }
    let (mut pointed, mut last_drawn) = (None::<&Allocation>, Rect::NOTHING);
    for block in &region.blocks {
        let (site, is_selected) =
            (scene.exploration.sites.of_stack(block.origin.stack), scene.selected.block == Some(*block));
        let mut is_labelled = false;
        for rect in pieces(block.address.0, block.size) {
            // Many blocks may share a pixel.
            if is_selected || !last_drawn.expand(0.5).contains_rect(rect) {
                last_drawn = rect;
                let inner = if rect.width() > 2.0 * MIN_BLOCK_WIDTH {
                    rect.with_max_x(rect.right() - 1.0)
                } else {
                    rect
                };
                painter.rect_filled(inner, 0.0, scene.colour(site));
                if rect.width() > 70.0 && !std::mem::replace(&mut is_labelled, true) {
                    let name = scene.exploration.sites.get(site).short_label();
                    widgets::bar_label(ui, painter, inner, &name, &bytes(block.size), scene.colour(site));
                }
            }
            let is_pin = pins.iter().take(PINS_LISTED).any(|pin| pin.block == *block);
            if is_selected || is_pin {
                let colour = if is_selected { ui.visuals().strong_text_color() } else { theme::alarm(ui) };
                painter.rect_stroke(
                    rect.expand2(vec2(2.0, 0.0)),
                    0.0,
                    Stroke::new(1.5, colour),
                    StrokeKind::Middle,
                );
            }
            if response.hover_pos().is_some_and(|pointer| rect.expand(1.0).contains(pointer)) {
                pointed = pointed.filter(|other| other.size < block.size).or(Some(block));
            }
        }
    }
    if let Some(block) = pointed
        && response.on_hover_ui_at_pointer(|ui| scene.block_tooltip(ui, block)).clicked()
    {
        scene.select_block(*block);
    }
}
