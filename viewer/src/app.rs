//! The window's state and layout.

use std::path::PathBuf;
use std::sync::Arc;

use egui::{CentralPanel, Context, Key, KeyboardShortcut, Modifiers, SidePanel, TopBottomPanel, Ui};
use serde::{Deserialize, Serialize};
use vramtrace_analysis::against::Against;
use vramtrace_analysis::explore::{Exploration, Focus, Holders, Lens, Period};
use vramtrace_analysis::{Flaw, HeapName, HeapReport};
use vramtrace_estimate::Expectation;
use vramtrace_format::{Nanos, Place, Process};

use crate::job::{Job, Workers};
use crate::loader::{Document, Loader, Status, Wish};
use crate::panels::toolbar::{self, Request, Slot};
use crate::panels::{
    address_map, allocations, answers, attribution, banners, compare, detail, estimate, help, lanes, leaks,
    ledger, savings, welcome,
};
use crate::ranks::{Rank, Ranks};
use crate::scene::{Scene, Selection};
use crate::timeline::log::Tracks;
use crate::timeline::{Timeline, View};
use crate::{Options, fonts, theme};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Tab {
    #[default]
    FlameGraph,
    CallTree,
    Leaks,
    Ledger,
    Allocations,
    Compare,
    Estimate,
    Savings,
    AddressMap,
}

const TABS: [(Tab, &str, Key); 9] = [
    (Tab::FlameGraph, "Flame graph", Key::Num1),
    (Tab::CallTree, "Call tree", Key::Num2),
    (Tab::Leaks, "Leaks", Key::Num3),
    (Tab::Ledger, "Ledger", Key::Num4),
    (Tab::Allocations, "Allocations", Key::Num5),
    (Tab::Compare, "Compare", Key::Num6),
    (Tab::Estimate, "Estimate", Key::Num7),
    (Tab::Savings, "Savings", Key::Num8),
    (Tab::AddressMap, "Addresses", Key::Num9),
];

/// egui remembers the theme and the sizes of the panels by itself.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Preferences {
    tab: Tab,
    /// Empty for whichever editor is found.
    editor_command: String,
}

pub struct App {
    options: Options,
    preferences: Preferences,
    workers: Workers,
    ranks: Ranks,
    baseline: Option<Loader>,
    follows: bool,
    /// `None` until the file has something to select.
    selection: Option<Selection>,
    /// The process that it is of. A server that restarts puts another at the same path.
    run: Option<Process>,
    view: View,
    panels: Panels,
    dialog: Option<(Slot, Job<(), Option<PathBuf>>)>,
    dialog_gave_nothing: bool,
    shows_help: bool,
    was_typing: bool,
    is_settled: bool,
}

/// All of it is about one place, and goes when another is selected.
#[derive(Default)]
struct Panels {
    place: Option<Place>,
    holders: Job<(u64, Focus, Lens), Option<Arc<Holders>>>,
    /// The parts of a large file that are shown have not been decoded yet.
    is_decoding: bool,
    against: Job<u64, Option<Against>>,
    timeline: Timeline,
    log: Tracks,
    attribution: attribution::State,
    allocations: allocations::State,
    address_map: address_map::State,
    compare: compare::State,
    detail: detail::State,
}

impl App {
    pub fn new(context: &Context, options: Options) -> Self {
        Self::with_preferences(context, options, Preferences::default())
    }

    pub(crate) fn with_preferences(
        context: &Context,
        options: Options,
        mut preferences: Preferences,
    ) -> Self {
        fonts::install(context);
        theme::install(context);
        options.theme.inspect(|theme| context.set_theme(*theme));
        let asked_for = options
            .baseline
            .as_ref()
            .map(|_| Tab::Compare)
            .or(options.estimate.as_ref().map(|_| Tab::Estimate));
        preferences.tab = options.tab.or(asked_for).unwrap_or(preferences.tab);
        Self {
            ranks: Ranks::open(context, &options.files, &options),
            baseline: options.baseline.clone().map(|path| Loader::start(context, path, &options, None)),
            options,
            preferences,
            workers: Workers::new(context.clone()),
            follows: true,
            selection: None,
            run: None,
            view: View::default(),
            panels: Panels::default(),
            dialog: None,
            dialog_gave_nothing: false,
            shows_help: false,
            was_typing: false,
            is_settled: false,
        }
    }

    /// Whether the last frame had everything that it was waiting for.
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// Whether a timeline has been drawn, if only from a preview.
    pub fn has_picture(&self) -> bool {
        self.panels.timeline.has_picture()
    }

