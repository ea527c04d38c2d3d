//! Panning, zooming and selecting, by mouse and by key.

use egui::{Key, PointerButton, Response, Ui};
use vramtrace_analysis::explore::Focus;
use vramtrace_format::Nanos;

use super::view::{Plot, View};
use crate::scene::Scene;

const WHEEL_POINTS_PER_DOUBLING: f64 = 110.0;
const KEY_ZOOM: f64 = 2.0;
const KEY_PAN: f64 = 0.2;
/// Zooming to a moment leaves this share of the view.
const MOMENT_ZOOM: f64 = 0.02;

/// `anchor` is where a range that is being dragged out began.
pub fn mouse(
    ui: &Ui,
    response: &Response,
    plot: &Plot,
    view: &mut View,
    anchor: &mut Option<Nanos>,
    scene: &mut Scene<'_>,
) {
    navigate(ui, response, plot, view, scene.exploration.recording.duration);
    // A drag is recognised some way from where the button went down.
    if let Some(origin) =
        ui.input(|input| input.pointer.press_origin()).filter(|_| response.is_pointer_button_down_on())
    {
        anchor.get_or_insert(plot.time_at(origin.x));
    }
    let is_selecting =
        response.dragged_by(PointerButton::Primary) || response.drag_stopped_by(PointerButton::Primary);
    if let (true, Some(start), Some(pointer)) = (is_selecting, *anchor, response.interact_pointer_pos()) {
        let now = plot.time_at(pointer.x);
        scene.next.focus = Focus::Range(start.min(now), start.max(now));
    }
    anchor.take_if(|_| !response.is_pointer_button_down_on());
}

/// Zooming and panning by mouse.
pub fn navigate(ui: &Ui, response: &Response, plot: &Plot, view: &mut View, duration: Nanos) {
    let width = f64::from(plot.rect.width());
    if let Some(pointer) = response.hover_pos() {
        let (wheel, pinch) = ui.input(|input| (input.smooth_scroll_delta, input.zoom_delta()));
        let factor = f64::from(pinch) * (f64::from(wheel.y) / WHEEL_POINTS_PER_DOUBLING).exp2();
        if factor != 1.0 || wheel.x != 0.0 {
            view.zoom(factor, plot.share_at(pointer.x), duration);
            view.pan(-f64::from(wheel.x) / width, duration);
        }
    }
    if response.dragged_by(PointerButton::Secondary) || response.dragged_by(PointerButton::Middle) {
        view.pan(-f64::from(response.drag_delta().x) / width, duration);
    }
    if response.double_clicked() {
        *view = View::default();
    }
}

pub fn keys(ui: &Ui, view: &mut View, scene: &mut Scene<'_>) {
    if ui.ctx().wants_keyboard_input() {
        return;
    }
    let duration = scene.exploration.recording.duration;
    let presses = |keys: &[Key]| {
        ui.input(|input| {
            if input.modifiers.command {
                0
            } else {
                keys.iter().map(|key| input.num_presses(*key) as i32).sum()
            }
        })
    };
    let (start, end) = view.span(duration);
    let moment = match scene.selected.focus {
        Focus::At(time) => time,
        _ => scene.holders.map_or(Nanos(start.midpoint(end) as u64), |holders| holders.time),
    };
    let doublings = presses(&[Key::W, Key::Plus, Key::Equals, Key::ArrowUp])
        - presses(&[Key::S, Key::Minus, Key::ArrowDown]);
    if doublings != 0 {
        let anchor =
            Some((moment.0 as f64 - start) / (end - start)).filter(|share| (0.0..=1.0).contains(share));
        view.zoom(KEY_ZOOM.powi(doublings), anchor.unwrap_or(0.5), duration);
    }
    let steps = presses(&[Key::D, Key::ArrowRight]) - presses(&[Key::A, Key::ArrowLeft]);
    if steps != 0 {
        view.pan(KEY_PAN * f64::from(steps), duration);
    }
    let is_pressed = |key| presses(&[key]) > 0;
    if is_pressed(Key::Num0) || is_pressed(Key::Home) {
        *view = View::default();
    }
    if is_pressed(Key::Z) {
        zoom_to_selection(view, scene.selected.focus, moment, duration);
    }
    let neighbour = |key, is_forward| {
        is_pressed(key)
            .then(|| scene.exploration.neighbouring_call(scene.selected.place, moment, is_forward))?
            .map(Focus::At)
    };
    let chosen = [
        is_pressed(Key::P).then_some(Focus::Peak),
        is_pressed(Key::C).then_some(Focus::At(Nanos(start.midpoint(end) as u64))),
        is_pressed(Key::R).then_some(Focus::Range(Nanos(start as u64), Nanos(end as u64))),
        neighbour(Key::Comma, false),
        neighbour(Key::Period, true),
    ];
    scene.next.focus = chosen.into_iter().flatten().next().unwrap_or(scene.next.focus);
    if is_pressed(Key::Escape) {
        (scene.next.focus, scene.next.site, scene.next.block) = (Focus::Peak, None, None);
    }
}

pub fn zoom_to_selection(view: &mut View, focus: Focus, moment: Nanos, duration: Nanos) {
    let (start, end) = view.span(duration);
    let (middle, length) = match focus {
        Focus::Range(from, to) => (from.0.midpoint(to.0), (to - from).0 as f64 * 1.1),
        _ => (moment.0, (end - start) * MOMENT_ZOOM),
    };
    view.show(middle as f64 - length / 2.0, length, duration);
}
