//! Live bytes on real time, with NVML's readings over them.

mod axes;
mod bands;
mod input;
mod legend;
mod lifetimes;
pub mod log;
mod overlays;
mod view;

use egui::{
    Align, Button, Color32, ComboBox, Label, Layout, Rect, RichText, Sense, Stroke, Ui, WidgetInfo,
    WidgetType, vec2,
};
use vramtrace_analysis::explore::{Exploration, Focus, Grouping, Lens, SiteId, Stacking};
use vramtrace_analysis::{Basis, Ledger, Owner, Verdict};
use vramtrace_format::{Bytes, Nanos};
use vramtrace_text::words::inert;

pub use view::View;

use crate::job::Job;
use crate::scene::{Filter, Scene};
use crate::widgets;
use bands::{Columns, Layers};
use legend::Curve;
use view::Plot;

const SIZE_AXIS_WIDTH: f32 = 66.0;
const TIME_AXIS_HEIGHT: f32 = 19.0;
const LEGEND_HEIGHT: f32 = 20.0;
const LIFETIMES_SHARE: f32 = 0.4;
/// From this share of the peak, a scale from zero would show a flat line.
const MOSTLY_WEIGHTS: f64 = 0.85;
/// A curve that would squeeze the bands by more than this is left off the scale.
const MAX_CURVE_FACTOR: u64 = 8;
const HINT: &str = "Wheel: zoom · Right-drag: pan · Drag: range · Click: moment · F1: keys";
const ESTIMATE_COLOUR: Color32 = Color32::from_rgb(0xe0, 0x3a, 0x8c);
const BASELINE_COLOUR: Color32 = Color32::from_rgb(0xaa, 0x66, 0xff);

#[derive(Clone, Copy, Default, PartialEq)]
enum Scale {
    #[default]
    FromZero,
    /// Small changes above large weights.
    Changes,
    WholeCard,
}

#[derive(Default)]
pub struct Timeline {
    grouping: Grouping,
    /// The bands are then the ledger's lines, and the live bytes are a curve.
    by_ledger: bool,
    /// A framework's heap has that, and no NVML.
    shows_reserved: bool,
    /// `None` until it has been chosen, by the user or by the first picture.
    scale: Option<Scale>,
    stacking: Job<(u64, Grouping, Lens, Option<SiteId>), Stacking>,
    /// It leaves out memory, so the curves of the whole would not fit it.
    is_filtered: bool,
    columns: Option<Columns>,
    range_anchor: Option<Nanos>,
    /// The focus of the last frame. A new one is brought into view.
    shown_focus: Focus,
}

impl Timeline {
    pub fn has_picture(&self) -> bool {
        self.columns.is_some()
    }