    /// Why a file could not be read.
    pub fn error(&self) -> Option<String> {
        self.ranks.loaders.iter().chain(&self.baseline).find_map(|loader| loader.status().error)
    }

    pub(crate) fn preferences(&self) -> &Preferences {
        &self.preferences
    }

    pub fn show(&mut self, context: &Context) {
        let ranks = self.ranks.statuses();
        let current = ranks.get(self.ranks.chosen).map(|rank| rank.status.clone()).unwrap_or_default();
        let baseline = self.baseline.as_ref().map(Loader::status).unwrap_or_default();
        let before = (self.workers.idle_count(), self.selection);
        current.document.iter().for_each(|document| self.keep_selection_valid(&document.exploration));

        let mut requests = self.input_requests(context);
        TopBottomPanel::top("toolbar").show(context, |ui| {
            requests.extend(toolbar::show(
                ui,
                self.ranks.current(),
                &current,
                &mut self.follows,
                &mut self.preferences.editor_command,
            ));
        });
        banners::show(context, &current, &baseline, self.dialog_gave_nothing);
        let choice = (ranks.len() > 1).then(|| self.lanes_ui(context, &ranks)).flatten();
        match &current.document {
            Some(document) => requests.extend(self.document_ui(context, document, &baseline, &ranks)),
            None => {
                _ = CentralPanel::default().show(context, |ui| requests.extend(welcome::show(ui, &current)))
            }
        }
        help::show(context, &mut self.shows_help);

        let is_loading = choice.is_some()
            || self.panels.is_decoding
            || ranks
                .iter()
                .map(|rank| &rank.status)
                .chain([&baseline])
                .any(|status| status.progress.is_some());
        choice.into_iter().for_each(|choice| self.choose(&ranks, choice));
        let is_unchanged = before == (self.workers.idle_count(), self.selection);
        self.is_settled = !is_loading && before.0.is_some() && is_unchanged && requests.is_empty();
        if before.1 != self.selection || choice.is_some() || !requests.is_empty() {
            context.request_repaint();
        }
        requests.into_iter().for_each(|request| self.serve(context, request));
        self.ranks.loaders.iter().chain(&self.baseline).for_each(|loader| loader.set_following(self.follows));
        self.was_typing = context.wants_keyboard_input();
    }

    fn lanes_ui(&self, context: &Context, ranks: &[Rank]) -> Option<lanes::Choice> {
        let shown = ranks[self.ranks.chosen].status.document.as_ref().zip(self.selection);
        let device = shown.and_then(|(document, selection)| {
            document.exploration.memory(selection.place)?.heap.gpu_or_tensors()
        });
        let device = device.or(self.panels.log.chosen);
        TopBottomPanel::top("lanes")
            .show(context, |ui| lanes::show(ui, ranks, (self.ranks.chosen, device), self.view))
            .inner
    }

    /// The span in view and the selected moment stay the same on the job's clock.
    fn choose(&mut self, ranks: &[Rank], (rank, device): lanes::Choice) {
        let offsets = ranks[self.ranks.chosen].offset().zip(ranks[rank].offset());
        let (focus, view) = (self.selection.map(|selection| selection.focus).unwrap_or_default(), self.view);
        (self.ranks.chosen, self.selection, self.view, self.panels) =
            (rank, None, View::default(), Panels::default());
        let Some(exploration) = ranks[rank].status.document.as_ref().map(|document| &document.exploration)
        else {
            return;
        };
        self.run.clone_from(&exploration.recording.process);
        self.panels.log.chosen = device;
        let place = device
            .and_then(|index| exploration.report.heap_named(&HeapName::Gpu(index)))
            .map(HeapReport::place);
        self.selection = answers::opening_selection(exploration)
            .filter(|opening| Some(opening.place) == place)
            .or(place.map(|place| Selection { place, ..Selection::default() }));
        let (Some((before, after)), duration) = (offsets, exploration.recording.duration) else { return };
        if !view.is_whole() {
            let (start, end) = view.span(duration);
            self.view.show(start + before.0 as f64 - after.0 as f64, end - start, duration);
        }
        let shifted = |time: Nanos| {
            Some(time + before - after).filter(|own| time + before >= after && *own <= duration)
        };
        let kept = match focus {
            Focus::Peak => None,
            Focus::At(time) => shifted(time).map(Focus::At),
            Focus::Range(from, to) => shifted(from).zip(shifted(to)).map(|(from, to)| Focus::Range(from, to)),
        };
        self.selection.iter_mut().for_each(|selection| selection.focus = kept.unwrap_or_default());
    }

