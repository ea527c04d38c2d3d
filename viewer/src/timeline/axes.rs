//! Ticks, their labels and the grid.

use egui::{Align2, Stroke, Ui, pos2};
use vramtrace_format::{Bytes, Nanos};
use vramtrace_text::ClockWords;
use vramtrace_text::words;

use super::view::Plot;
use crate::widgets;

const TIME_TICK_SPACING: f32 = 130.0;
const SIZE_TICK_SPACING: f32 = 36.0;
const CLOCK_STEPS_SECONDS: [u64; 13] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600];

/// The labels go below `baseline`.
pub fn time(ui: &Ui, plot: &Plot, baseline: f32) {
    let least = ((plot.end - plot.start) * f64::from(TIME_TICK_SPACING / plot.rect.width())) as u64;
    let fractions = (0..9).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let seconds = CLOCK_STEPS_SECONDS
        .into_iter()
        .chain((0..18).map(|power| 43_200 << power))
        .map(|seconds| seconds * 1_000_000_000);
    let counts = (9..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let is_wide_enough = |step: &u64| *step >= least;
    let step = if plot.clock.is_time() {
        fractions.chain(seconds).find(is_wide_enough)
    } else {
        counts.into_iter().find(is_wide_enough)
    };
    let (Some(step), offset) = (step, plot.clock.offset()) else { return };
    for tick in ((plot.from() + offset).0.div_ceil(step)..=(plot.to() + offset).0 / step)
        .map(|number| Nanos(number * step))
    {
        let (x, colour) = (plot.x(tick - offset), ui.visuals().weak_text_color());
        let label = if plot.clock.is_time() {
            widgets::clock(tick, Nanos(step))
        } else {
            plot.clock.moment(tick.as_seconds())
        };
        ui.painter().vline(x, baseline..=baseline + 3.0, Stroke::new(1.0, colour));
        let galley = ui.painter().layout_no_wrap(label, widgets::small_font(ui), colour);
        let left = (x - galley.size().x / 2.0).min(plot.rect.right() - galley.size().x);
        ui.painter().galley(pos2(left, baseline + 3.0), galley, colour);
    }
}

pub fn sizes(ui: &Ui, plot: &Plot) {
    let least = (plot.top - plot.bottom) * f64::from(SIZE_TICK_SPACING / plot.rect.height());
    let Some(step) = (least.max(1.0) as u64).checked_next_power_of_two() else { return };
    // Ticks that are finer than the labels' two decimals would repeat them, so they count from the lowest.
    let is_fine = (step as f64) < plot.top / 128.0 / plot.top.log2().rem_euclid(10.0).exp2();
    let first = (plot.bottom as u64).div_ceil(step);
    for (number, tick) in (first..=plot.top as u64 / step).map(|number| (number, Bytes(number * step))) {
        let y = plot.y(tick);
        ui.painter().hline(
            plot.rect.x_range(),
            y,
            Stroke::new(1.0, ui.visuals().weak_text_color().gamma_multiply(0.18)),
        );
        let label = match is_fine && number > first {
            true => format!("+{}", words::bytes(Bytes((number - first) * step))),
            false => words::bytes(tick),
        };
        let label = label.replace(".00 ", " ");
        ui.painter().text(
            pos2(plot.rect.left() - 5.0, y),
            Align2::RIGHT_CENTER,
            label,
            widgets::small_font(ui),
            ui.visuals().weak_text_color(),
        );
    }
}
