//! The views that leave out the weights, and the address map.

use egui::PointerButton;

use super::window::Window;
use crate::sharing::with_markup;
use crate::support::*;

fn show(window: &mut Window, filter: &str) {
    window.click("Show");
    window.click(filter);
}

#[test]
fn the_weights_can_be_left_out_and_a_selected_leak_is_wide_enough_to_read() {
    let lab = with_markup();
    lab.record("./markup 60").succeeded();
    let mut window = Window::open(lab.path("run.vram"));
    assert!(window.rect_of("in main: 199.00 MiB in 199 blocks").width() > 100.0);

    show(&mut window, "above the steady level");
    window.read(", above the steady level: 207.00 MiB in 200 blocks");
    show(&mut window, "the selected site");
    window.read(", from the selected site: 199.00 MiB in 199 blocks");
}

#[test]
fn a_range_shows_what_was_made_in_it_and_kept() {
    let lab = Lab::with("long_churn");
    lab.record("./long_churn 1 30000").succeeded();
    let mut window = Window::open(lab.path("run.vram"));
    show(&mut window, "what outlived the range");
    window.drag(window.in_timeline(0.5, 0.5), window.in_timeline(0.8, 0.5), PointerButton::Primary);
    // The weights are gibibytes, and at most 64 other blocks of up to 4 MiB are live beside the leak.
    let headline = window.read("Made in the range and still live at ");
    assert!(headline.contains(" MiB in "), "{headline}");
}

#[test]
fn the_address_map_names_the_blocks_that_pin_a_pool() {
    let lab = Lab::with("uses");
    lab.record("./uses pinned_pool").succeeded();
    let mut window = Window::open(lab.path("run.vram"));
    window.click("Addresses");
    window.read("124.00 MiB of 128.00 MiB is idle in the pools' chunks that have a block");
    window.click(&format!("1.00 MiB from uses.c:{} pins a gap of 63.00 MiB", line_of("uses.c", "pin")));
    window.read("The largest request that would fit is 31.00 MiB");
    window.read("This block: 1,048,576 bytes");
}

#[test]
fn a_pytorch_snapshot_has_a_map_of_its_segments() {
    let lab = Lab::with("uses");
    lab.record("./uses each_kind").succeeded();
    lab.sh("vramtrace export run.vram --to pytorch -o run.pickle").succeeded();
    let mut window = Window::open(lab.path("run.pickle"));
    window.click("Addresses");
    window.read("0 B of 350.00 MiB is idle in 5 slabs");
}
