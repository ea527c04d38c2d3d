//! Alerts that fire once their condition has held, and clear once it has stayed well away as long.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use vramtrace_analysis::log::Growth;
use vramtrace_format::{Bytes, Nanos};
use vramtrace_render::sentences::logs;
use vramtrace_text::words::{bytes, seconds};

use crate::Gpu;

/// How far back inside its limit a figure has to come for its alert to clear.
const MEMORY_MARGIN_PERCENT: f64 = 3.0;
const TEMPERATURE_MARGIN: u32 = 3;
/// A GPU is idle up to the first utilisation, and busy again from the second.
pub const IDLE_PERCENT: u32 = 2;
const BUSY_PERCENT: u32 = 10;
const POINTS_PER_WINDOW: u64 = 120;

#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    pub memory_percent: Option<f64>,
    pub temperature_celsius: Option<u32>,
    /// How long a climb is watched for.
    pub growth_window: Option<Nanos>,
    /// The least memory that an idle GPU has to hold.
    pub idle_bytes: Option<Bytes>,
    pub hold: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Memory,
    Temperature,
    Growth,
    Idle,
    /// It is always on.
    Unreadable,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["memory", "temperature", "growth", "idle", "unreadable"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    pub kind: Kind,
    /// Otherwise it has cleared.
    pub is_firing: bool,
    /// A percentage, degrees, bytes a second, or bytes.
    pub value: Option<f64>,
    pub limit: Option<f64>,
    pub seconds_left: Option<f64>,
    pub text: String,
}

#[derive(Default)]
pub struct Alerts {
    rules: Rules,
    states: BTreeMap<(u32, Kind), State>,
    answered: BTreeSet<u32>,
    histories: BTreeMap<u32, VecDeque<(Nanos, Bytes)>>,
}

#[derive(Default)]
struct State {
    is_firing: bool,
    /// Since when every reading has spoken for the other state.
    changing_since: Option<Nanos>,
}

