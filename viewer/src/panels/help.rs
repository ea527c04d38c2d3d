//! The mouse and the keys.

use egui::{Align2, Context, Grid, Window};

const ROWS: [[&str; 3]; 14] = [
    ["Zoom", "Wheel or pinch, at the pointer", "W and S"],
    ["Pan", "Right-drag, or Shift and wheel", "A and D"],
    ["Select a moment", "Click", "C for the middle of the view"],
    ["Previous or next call", "", ", and ."],
    ["Select a range", "Drag", "R for all that is in view"],
    ["Zoom to the selection", "", "Z"],
    ["Select the peak", "Click its flag", "P"],
    ["Show the whole run", "Double-click", "0"],
    ["Clear the selection", "", "Esc"],
    ["Switch the lower panel", "Click its tab", "1 to 9"],
    ["Scroll a table", "Wheel", "Page Up and Page Down"],
    ["Open a recording", "Drop it; with Shift, to compare", "Ctrl+O"],
    ["This help", "", "F1 or ?"],
    ["Quit", "", "Ctrl+Q"],
];

pub fn show(context: &Context, is_open: &mut bool) {
    Window::new("Mouse and keys")
        .open(is_open)
        .collapsible(false)
        .resizable(false)
        .anchor(Align2::CENTER_CENTER, [0.0, 0.0])
        .show(context, |ui| {
            Grid::new("help").striped(true).spacing([24.0, 5.0]).show(ui, |ui| {
                for [what, mouse, keys] in ROWS {
                    let _ = (ui.strong(what), ui.label(mouse), ui.label(keys));
                    ui.end_row();
                }
            });
        });
}