    /// Keeps the settings that make sense anywhere.
    pub fn for_another_place(&self) -> Self {
        let grouping =
            if let Grouping::Tag(_) = self.grouping { Grouping::Site } else { self.grouping.clone() };
        Self { grouping, ..Self::default() }
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        scene: &mut Scene<'_>,
        view: &mut View,
        baseline: Option<&Exploration>,
    ) {
        let (place, duration) = (scene.selected.place, scene.exploration.recording.duration);
        let clock = scene.clock();
        self.shows_reserved = matches!(scene.memory.heap.owner, Owner::Framework(_));
        ui.add_space(2.0);
        self.controls_ui(ui, scene, view);
        let (whole, _) = ui.allocate_exact_size(ui.available_size(), Sense::hover());
        let (chart, legend_area) = whole.split_top_bottom_at_y(whole.bottom() - LEGEND_HEIGHT);
        let area = Rect::from_min_max(
            chart.min + vec2(SIZE_AXIS_WIDTH, overlays::FLAG_HEIGHT),
            chart.max - vec2(0.0, TIME_AXIS_HEIGHT),
        );
        let response = ui.interact(area, ui.id().with("plot"), Sense::click_and_drag() - Sense::FOCUSABLE);
        let plot_for = |view: &View| Plot {
            rect: area,
            clock,
            start: view.span(duration).0,
            end: view.span(duration).1,
            bottom: 0.0,
            top: 1.0,
        };
        self.bring_into_view(scene, view);
        input::mouse(ui, &response, &plot_for(view), view, &mut self.range_anchor, scene);
        input::keys(ui, view, scene);
        let mut plot = plot_for(view);
        let span = format!(
            "Timeline from {} to {}",
            widgets::moment(scene.clock(), plot.from()),
            widgets::moment(scene.clock(), plot.to())
        );
        response.widget_info(|| WidgetInfo::labeled(WidgetType::Other, true, &span));

        let blocks = scene
            .exploration
            .lifetimes(place, plot.from(), plot.to(), lifetimes::MAX_CALLS)
            .filter(|_| !view.is_whole());
        let lanes = area.with_min_y(area.bottom() - area.height() * LIFETIMES_SHARE);
        plot.rect.max.y = if blocks.is_some() { lanes.top() - 8.0 } else { area.bottom() };
        let painter = ui.painter_at(plot.rect);
        painter.rect_filled(plot.rect, 0.0, ui.visuals().extreme_bg_color);
        axes::time(ui, &plot, area.bottom());

        let (exploration, grouping) = (scene.exploration.clone(), self.grouping.clone());
        let extra = scene.selected.site.filter(|site| exploration.sites.slot(*site).is_none());
        let lens = match scene.selected.lens() {
            Lens::AboveSteady if grouping != Grouping::Site => Lens::Everything,
            Lens::Survivors => Lens::Everything,
            lens => {
                if self.by_ledger {
                    Lens::Everything
                } else {
                    lens
                }
            }
        };
        let key = (scene.document.view_version, grouping.clone(), lens, extra);
        let stacking = self
            .stacking
            .get(scene.workers, key, move || Stacking::new(exploration, place, &grouping, lens, extra));
        let Some(stacking) = stacking else { return };
        let columns = Columns::reuse_or_new(self.columns.take(), stacking, &plot);
        self.is_filtered = self.stacking.key().is_some_and(|(_, _, lens, _)| *lens != Lens::Everything);
        let baseline = baseline.filter(|_| !self.is_filtered);
        let ledgers = if self.is_filtered {
            Vec::new()
        } else {
            scene.exploration.ledgers(place, plot.from(), plot.to())
        };
        let layers = if self.by_ledger { columns.of_ledgers(&ledgers) } else { columns.of_live_bytes() };
        let earlier =
            baseline.and_then(|baseline| baseline.report.heap_named(&scene.memory.heap.name)?.held.as_ref());
        let earlier: Vec<_> = earlier
            .iter()
            .flat_map(|held| columns.edges.windows(2).map(|span| held.timeline.high(span[0], span[1])))
            .collect();
        if self.scale.is_none() {
            let is_mostly_weights =
                self.base(scene, &layers).0 as f64 > MOSTLY_WEIGHTS * scene.held.peak.bytes.0 as f64;
            self.scale = Some(if is_mostly_weights && scene.memory.allocations > 0 {
                Scale::Changes
            } else {
                Scale::FromZero
            });
            ui.ctx().request_repaint();
        }
        (plot.bottom, plot.top) = self.bounds(scene, &layers, &columns, &ledgers, &earlier);

        axes::sizes(ui, &plot);
        layers.paint(&painter, &plot, &columns, scene.selected.site);
        let mut curves = self.paint_curves(ui, &plot, &columns, &ledgers, &earlier);
        if let Some((what, size)) = self.estimate(scene) {
            let stroke = Stroke::new(2.0, ESTIMATE_COLOUR);
            let is_in_view = overlays::estimate(ui, &painter, &plot, what, size, stroke);
            curves.push(Curve { label: "estimate", is_in_view, stroke });
        }
        if !self.by_ledger {
            overlays::coarse_part(ui, &painter, &plot, scene.exploration.coarse_until());
        }
        // NVML's total has the driver's reserve in it, as the ledger does, and CUDA's has not.
        let by_nvml = ledgers
            .last()
            .filter(|_| self.by_ledger)
            .and_then(|ledger| Some(ledger.nvml_bytes? + ledger.free_bytes?));
        if let Some(capacity) = by_nvml.or(scene.memory.capacity_bytes).filter(|_| !self.is_filtered) {
            overlays::capacity(
                ui,
                &painter,
                &plot,
                if scene.memory.gpu().is_some() { "card" } else { "slabs" },
                capacity,
            );
        }
        let pointer =
            response.hover_pos().or(response.interact_pointer_pos()).filter(|_| !response.dragged());
        let block = blocks.and_then(|blocks| lifetimes::show(ui, lanes, &plot, &blocks, scene, pointer));
        let level_at = |x: f32| layers.columns[columns.index_at(&plot, x)].into_iter().flatten().sum();
        let moment = scene.holders.map(|holders| holders.time);
        overlays::selection(ui, &ui.painter_at(area), &plot, scene.selected.focus, moment, level_at);
        overlays::flags(ui, &plot, scene);
        legend::show(ui, legend_area.with_min_x(area.left()), scene, &layers, &curves);

        if let Some(block) = block {
            if response.on_hover_ui_at_pointer(|ui| scene.block_tooltip(ui, &block)).clicked() {
                scene.select_block(block);
            }
        } else if let Some(pointer) = pointer.filter(|pointer| plot.rect.contains(*pointer)) {
            let column = columns.index_at(&plot, pointer.x);
            let time = columns.slices[column].and_then(|slice| slice.time).unwrap_or(columns.edges[column]);
            let dead =
                columns.slices[column].map(|slice| slice.dead).filter(|dead| dead.0 > 0 && !self.by_ledger);
            if response
                .on_hover_ui_at_pointer(|ui| legend::tooltip_ui(ui, &layers, column, dead, &ledgers, clock))
                .clicked()
            {
                scene.next.focus = Focus::At(time);
                layers
                    .band_at(&plot, column, pointer.y)
                    .and_then(|band| layers.legend[band].site)
                    .inspect(|site| scene.select_site(*site));
            }
        }
        self.columns = Some(columns);
    }