impl Alerts {
    pub fn new(rules: Rules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// The first time that a GPU answers, a sentence for each alert that it lacks the figures for.
    pub fn blind_spots(&mut self, gpu: &Gpu) -> Vec<String> {
        let (rules, status) = (self.rules, &gpu.status);
        let is_first = status.trouble.is_none() && self.answered.insert(status.index);
        let blind = [
            (Kind::Memory, rules.memory_percent.is_some() && gpu.used().is_none()),
            (Kind::Temperature, rules.temperature_celsius.is_some() && status.temperature_celsius.is_none()),
            (Kind::Growth, rules.growth_window.is_some() && gpu.used().is_none()),
            (Kind::Idle, rules.idle_bytes.is_some() && gpu.used().and(status.utilisation_percent).is_none()),
        ];
        let sentence = |(kind, _): (Kind, bool)| {
            format!(
                "the {} alert cannot fire on GPU {}, which does not report the figures that the alert needs",
                kind.name(),
                status.index
            )
        };
        blind.into_iter().filter(|(_, is_blind)| is_first && *is_blind).map(sentence).collect()
    }

    /// The alerts that this reading fires or clears.
    pub fn observe(&mut self, time: Nanos, gpu: &Gpu) -> Vec<Alert> {
        let readings = [
            (Kind::Memory, self.memory(gpu)),
            (Kind::Temperature, self.temperature(gpu)),
            (Kind::Growth, self.growth(time, gpu)),
            (Kind::Idle, self.idle(gpu)),
            (Kind::Unreadable, Some(unreadable(gpu))),
        ];
        let change = |(kind, reading): (Kind, Option<Alert>)| {
            let state = self.states.entry((gpu.status.index, kind)).or_default();
            let alert = reading?;
            if alert.is_firing == state.is_firing {
                state.changing_since = None;
                return None;
            }
            (time - *state.changing_since.get_or_insert(time) >= self.rules.hold).then(|| {
                *state = State { is_firing: alert.is_firing, changing_since: None };
                Alert { text: format!("GPU {} {}", gpu.status.index, alert.text), ..alert }
            })
        };
        readings.into_iter().filter_map(change).collect()
    }

    fn is_firing(&self, gpu: &Gpu, kind: Kind) -> bool {
        self.states.get(&(gpu.status.index, kind)).is_some_and(|state| state.is_firing)
    }

    /// In the margin between the two, it stays as it is.
    fn side(&self, gpu: &Gpu, kind: Kind, is_beyond: bool, is_well_inside: bool) -> bool {
        is_beyond || (!is_well_inside && self.is_firing(gpu, kind))
    }

    fn memory(&self, gpu: &Gpu) -> Option<Alert> {
        let (limit, percent) = (self.rules.memory_percent?, gpu.used_share()? * 100.0);
        let is_firing = self.side(
            gpu,
            Kind::Memory,
            percent > limit,
            percent <= (limit - MEMORY_MARGIN_PERCENT).max(limit / 2.0),
        );
        let part = if gpu.status.instances.is_empty() { "" } else { " in its fullest MIG instance" };
        let text = format!("is {percent:.1}% full{part}, and the alert's limit is {limit}%.{}", largest(gpu));
        Some(alert(Kind::Memory, is_firing, Some(percent), Some(limit), text))
    }

    fn temperature(&self, gpu: &Gpu) -> Option<Alert> {
        let (limit, degrees) = (self.rules.temperature_celsius?, gpu.status.temperature_celsius?);
        let is_firing = self.side(
            gpu,
            Kind::Temperature,
            degrees > limit,
            degrees.saturating_add(TEMPERATURE_MARGIN) <= limit,
        );
        let text = format!("is at {degrees} °C, and the alert's limit is {limit} °C.");
        Some(alert(Kind::Temperature, is_firing, Some(degrees.into()), Some(limit.into()), text))
    }

    fn idle(&self, gpu: &Gpu) -> Option<Alert> {
        let (least, used, busy) = (self.rules.idle_bytes?, gpu.used()?, gpu.status.utilisation_percent?);
        let is_firing = self.side(
            gpu,
            Kind::Idle,
            busy <= IDLE_PERCENT && used >= least,
            busy >= BUSY_PERCENT || used.0 < least.0 / 2,
        );
        let text = match is_firing {
            true => format!(
                "holds {}, and has been idle for {}.{}",
                bytes(used),
                seconds(self.rules.hold.as_seconds()),
                largest(gpu)
            ),
            false => format!("holds {}, and is {busy}% busy.", bytes(used)),
        };
        Some(alert(Kind::Idle, is_firing, Some(used.0 as f64), Some(least.0 as f64), text))
    }

    fn growth(&mut self, time: Nanos, gpu: &Gpu) -> Option<Alert> {
        let (window, used, was_firing) =
            (self.rules.growth_window?, gpu.used()?, self.is_firing(gpu, Kind::Growth));
        // There is no telling which of several instances will be full.
        let free = if let [only] = *gpu.memories() { Some(Bytes(only.free_bytes())) } else { None };
        let history = self.histories.entry(gpu.status.index).or_default();
        if history.back().is_none_or(|(last, _)| (time - *last).0 >= window.0 / POINTS_PER_WINDOW) {
            history.push_back((time, used));
        }
        while history.get(1).is_some_and(|(second, _)| time - *second >= window) {
            history.pop_front();
        }
        // Loading a model is a climb too, but not for a whole window.
        let (first, last) =
            (*history.front().filter(|(first, _)| time - *first >= window)?, *history.back()?);
        match Growth::of(history.make_contiguous(), free) {
            Some(growth) => {
                let text = logs::climb(&growth, vramtrace_format::Clock::default()) + &largest(gpu);
                Some(Alert {
                    seconds_left: growth.seconds_until_full,
                    ..alert(Kind::Growth, true, Some(growth.bytes_per_second), None, text)
                })
            }
            // A climb in large, rare steps is not steady in every window, but it has not stopped.
            None => Some(alert(
                Kind::Growth,
                was_firing && last.1 > first.1,
                None,
                None,
                "is no longer gaining memory.".to_owned(),
            )),
        }
    }
}

fn unreadable(gpu: &Gpu) -> Alert {
    let text = gpu
        .status
        .trouble
        .as_ref()
        .map_or("can be read again.".to_owned(), |trouble| format!("cannot be read: {trouble}."));
    alert(Kind::Unreadable, gpu.status.trouble.is_some(), None, None, text)
}

fn alert(kind: Kind, is_firing: bool, value: Option<f64>, limit: Option<f64>, text: String) -> Alert {
    Alert { kind, is_firing, value, limit, seconds_left: None, text }
}

fn largest(gpu: &Gpu) -> String {
    let known = gpu.processes().first().and_then(|process| Some((process.label(), bytes(process.used?))));
    known.map_or(String::new(), |(who, size)| format!(" The largest user is {who}, with {size}."))
}

#[cfg(test)]
mod tests {
    use vramtrace_device::{Memory, Status};

    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// When alerts fire or clear in an hour, given the MiB used of 10,000, the utilisation and the temperature.
    fn changes(rules: Rules, reading: impl Fn(u64) -> (u64, u32, Option<u32>)) -> Vec<(u64, Alert)> {
        let mut alerts = Alerts::new(Rules { hold: Nanos(30 * SECOND), ..rules });
        let observe = |second: u64| {
            let (used, busy, temperature_celsius) = reading(second);
            let memory =
                Some(Memory { used_bytes: used << 20, reserved_bytes: 0, total_bytes: 10_000 << 20 });
            let status =
                Status { memory, utilisation_percent: Some(busy), temperature_celsius, ..Status::default() };
            alerts
                .observe(Nanos(second * SECOND), &Gpu { status, processes: None })
                .into_iter()
                .map(move |alert| (second, alert))
        };
        (0..3600).flat_map(observe).collect()
    }

