//! A flame graph that hangs from its root.

use egui::{Rect, ScrollArea, Sense, Stroke, StrokeKind, Ui, WidgetInfo, WidgetType, pos2, vec2};
use vramtrace_analysis::explore::{CallNode, CallTree, SiteId};
use vramtrace_text::words::{bytes, counted, inert};

use crate::scene::Scene;
use crate::widgets;

const BAR_HEIGHT: f32 = 22.0;
const MIN_BAR_WIDTH: f32 = 0.5;
const MIN_LABELLED_WIDTH: f32 = 26.0;
/// The selected site's calls get this much room, however little they hold.
const MIN_SELECTED_WIDTH: f32 = 150.0;

#[derive(Default)]
pub struct Flame {
    /// The path of the node that fills the width.
    zoomed: Option<u64>,
}

struct Bar<'a> {
    node: &'a CallNode,
    depth: usize,
    left: f32,
    width: f32,
}

impl Flame {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene<'_>, tree: &CallTree) {
        let zoomed = self.zoomed.and_then(|path| tree.0.iter().skip(1).find(|node| node.path == path));
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            let bars = lay_out(tree, zoomed, ui.available_width(), scene.selected.site);
            let rows = bars.iter().map(|bar| bar.depth + 1).max().unwrap_or(0);
            let (area, _) =
                ui.allocate_exact_size(vec2(ui.available_width(), rows as f32 * BAR_HEIGHT), Sense::hover());
            for Bar { node, depth, left, width } in bars {
                let rect = Rect::from_min_size(
                    pos2(area.left() + left, area.top() + depth as f32 * BAR_HEIGHT),
                    vec2(width, BAR_HEIGHT),
                );
                if ui.is_rect_visible(rect) {
                    self.bar_ui(ui, scene, node, rect);
                }
            }
            match zoomed {
                Some(_) => self.zoomed = self.zoomed.filter(|_| !ui.button("Show all").clicked()),
                None => _ = ui.weak("Click a call to select its line. Double-click to widen it."),
            }
        });
    }

    fn bar_ui(&mut self, ui: &Ui, scene: &mut Scene<'_>, node: &CallNode, rect: Rect) {
        let response = ui.interact(rect, ui.id().with(node.path), Sense::click());
        let description = || {
            format!(
                "{}: {} in {}",
                inert(node.frame.description()),
                bytes(node.holding.bytes),
                counted(node.holding.count, "block")
            )
        };
        response.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, description()));
        // The libraries' frames are fainter, so that the user's own line stands out.
        let own_colour = scene
            .colour(node.site)
            .lerp_to_gamma(ui.visuals().panel_fill, if node.frame.is_own { 0.0 } else { 0.45 });
        let fill = if node.is_one_site { own_colour } else { ui.visuals().widgets.inactive.bg_fill };
        let inner =
            Rect::from_min_size(rect.min, vec2((rect.width() - 1.0).max(MIN_BAR_WIDTH), BAR_HEIGHT - 1.0));
        ui.painter().rect_filled(inner, 2.0, fill);
        let is_selected = node.is_one_site
            && scene.selected.site == Some(node.site)
            && scene.exploration.sites.id(&node.frame) == Some(node.site);
        if is_selected || response.hovered() || response.has_focus() {
            ui.painter().rect_stroke(
                inner,
                2.0,
                Stroke::new(2.0, ui.visuals().strong_text_color()),
                StrokeKind::Inside,
            );
        }
        if rect.width() >= MIN_LABELLED_WIDTH {
            widgets::bar_label(
                ui,
                ui.painter(),
                inner,
                &node.frame.placed_description(),
                &bytes(node.holding.bytes),
                fill,
            );
        }
        if response.clicked() {
            scene.select_site(node.site);
        }
        if response.double_clicked() {
            self.zoomed = Some(node.path).filter(|path| self.zoomed != Some(*path));
            ui.ctx().request_repaint();
        }
        response.on_hover_ui(|ui| {
            ui.label(description());
            node.frame.source_text.iter().for_each(|text| _ = ui.monospace(inert(text)));
        });
    }
}

fn lay_out<'a>(
    tree: &'a CallTree,
    zoomed: Option<&'a CallNode>,
    width: f32,
    selected: Option<SiteId>,
) -> Vec<Bar<'a>> {
    let root = zoomed.unwrap_or(&tree.0[0]);
    let widened = selected.map(|site| tree.way_to(site, root)).unwrap_or_default();
    let share = |node: &CallNode| node.holding.bytes.0 as f64 / root.holding.bytes.0.max(1) as f64;
    let own = widened.last().map_or(width, |node| (share(node) * f64::from(width)) as f32);
    let extra = (MIN_SELECTED_WIDTH.min(width / 3.0) - own).max(0.0);
    let mut bars: Vec<_> = zoomed.map(|node| Bar { node, depth: 0, left: 0.0, width }).into_iter().collect();
    let mut pending = vec![(root, bars.len(), 0.0, f64::from(width - extra))];
    while let Some((parent, depth, mut left, whole)) = pending.pop() {
        for node in parent.children.iter().map(|child| &tree.0[*child]) {
            let position = widened.iter().position(|other| other.path == node.path);
            let width = (share(node) * whole) as f32 + position.map_or(0.0, |_| extra);
            if width >= MIN_BAR_WIDTH {
                bars.push(Bar { node, depth, left, width });
                // The calls below the site's own are widened with it.
                let is_sites_own = position.is_some_and(|position| position + 1 == widened.len());
                pending.push((
                    node,
                    depth + 1,
                    left,
                    if is_sites_own { f64::from(width) / share(node) } else { whole },
                ));
            }
            left += width;
        }
    }
    bars
}