    fn keep_selection_valid(&mut self, exploration: &Exploration) {
        if self.run != exploration.recording.process {
            self.run.clone_from(&exploration.recording.process);
            (self.selection, self.view, self.panels) = Default::default();
        }
        let kept = self.selection.filter(|selection| exploration.memory(selection.place).is_some());
        let refreshed = |selection: Selection| Selection {
            block: selection.block.and_then(|block| exploration.refreshed(selection.place, block)),
            ..selection
        };
        self.selection = kept.map(refreshed).or_else(|| answers::opening_selection(exploration));
    }

    fn input_requests(&mut self, context: &Context) -> Vec<Request> {
        let mut requests = Vec::new();
        let is_typing = context.wants_keyboard_input();
        context.input_mut(|input| {
            // A second file, or one dropped with Shift, is the one to compare with.
            let slots = [Slot::Current, Slot::Baseline].into_iter().skip(input.modifiers.shift.into());
            requests.extend(
                slots
                    .zip(input.raw.dropped_files.iter().filter_map(|file| file.path.clone()))
                    .map(|(slot, path)| Request::Open(slot, path)),
            );
            if input.consume_shortcut(&KeyboardShortcut::new(Modifiers::COMMAND, Key::O)) {
                requests.push(Request::Choose(Slot::Current));
            }
            if input.consume_shortcut(&KeyboardShortcut::new(Modifiers::COMMAND, Key::Q)) {
                requests.push(Request::Quit);
            }
            if !is_typing {
                self.shows_help ^= input.key_pressed(Key::F1) || input.key_pressed(Key::Questionmark);
                // Esc leaves a field or closes the help before it clears the selection.
                if (self.was_typing || self.shows_help) && input.consume_key(Modifiers::NONE, Key::Escape) {
                    self.shows_help = false;
                }
                self.preferences.tab = TABS
                    .iter()
                    .find(|(_, _, key)| input.key_pressed(*key))
                    .map_or(self.preferences.tab, |(tab, ..)| *tab);
            }
        });
        if let Some((slot, job)) = &mut self.dialog {
            let choose = || rfd::FileDialog::new().set_title("Open a recording").pick_file();
            if let Some(chosen) = job.get(&self.workers, (), choose) {
                self.dialog_gave_nothing = chosen.is_none();
                requests.extend((*chosen).clone().map(|path| Request::Open(*slot, path)));
                self.dialog = None;
            }
        }
        requests
    }

    fn serve(&mut self, context: &Context, request: Request) {
        self.dialog_gave_nothing = false;
        match request {
            Request::Choose(slot) => _ = self.dialog.get_or_insert((slot, Job::default())),
            Request::Open(Slot::Current, path) => {
                self.ranks = Ranks::open(context, &[path], &self.options);
                (self.selection, self.view, self.panels) = Default::default();
            }
            Request::Open(Slot::Baseline, path) => {
                self.baseline = Some(Loader::start(context, path, &self.options, None));
                self.preferences.tab = Tab::Compare;
            }
            Request::Cancel => self.ranks.loaders.iter().for_each(Loader::cancel),
            Request::StopComparing => self.baseline = None,
            Request::Quit => context.send_viewport_cmd(egui::ViewportCommand::Close),
            Request::Help => self.shows_help = !self.shows_help,
        }
    }