    fn controls_ui(&mut self, ui: &mut Ui, scene: &mut Scene<'_>, view: &mut View) {
        let plain = [(Grouping::Site, "site"), (Grouping::Thread, "thread"), (Grouping::Stream, "stream")]
            .map(|(grouping, name)| (grouping, false, name.to_owned()));
        let keys = scene.exploration.tag_keys(scene.selected.place).into_iter();
        let by_tag = keys.map(|key| (Grouping::Tag(key.to_owned()), false, inert(format_args!("tag {key}"))));
        let by_ledger =
            scene.memory.heap.has_ledger().then(|| (Grouping::Site, true, "ledger line".to_owned()));
        let stackings: Vec<_> = plain.into_iter().chain(by_ledger).chain(by_tag).collect();
        let scales = [
            (Scale::FromZero, "from zero"),
            (Scale::Changes, "changes only"),
            (Scale::WholeCard, "full capacity"),
        ];
        ui.horizontal(|ui| {
            let is_chosen = |(grouping, by_ledger, _): &&(Grouping, bool, String)| {
                (grouping, *by_ledger) == (&self.grouping, self.by_ledger)
            };
            let chosen = stackings.iter().find(is_chosen).map_or("", |(.., name)| name);
            let label = ui.label("Stack by");
            let combo =
                ComboBox::from_id_salt("stacking").selected_text(chosen).truncate().show_ui(ui, |ui| {
                    for (grouping, by_ledger, name) in &stackings {
                        if ui.selectable_label(name == chosen, name).clicked() {
                            (self.grouping, self.by_ledger) = (grouping.clone(), *by_ledger);
                        }
                    }
                });
            combo.response.labelled_by(label.id);
            let label = ui.label("Scale");
            let combo = ComboBox::from_id_salt("scale")
                .selected_text(scales[self.scale.unwrap_or_default() as usize].1)
                .show_ui(ui, |ui| {
                    scales.into_iter().for_each(|(scale, name)| {
                        _ = ui.selectable_value(&mut self.scale, Some(scale), name)
                    });
                });
            combo.response.labelled_by(label.id);
            filter_ui(ui, scene);
            if ui.add_enabled(!view.is_whole(), Button::new("Whole run")).clicked() {
                *view = View::default();
            }
            if let Focus::Range(from, _) = scene.selected.focus
                && ui.button("Zoom to range").clicked()
            {
                input::zoom_to_selection(
                    view,
                    scene.selected.focus,
                    from,
                    scene.exploration.recording.duration,
                );
            }
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                ui.add(Label::new(RichText::new(HINT).font(widgets::small_font(ui)).weak()).truncate())
            });
        });
    }

    fn bring_into_view(&mut self, scene: &Scene<'_>, view: &mut View) {
        let (focus, duration) = (scene.selected.focus, scene.exploration.recording.duration);
        let time = match focus {
            _ if std::mem::replace(&mut self.shown_focus, focus) == focus => return,
            Focus::Peak => scene.held.peak_seconds * 1e9,
            Focus::At(time) => time.0 as f64,
            Focus::Range(..) => return,
        };
        let (start, end) = view.span(duration);
        if !(start.floor()..=end.ceil()).contains(&time) {
            view.show(time - (end - start) / 2.0, end - start, duration);
        }
    }

    /// The sizes at the bottom and the top of the plot.
    fn bounds(
        &self,
        scene: &Scene<'_>,
        layers: &Layers,
        columns: &Columns,
        ledgers: &[Ledger],
        earlier: &[Option<Bytes>],
    ) -> (f64, f64) {
        let live = columns.slices.iter().flatten().map(|slice| slice.total());
        let high =
            layers.totals().chain(live).chain(earlier.iter().flatten().copied()).max().unwrap_or_default();
        let estimate =
            self.estimate(scene).map(|(_, size)| size).filter(|size| size.0 / MAX_CURVE_FACTOR <= high.0);
        let with_readings =
            ledgers.iter().filter_map(self.nvml_figure()).chain(estimate).fold(high, Bytes::max);
        match self.scale.filter(|_| !self.is_filtered).unwrap_or_default() {
            Scale::Changes => {
                let low = self.base(scene, layers).0 as f64;
                let room = (high.0 as f64 - low).max(high.0 as f64 / 1000.0).max(16.0);
                // NVML's curve comes along if that leaves the changes a third of the height.
                let top = Some(with_readings.0 as f64)
                    .filter(|top| *top <= low + 3.0 * room)
                    .unwrap_or(high.0 as f64);
                ((low - room * 0.15).max(0.0), top + room * 0.3)
            }
            Scale::FromZero if with_readings.0 / MAX_CURVE_FACTOR > high.0 && high.0 > 0 => {
                (0.0, high.0 as f64 * 1.12)
            }
            Scale::FromZero => (0.0, with_readings.0.max(16) as f64 * 1.12),
            Scale::WholeCard => (
                0.0,
                scene.memory.capacity_bytes.unwrap_or_default().max(with_readings).0.max(16) as f64 * 1.05,
            ),
        }
    }

    /// The level that everything else stands on: that of the weights, where there are any.
    fn base(&self, scene: &Scene<'_>, layers: &Layers) -> Bytes {
        let one_off = scene
            .held
            .verdicts
            .settled
            .iter()
            .filter(|settled| settled.verdict == Verdict::OneOff && !self.by_ledger);
        let weights = one_off.map(|settled| settled.holding.bytes).reduce(|sum, more| sum + more);
        weights.into_iter().fold(layers.usual_floor(), Bytes::min)
    }

    /// The one that the bands compare with, if it is known: of the allocations, or of the whole process.
    fn estimate(&self, scene: &Scene<'_>) -> Option<(&'static str, Bytes)> {
        let against = scene.against.filter(|_| !self.is_filtered)?;
        let requested =
            against.requested.estimate_bytes.filter(|_| !self.by_ledger).map(|size| ("estimate", size));
        requested.or(against.total.estimate_bytes.map(|size| ("estimate for the whole process", size)))
    }

    /// The ledger's lines add up to the card's figure, and the live bytes are part of the process's.
    fn nvml_figure(&self) -> fn(&Ledger) -> Option<Bytes> {
        match (self.shows_reserved, self.by_ledger) {
            (true, _) => |ledger| Some(ledger.in_pools_and_live()),
            (_, true) => |ledger| ledger.nvml_bytes,
            _ => |ledger| ledger.process_bytes,
        }
    }

    fn paint_curves(
        &self,
        ui: &Ui,
        plot: &Plot,
        columns: &Columns,
        ledgers: &[Ledger],
        earlier: &[Option<Bytes>],
    ) -> Vec<Curve> {
        let is_in_view = |size: Bytes| size.0 > 0 && (plot.bottom..=plot.top).contains(&(size.0 as f64));
        let (painter, mut curves) = (ui.painter_at(plot.rect), Vec::new());
        if !self.by_ledger
            && let Some(stroke) = overlays::dead_memory(ui, plot, columns)
        {
            curves.push(Curve { label: "dead above this", is_in_view: true, stroke });
        }
        if let Some(last) = ledgers.iter().rfind(|ledger| self.nvml_figure()(ledger).is_some()) {
            let label = match last.process_basis {
                _ if self.shows_reserved => "reserved by PyTorch",
                _ if self.by_ledger => "NVML, the card",
                Basis::Inferred => "NVML, this process (inferred)",
                _ => "NVML, this process",
            };
            let stroke = Stroke::new(2.0, ui.visuals().strong_text_color());
            overlays::readings(&painter, plot, ledgers, self.nvml_figure(), stroke, self.shows_reserved);
            curves.push(Curve {
                label,
                stroke,
                is_in_view: ledgers.iter().filter_map(self.nvml_figure()).any(is_in_view),
            });
        }
        if self.by_ledger {
            let stroke = Stroke::new(1.0, ui.visuals().text_color());
            overlays::levels(
                &painter,
                plot,
                columns,
                |column| columns.slices[column].map(|slice| slice.total()),
                stroke,
            );
            curves.push(Curve {
                label: "live, from zero",
                stroke,
                is_in_view: columns.slices.iter().flatten().map(|slice| slice.total()).any(is_in_view),
            });
        }
        if !earlier.is_empty() {
            let stroke = Stroke::new(2.0, BASELINE_COLOUR);
            overlays::levels(&painter, plot, columns, |column| earlier[column], stroke);
            curves.push(Curve {
                label: "baseline",
                stroke,
                is_in_view: earlier.iter().flatten().copied().any(is_in_view),
            });
        }
        curves
    }
}

fn filter_ui(ui: &mut Ui, scene: &mut Scene<'_>) {
    let filters = [
        (Filter::Everything, "everything", "All live blocks"),
        (Filter::AboveSteady, "above the steady level", "Without the weights, and whatever else never goes"),
        (
            Filter::Survivors,
            "what outlived the range",
            "Drag a range. The flame graph then has what was made in it and kept.",
        ),
        (Filter::SelectedSite, "the selected site", "One line's blocks alone"),
    ];
    let label = ui.label("Show");
    let combo = ComboBox::from_id_salt("filter")
        .selected_text(filters[scene.selected.filter as usize].1)
        .show_ui(ui, |ui| {
            for (filter, name, meaning) in filters {
                ui.selectable_value(&mut scene.next.filter, filter, name).on_hover_text(meaning);
            }
        });
    combo.response.labelled_by(label.id);
}
