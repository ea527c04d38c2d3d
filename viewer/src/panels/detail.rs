//! The selected site or block: its source, tags and stacks.

use egui::{Button, Frame, Label, RichText, ScrollArea, Ui, WidgetInfo, WidgetType};
use vramtrace_analysis::explore::{Allocation, Detail, Focus, Lens, SiteId};
use vramtrace_analysis::{Site, StackLine};
use vramtrace_render::Label as _;
use vramtrace_text::words::{bytes, count, counted, inert};

use super::allocations::address;
use crate::job::Job;
use crate::scene::Scene;
use crate::source::{self, Excerpt};
use crate::{editor, theme, widgets};

const VALUES_PER_KEY: usize = 4;

#[derive(Default)]
pub struct State {
    detail: Job<(u64, SiteId, Option<Allocation>), Option<Detail>>,
    excerpt: Job<Site, Excerpt>,
    /// A frame of a site's stack that was clicked, to show its source instead.
    frame: Option<(SiteId, Site)>,
    editor_error: Option<String>,
}

impl State {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene<'_>, editor_command: &str) {
        ui.add_space(6.0);
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            let Some(id) = scene.selected.site else {
                ui.weak("Click a finding, a band of the timeline or a call to see its line.");
                return;
            };
            let (exploration, place, block) =
                (scene.exploration.clone(), scene.selected.place, scene.selected.block);
            let detail = self
                .detail
                .get(scene.workers, (scene.version, id, block), move || exploration.detail(place, id, block));
            let is_current = self.detail.key().is_some_and(|(_, site, of)| (*site, *of) == (id, block));
            self.frame.take_if(|(site, _)| *site != id);

            heading_ui(ui, scene, id);
            let shown =
                self.frame.as_ref().map_or(scene.exploration.sites.get(id), |(_, frame)| frame).clone();
            self.source_ui(ui, scene, &shown, editor_command);
            block.inspect(|block| block_ui(ui, scene, block));
            let Some(detail) = detail.as_deref().and_then(Option::as_ref).filter(|_| is_current) else {
                return;
            };
            tags_ui(ui, detail);
            let stacks =
                [("Allocated by", Some(&detail.allocation_stack)), ("Freed by", detail.free_stack.as_ref())];
            for (title, stack) in
                stacks.into_iter().take(if block.is_some_and(|block| block.is_freed_later) { 1 } else { 2 })
            {
                if let Some(frame) = stack_ui(ui, title, stack, &shown) {
                    self.frame = Some((id, frame.clone()));
                }
            }
        });
    }

    fn source_ui(&mut self, ui: &mut Ui, scene: &Scene<'_>, site: &Site, editor_command: &str) {
        let own = site.clone();
        let excerpt = self
            .excerpt
            .get(scene.workers, site.clone(), move || source::excerpt(&own))
            .filter(|_| self.excerpt.key() == Some(site));
        let Some(excerpt) = excerpt else { return };
        if site != scene.exploration.sites.get(scene.selected.site.unwrap_or_default()) {
            ui.add(Label::new(inert(format_args!("Showing {}", site.label()))).truncate());
        }
        if !excerpt.lines.is_empty() {
            Frame::new().fill(ui.visuals().extreme_bg_color).inner_margin(4.0).corner_radius(3.0).show(
                ui,
                |ui| {
                    ui.set_width(ui.available_width());
                    ui.spacing_mut().item_spacing.y = 1.0;
                    ui.spacing_mut().interact_size.y = 0.0;
                    for (number, text) in &excerpt.lines {
                        line_ui(ui, *number, text, Some(*number) == site.line);
                    }
                },
            );
        }
        excerpt.caveat.inspect(|caveat| _ = ui.weak(*caveat));
        ui.horizontal(|ui| {
            if ui.button(if site.line.is_some() { "Copy file:line" } else { "Copy" }).clicked() {
                ui.ctx().copy_text(inert(site.label()));
            }
            let target = excerpt.path.as_ref().zip(site.line);
            if let (true, Some((path, line))) =
                (ui.add_enabled(target.is_some(), Button::new("Open in editor")).clicked(), target)
            {
                self.editor_error = editor::open(editor_command, path, line).err();
            }
        });
        self.editor_error.iter().for_each(|error| _ = ui.colored_label(theme::alarm(ui), error));
    }
}

fn line_ui(ui: &mut Ui, number: u32, text: &str, is_the_line: bool) {
    let code = |text: String| RichText::new(text).monospace().size(11.0);
    ui.horizontal_top(|ui| {
        ui.label(code(format!("{number:>4}")).weak());
        if is_the_line {
            let label =
                ui.add(Label::new(code(inert(text)).strong().background_color(theme::selected(ui))).wrap());
            label.widget_info(|| {
                WidgetInfo::labeled(WidgetType::Label, true, format!("Line {number}: {}", text.trim()))
            });
        } else {
            ui.add(Label::new(code(inert(text)).weak()).truncate());
        }
    });
}

