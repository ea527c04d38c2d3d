//! Who holds the memory at the selected moment, as a flame graph and as a call tree.

use std::collections::HashSet;
use std::sync::Arc;

use egui::{Align, Label, Layout, Ui};
use vramtrace_analysis::explore::{CallNode, CallTree, Focus, Holders, Lens};
use vramtrace_text::words::{bytes, count, counted, percent};

use super::flame::Flame;
use crate::job::Job;
use crate::scene::Scene;
use crate::widgets::{self, Click, Heading, Row, Table};

const HEADINGS: [Heading; 4] = [
    Heading { title: "Call", width: None },
    Heading { title: "Bytes", width: Some(88.0) },
    Heading { title: "Share", width: Some(60.0) },
    Heading { title: "Blocks", width: Some(68.0) },
];

pub struct State {
    is_bottom_up: bool,
    /// With the holders that it is of.
    tree: Job<(Same, bool), CallTree>,
    flame: Flame,
    table: Table,
    /// The nodes that are not as they would be by default, by path.
    toggled: HashSet<u64>,
}

struct Same(Arc<Holders>);

impl PartialEq for Same {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Default for State {
    fn default() -> Self {
        Self {
            is_bottom_up: false,
            tree: Job::default(),
            flame: Flame::default(),
            table: Table::sorted_by(1, true),
            toggled: HashSet::new(),
        }
    }
}

impl State {
    pub fn flame_graph_ui(&mut self, ui: &mut Ui, scene: &mut Scene<'_>) {
        if let Some(tree) = self.header_ui(ui, scene) {
            self.flame.show(ui, scene, &tree);
        }
    }

    pub fn call_tree_ui(&mut self, ui: &mut Ui, scene: &mut Scene<'_>) {
        let Some(tree) = self.header_ui(ui, scene) else { return };
        let (rows, total) = (self.visible_rows(&tree), tree.0[0].holding.bytes);
        let row_at = |row: usize| {
            let (node, depth, is_expanded) = rows[row];
            let share = percent(node.holding.bytes, total);
            let is_selected =
                scene.selected.site.is_some_and(|site| scene.exploration.sites.id(&node.frame) == Some(site));
            Row {
                cells: vec![
                    node.frame.placed_description(),
                    bytes(node.holding.bytes),
                    share,
                    count(node.holding.count),
                ],
                depth: depth + usize::from(node.children.is_empty()),
                is_expanded: (!node.children.is_empty()).then_some(is_expanded),
                swatch: node.is_one_site.then(|| scene.colour(node.site)),
                is_selected,
            }
        };
        match self.table.show(ui, &HEADINGS, rows.len(), row_at) {
            Some(Click::Row(row)) => scene.select_site(rows[row].0.site),
            Some(Click::Expander(row)) => {
                _ = self.toggled.remove(&rows[row].0.path) || self.toggled.insert(rows[row].0.path);
                ui.ctx().request_repaint();
            }
            None => {}
        }
    }

    /// Returns the tree to draw, if there is one.
    fn header_ui(&mut self, ui: &mut Ui, scene: &Scene<'_>) -> Option<Arc<CallTree>> {
        let Some(holders) = scene.holders else {
            ui.weak(match scene.is_finding_holders {
                true => "Looking for the holders…",
                false => "The events of that time are not here, so its holders are unknown. Those of the peak, of a shortage and of a mark are known.",
            });
            return None;
        };
        ui.horizontal(|ui| {
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                ui.selectable_value(&mut self.is_bottom_up, true, "Bottom-up")
                    .on_hover_text("From each of your lines to its callers");
                ui.selectable_value(&mut self.is_bottom_up, false, "Top-down")
                    .on_hover_text("From main towards the driver");
                ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                    ui.add(Label::new(headline(holders, scene.clock())).truncate())
                });
            });
        });
        let (exploration, own, is_bottom_up) =
            (scene.exploration.clone(), holders.clone(), self.is_bottom_up);
        let tree = self.tree.get(scene.workers, (Same(holders.clone()), is_bottom_up), move || {
            exploration.call_tree(&own, is_bottom_up)
        });
        tree.filter(|_| holders.total.count > 0)
    }

    /// Each node with its depth, and whether it is expanded.
    fn visible_rows<'a>(&self, tree: &'a CallTree) -> Vec<(&'a CallNode, usize, bool)> {
        let (mut rows, mut pending) = (Vec::new(), vec![(&tree.0[0], 0)]);
        while let Some((node, depth)) = pending.pop() {
            let children = || node.children.iter().map(|child| &tree.0[*child]);
            // By default it is open as far down as the user's own lines go.
            let leads_to_own_line =
                !self.is_bottom_up && (!node.is_one_site || children().any(|child| child.frame.is_own));
            let is_expanded = depth == 0 || leads_to_own_line != self.toggled.contains(&node.path);
            rows.extend((depth > 0).then(|| (node, depth - 1, is_expanded)));
            let mut children: Vec<_> = children().filter(|_| is_expanded).collect();
            match self.table.order {
                0 => children.sort_by_key(|child| {
                    (child.frame.file.as_deref(), child.frame.line, child.frame.function.as_deref())
                }),
                3 => children.sort_by_key(|child| child.holding.count),
                _ => children.sort_by_key(|child| child.holding.bytes),
            }
            // The last to be pushed is the first to be listed.
            if !self.table.is_descending {
                children.reverse();
            }
            pending.extend(children.into_iter().map(|child| (child, depth + 1)));
        }
        rows
    }
}

fn headline(holders: &Holders, clock: vramtrace_format::Clock) -> String {
    let which = match holders.focus {
        _ if holders.lens == Lens::Survivors => "Made in the range and still live",
        Focus::Peak => "The peak",
        Focus::At(_) => "Live",
        Focus::Range(..) => "The range's peak",
    };
    let part = match holders.lens {
        Lens::AboveSteady => ", above the steady level",
        Lens::Site(_) => ", from the selected site",
        Lens::Everything | Lens::Survivors => "",
    };
    format!(
        "{which} at {}{part}: {} in {}",
        widgets::moment(clock, holders.time),
        bytes(holders.total.bytes),
        counted(holders.total.count, "block")
    )
}