    fn document_ui(
        &mut self,
        context: &Context,
        document: &Document,
        baseline: &Status,
        ranks: &[Rank],
    ) -> Option<Request> {
        let (exploration, size) = (&document.exploration, context.content_rect().size());
        SidePanel::left("answers")
            .default_width((size.x * 0.25).clamp(300.0, 420.0))
            .width_range(220.0..=size.x * 0.45)
            .show(context, |ui| {
                answers::show(ui, exploration, &mut self.selection);
            });
        if !exploration.report.logs.is_empty() {
            CentralPanel::default()
                .show(context, |ui| self.panels.log.show(ui, &exploration.report, &mut self.view));
            return None;
        }
        let selected =
            self.selection.and_then(|selection| Some((selection, exploration.memory(selection.place)?)));
        let Some((selected, memory, held)) =
            selected.and_then(|(selection, memory)| Some((selection, memory, memory.held.as_ref()?)))
        else {
            CentralPanel::default().show(context, |ui| nothing_to_draw_ui(ui, exploration));
            return None;
        };
        if self.panels.place != Some(selected.place) {
            let timeline = self.panels.timeline.for_another_place();
            self.panels = Panels { place: Some(selected.place), timeline, ..Panels::default() };
        }

        self.ask_for_events(document, selected);
        let (panels, own, lens) = (&mut self.panels, document.at_focus.clone(), selected.lens());
        let holders =
            panels.holders.get(&self.workers, (document.focus_version, selected.focus, lens), move || {
                own.holders(selected.place, selected.focus, lens).map(Arc::new)
            });
        let expectation = self
            .options
            .estimate
            .clone()
            .or_else(|| Expectation::of_program(&exploration.recording.summary.estimates));
        let against = expectation.and_then(|expectation| {
            let own = exploration.clone();
            panels
                .against
                .get(&self.workers, document.version, move || own.against(selected.place, &expectation))
        });
        let mut next = selected;
        let mut scene = Scene {
            exploration,
            version: document.version,
            memory,
            held,
            holders: holders.as_deref().and_then(Option::as_ref),
            document,
            is_decoding: panels.is_decoding,
            is_finding_holders: panels.holders.is_running() || panels.is_decoding,
            against: against.as_deref().and_then(Option::as_ref),
            workers: &self.workers,
            selected,
            next: &mut next,
        };
        let earlier = baseline.document.as_ref().map(|document| &*document.exploration);
        TopBottomPanel::top("timeline")
            .resizable(true)
            .default_height(size.y * 0.43)
            .height_range(200.0..=size.y * 0.72)
            .show(context, |ui| {
                panels.timeline.show(ui, &mut scene, &mut self.view, earlier);
            });
        SidePanel::right("detail")
            .default_width((size.x * 0.28).clamp(300.0, 620.0))
            .width_range(240.0..=size.x * 0.4)
            .show(context, |ui| {
                panels.detail.show(ui, &mut scene, &self.preferences.editor_command);
            });
        let shown = CentralPanel::default().show(context, |ui| {
            ui.horizontal_wrapped(|ui| {
                (ui.spacing_mut().item_spacing.x, ui.spacing_mut().button_padding.x) = (0.0, 3.5);
                TABS.iter().for_each(|(tab, title, _)| {
                    _ = ui.selectable_value(&mut self.preferences.tab, *tab, *title)
                })
            });
            ui.separator();
            match self.preferences.tab {
                Tab::FlameGraph => panels.attribution.flame_graph_ui(ui, &mut scene),
                Tab::CallTree => panels.attribution.call_tree_ui(ui, &mut scene),
                Tab::Leaks => leaks::show(ui, &mut scene),
                Tab::Ledger => ledger::show(ui, &scene, ranks),
                Tab::Allocations => panels.allocations.show(ui, &mut scene),
                Tab::Estimate => estimate::show(ui, &mut scene),
                Tab::Savings => savings::show(ui, &mut scene),
                Tab::AddressMap => panels.address_map.show(ui, &mut scene),
                Tab::Compare => return panels.compare.show(ui, &mut scene, self.baseline.as_ref(), baseline),
            }
            None
        });
        self.selection = Some(next);
        self.ask_for_events(document, next);
        shown.inner
    }

    fn ask_for_events(&mut self, document: &Document, selected: Selection) {
        let duration = document.exploration.recording.duration;
        let (start, end) = self.view.span(duration);
        let view = Period { from: Nanos(start as u64), to: Nanos(end.ceil() as u64).min(duration) };
        let focus = match self.preferences.tab {
            Tab::Allocations | Tab::AddressMap => Some(selected.focus),
            // The figures have the peak's holders.
            _ => Some(selected.lens().moment(selected.focus)).filter(|focus| *focus != Focus::Peak),
        };
        let wish = Wish { view, focus: focus.map(|focus| (selected.place, focus)) };
        self.panels.is_decoding = document.exploration.is_large()
            && self.ranks.current().is_some_and(|loader| loader.ask(wish) && document.served != Some(wish));
    }
}

fn nothing_to_draw_ui(ui: &mut Ui, exploration: &Exploration) {
    ui.centered_and_justified(|ui| match exploration.report.flaws.iter().any(Flaw::hides_calls) {
        true => {
            ui.label("Calls may be missing from this recording, so what was live at any moment is unknown.")
        }
        false => ui.label("No CUDA allocation was recorded."),
    });
}