fn heading_ui(ui: &mut Ui, scene: &Scene<'_>, id: SiteId) {
    let site = scene.exploration.sites.get(id);
    ui.horizontal(|ui| {
        widgets::swatch(ui, scene.colour(id));
        ui.add(Label::new(RichText::new(inert(site.label())).strong().size(14.0)).wrap());
    });
    ui.horizontal_wrapped(|ui| {
        if let Some(verdict) = scene.held.verdicts.of(site) {
            ui.label(RichText::new(verdict.label()).strong().color(theme::verdict(ui, verdict)));
        }
        if let Some(leak) = scene.held.verdicts.leaks.iter().find(|leak| leak.site.key() == site.key()) {
            ui.label(format!("Gained {}.", bytes(leak.bytes)));
        }
        if let Some(holders) =
            scene.holders.filter(|holders| [Lens::Everything, Lens::Site(id)].contains(&holders.lens))
        {
            let held = holders.by_site.get(&id).copied().unwrap_or_default();
            let when = if holders.focus == Focus::Peak {
                "the peak".to_owned()
            } else {
                widgets::moment(scene.clock(), holders.time)
            };
            ui.label(match held.count {
                0 => format!("Holds nothing at {when}."),
                blocks => format!("Holds {} in {} at {when}.", bytes(held.bytes), counted(blocks, "block")),
            });
        }
    });
}

fn block_ui(ui: &mut Ui, scene: &mut Scene<'_>, block: &Allocation) {
    ui.separator();
    ui.strong(format!("This block: {} bytes, by {}", count(block.size.0), block.origin.api.name()));
    ui.horizontal_wrapped(|ui| {
        let mut jump = |ui: &mut Ui, what: &str, time| {
            if ui
                .link(format!("{what} at {}", widgets::moment(scene.clock(), time)))
                .on_hover_text("Select that moment")
                .clicked()
            {
                scene.next.focus = Focus::At(time);
            }
        };
        jump(ui, "Allocated", block.start);
        match block.free {
            Some((end, _)) => jump(ui, "Freed", end),
            None => _ = ui.label(vramtrace_render::capitalised(Scene::no_free_in_words(block))),
        }
    });
    scene.uses_in_words(block).into_iter().for_each(|uses| _ = ui.label(uses));
    let (thread, stream) =
        (scene.exploration.thread_label(block.origin.thread), scene.exploration.stream_label(&block.origin));
    ui.weak(inert(format_args!("Address {}, on {thread}, {stream}", address(block.address.0))));
}

fn tags_ui(ui: &mut Ui, detail: &Detail) {
    let tags: Vec<_> = detail.tags.iter().collect();
    if !tags.is_empty() {
        ui.separator();
        ui.strong("Tags");
    }
    for same_key in tags.chunk_by(|a, b| a.key == b.key) {
        let values: Vec<_> = same_key.iter().take(VALUES_PER_KEY).map(|tag| &*tag.value).collect();
        let more = Some(same_key.len() - values.len())
            .filter(|more| *more > 0)
            .map_or(String::new(), |more| format!(" and {more} more"));
        ui.label(inert(format_args!("{}={}{more}", same_key[0].key, values.join(", "))));
    }
}

/// Returns the frame that was clicked.
fn stack_ui<'a>(
    ui: &mut Ui,
    title: &str,
    stack: Option<&'a Vec<StackLine>>,
    shown: &Site,
) -> Option<&'a Site> {
    ui.separator();
    ui.strong(title);
    let mut clicked = None;
    ui.scope(|ui| {
        ui.spacing_mut().item_spacing.y = 0.0;
        for line in stack.into_iter().flatten() {
            match line {
                StackLine::Frame(site) => {
                    let text = RichText::new(inert(site.placed_description()));
                    let text = if site.is_own { text.strong() } else { text };
                    let response = ui.add(Button::selectable(**site == *shown, text).truncate().small());
                    if response.on_hover_text(inert(site.description())).clicked() {
                        clicked = Some(&**site);
                    }
                }
                StackLine::Folded(frames) => {
                    _ = ui.weak(format!(" … {}", counted(*frames as u64, "folded frame")))
                }
                StackLine::Truncated => _ = ui.weak(" … deeper than the recorder's limit"),
            }
        }
    });
    match stack {
        None => _ = ui.weak("Nothing: no free was recorded."),
        Some(lines) if lines.is_empty() => _ = ui.weak("Unknown."),
        Some(_) => {}
    }
    clicked
}
