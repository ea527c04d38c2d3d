//! The viewer in `egui_kittest`, with the moves that a person makes.

use std::path::PathBuf;

use egui::{Event, Key, Modifiers, PointerButton, Pos2, Rect, pos2, vec2};
use egui_kittest::Harness;
use egui_kittest::kittest::{NodeT, Queryable};
use vramtrace_viewer::{App, Options};

use crate::support::eventually;

pub struct Window(pub Harness<'static, Option<App>>);

impl Window {
    pub fn open(file: PathBuf) -> Self {
        Self::with(Options { files: vec![file], ..Options::default() })
    }

    pub fn with(options: Options) -> Self {
        let mut window = Self::loading(options);
        window.settle();
        window
    }

    /// It has drawn one frame, and waited for nothing.
    pub fn loading(options: Options) -> Self {
        let show = move |context: &egui::Context, app: &mut Option<App>| {
            app.get_or_insert_with(|| App::new(context, options.clone())).show(context)
        };
        Self(Harness::builder().with_size(vec2(1280.0, 720.0)).with_max_steps(1).build_state(show, None))
    }

    pub fn settle(&mut self) {
        eventually(|| {
            (0..3).all(|_| {
                self.0.step();
                self.0.state().as_ref().is_some_and(App::is_settled)
            })
        });
    }

    /// All that a screen reader would find.
    pub fn texts(&self) -> Vec<String> {
        let nodes = self.0.root().children_recursive();
        nodes.filter_map(|node| node.accesskit_node().label().or(node.accesskit_node().value())).collect()
    }

    pub fn shows(&self, part: &str) -> bool {
        self.texts().iter().any(|text| text.contains(part))
    }

    /// The first text with `part` in it.
    #[track_caller]
    pub fn read(&self, part: &str) -> String {
        let found = self.texts().into_iter().find(|text| text.contains(part));
        found.unwrap_or_else(|| panic!("no {part:?} in {:#?}", self.texts()))
    }

    #[track_caller]
    pub fn rect_of(&self, part: &str) -> Rect {
        self.read(part);
        let exact = self.0.query_all_by_label(part).last();
        exact.or(self.0.query_all_by_label_contains(part).next()).unwrap().rect()
    }

    #[track_caller]
    pub fn click(&mut self, part: &str) {
        let position = self.rect_of(part).center();
        self.drag(position, position, PointerButton::Primary);
    }

    /// A point of the timeline, by its shares of the width and of the height from the bottom.
    pub fn in_timeline(&self, across: f32, up: f32) -> Pos2 {
        let plot = self.rect_of("Timeline from");
        pos2(plot.left() + plot.width() * across, plot.bottom() - plot.height() * up)
    }

    pub fn drag(&mut self, from: Pos2, to: Pos2, button: PointerButton) {
        let press = |pos, pressed| Event::PointerButton { pos, button, pressed, modifiers: Modifiers::NONE };
        let moves = [from.lerp(to, 0.5), to].into_iter().filter(|_| from != to).map(Event::PointerMoved);
        self.send(
            [Event::PointerMoved(from), press(from, true)].into_iter().chain(moves).chain([press(to, false)]),
        );
    }

    pub fn press(&mut self, key: Key) {
        self.0.key_press(key);
        self.settle();
    }

    /// One frame for each.
    pub fn send(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.0.input_mut().events.push(event);
            self.0.step();
        }
        self.settle();
    }
}