    fn times(changes: Vec<(u64, Alert)>) -> Vec<(u64, bool)> {
        changes.into_iter().map(|(second, alert)| (second, alert.is_firing)).collect()
    }

    #[test]
    fn a_spike_is_no_alert_and_hovering_at_the_limit_is_one() {
        let rules = Rules { memory_percent: Some(90.0), ..Rules::default() };
        assert_eq!(
            times(changes(rules, |second| (if second % 60 < 29 { 9900 } else { 5000 }, 50, None))),
            []
        );
        let hovering = |second| (if second > 3000 { 8000 } else { 9100 - second / 100 % 2 * 200 }, 50, None);
        assert_eq!(times(changes(rules, hovering)), [(30, true), (3031, false)]);
    }

    #[test]
    fn an_unknown_reading_neither_fires_nor_clears() {
        let rules = Rules { temperature_celsius: Some(85), ..Rules::default() };
        assert_eq!(
            times(changes(rules, |second| (0, 0, (second < 100 && second % 10 != 5).then_some(86)))),
            [(30, true)]
        );
    }

    #[test]
    fn idle_needs_memory_and_no_work_at_all() {
        let rules = Rules { idle_bytes: Some(Bytes(1 << 30)), ..Rules::default() };
        assert_eq!(times(changes(rules, |_| (100, 0, None))), []);
        assert_eq!(times(changes(rules, |second| (2000, if second % 20 == 0 { 90 } else { 0 }, None))), []);
        assert_eq!(
            times(changes(rules, |second| (2000, if second < 99 { 0 } else { 90 }, None))),
            [(30, true), (129, false)]
        );
    }

    #[test]
    fn growth_is_a_leak_and_not_a_load_or_a_sawtooth() {
        let rules = Rules { growth_window: Some(Nanos(600 * SECOND)), ..Rules::default() };
        assert_eq!(times(changes(rules, |second| (second.clamp(900, 960) * 100 - 90_000, 50, None))), []);
        assert_eq!(times(changes(rules, |second| (1000 + second % 45 * 50, 50, None))), []);
        assert_eq!(
            times(changes(rules, |second| (1000 + second / 200 * 64, 50, None)))
                .iter()
                .filter(|(_, is_firing)| !is_firing)
                .count(),
            0
        );
        let leak = changes(rules, |second| (1000 + 2 * second.min(2000), 50, None));
        assert_eq!(
            (leak[0].1.value, leak[0].1.seconds_left),
            (Some(2.0 * 1024.0 * 1024.0), Some(4500.0 - 630.0))
        );
        assert_eq!(times(leak), [(630, true), (2630, false)]);
    }
}
