//! A monitor's log: what each GPU showed from outside, with no allocations.

use std::collections::BTreeMap;

use vramtrace_format::{Bytes, DeviceIndex, Nanos, Telemetry};

use crate::trend;

/// Beyond this, neighbours are merged.
const MAX_POINTS: usize = 1 << 13;
/// Beyond this, the smallest of those that have ended is forgotten.
const MAX_PROCESSES: usize = 256;
/// A pool's step.
const MIN_CLIMB: Bytes = Bytes(32 << 20);

/// A pause this many times as long as those beside it is a hole in the log.
const HOLE_FACTOR: u64 = 5;
/// A shorter climb may be one request.
const MIN_POINTS_BEFORE_A_FALL: usize = 30;
const POINTS_OF_A_FALL: usize = 6;

/// The figures that are followed over time, in the order of `Point::values`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Track {
    Memory,
    Utilisation,
    Temperature,
    Power,
    /// The sum over those listed, in a log that has nothing else.
    Processes,
}

/// The highest of some samples in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub time: Nanos,
    pub values: [Option<f64>; 5],
}

/// Exact, over every sample that had the figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub minimum: f64,
    pub mean: f64,
    pub maximum: f64,
    /// When it first got there.
    pub maximum_seconds: f64,
    pub samples: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessLog {
    pub pid: u32,
    pub name: Option<String>,
    pub used_bytes: Option<Spread>,
    pub first_seconds: f64,
    pub last_seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceLog {
    pub spreads: [Option<Spread>; 5],
    pub samples: u64,
    pub points: Vec<Point>,
    /// The most that the card showed, with what the driver reserves.
    pub peak_card_used: Option<Bytes>,
    pub forgotten_processes: u64,
    processes: BTreeMap<(u32, Option<String>), ProcessLog>,
    free: Option<Bytes>,
    first_level: Option<Bytes>,
    last_level: Option<Bytes>,
    /// The samples in the last point, and how many more a full one has than one.
    in_last_point: u64,
    extra_per_point: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub bytes_per_second: f64,
    pub from_seconds: f64,
    pub seconds_until_full: Option<f64>,
    /// When it all went again, if it did.
    pub fell_seconds: Option<f64>,
}

pub type Logs = BTreeMap<DeviceIndex, DeviceLog>;

impl DeviceLog {
    pub fn add(&mut self, time: Nanos, sample: &Telemetry) {
        self.add_figures(time, sample);
        self.add_point(Point { time, values: values_of(sample) });
    }

    /// Without a point for the curves.
    pub fn add_figures(&mut self, time: Nanos, sample: &Telemetry) {
        let values = values_of(sample);
        self.spreads.iter_mut().zip(values).for_each(|(spread, value)| widen(spread, value, time));
        self.samples += 1;
        self.peak_card_used =
            self.peak_card_used.max(sample.card.map(|card| card.used + card.reserved).or(sample.used));
        if !sample.has_only_processes {
            self.free = sample.card.map(|card| card.total - card.used - card.reserved).or(sample.free);
        }
        self.last_level =
            values[self.memory_track() as usize].map(|level| Bytes(level as u64)).or(self.last_level);
        self.first_level = self.first_level.or(self.last_level);

        let seconds = time.as_seconds();
        for process in &sample.processes {
            let new = || ProcessLog {
                pid: process.pid,
                name: process.name.clone(),
                used_bytes: None,
                first_seconds: seconds,
                last_seconds: seconds,
            };
            let log = self.processes.entry((process.pid, process.name.clone())).or_insert_with(new);
            widen(&mut log.used_bytes, process.used.map(|used| used.0 as f64), time);
            log.last_seconds = seconds;
        }
        while self.processes.len() > MAX_PROCESSES {
            let least =
                self.processes.iter().min_by_key(|(_, log)| (log.last_seconds == seconds, log.most()));
            least.map(|(key, _)| key.clone()).and_then(|key| self.processes.remove(&key));
            self.forgotten_processes += 1;
        }
    }

    /// The best that it has for the memory in use.
    pub fn memory_track(&self) -> Track {
        let has = |track| self.spread(track).is_some();
        if has(Track::Processes) && !has(Track::Memory) { Track::Processes } else { Track::Memory }
    }

    pub fn tracks(&self) -> [Track; 4] {
        [self.memory_track(), Track::Utilisation, Track::Temperature, Track::Power]
    }

    pub fn spread(&self, track: Track) -> Option<Spread> {
        self.spreads[track as usize]
    }

    /// The highest sample of the memory track.
    pub fn peak(&self) -> Option<Bytes> {
        self.spread(self.memory_track()).map(|spread| Bytes(spread.maximum as u64))
    }

    pub fn peak_time(&self) -> Option<Nanos> {
        self.spread(self.memory_track()).map(|spread| Nanos((spread.maximum_seconds * 1e9).round() as u64))
    }

    /// How many samples had a figure for the memory in use.
    pub fn memory_samples(&self) -> u64 {
        self.spread(self.memory_track()).map_or(0, |spread| spread.samples)
    }

    /// How many lacked one. A list of processes is a sample of its own, so a log with those cannot tell.
    pub fn samples_without_memory(&self) -> u64 {
        if self.spread(Track::Processes).is_some() { 0 } else { self.samples - self.memory_samples() }
    }

    pub fn first_level(&self) -> Option<Bytes> {
        self.first_level
    }

    pub fn last_level(&self) -> Option<Bytes> {
        self.last_level
    }

    /// The memory track's last sample until `time`. `None` in a log so long that samples were merged.
    pub fn level_at(&self, time: Nanos) -> Option<Bytes> {
        let until = &self.points[..self.points.partition_point(|point| point.time <= time)];
        let level = until.iter().rev().find_map(|point| point.values[self.memory_track() as usize]);
        level.filter(|_| self.extra_per_point == 0).map(|level| Bytes(level as u64))
    }

    /// The one that held most first.
    pub fn processes(&self) -> Vec<&ProcessLog> {
        let mut all: Vec<_> = self.processes.values().collect();
        all.sort_by_key(|log| std::cmp::Reverse(log.most()));
        all
    }

    /// A steady climb of the memory used, that lasted until the end, or until it all went at once, as
    /// when a process dies of it.
    pub fn growth(&self) -> Option<Growth> {
        let used: Vec<_> = self
            .points
            .iter()
            .filter_map(|point| Some((point.time, Bytes(point.values[self.memory_track() as usize]? as u64))))
            .collect();
        Growth::of(&used, self.free).or_else(|| {
            let peak = (0..used.len())
                .max_by_key(|index| used[*index].1)
                .filter(|peak| *peak >= MIN_POINTS_BEFORE_A_FALL)?;
            let growth = Growth::of(&used[..=peak], None)?;
            let (_, start) = used.iter().find(|(time, _)| time.as_seconds() >= growth.from_seconds)?;
            let (fell, _) = used[peak..].iter().take(POINTS_OF_A_FALL).find(|(_, level)| level < start)?;
            Some(Growth { fell_seconds: Some(fell.as_seconds()), ..growth })
        })
    }

    /// The highest value in each of `count` equal spans, so that no spike is lost. A span with no
    /// sample of its own has the one before it, unless the log has a hole there.
    pub fn highs(&self, track: Track, from: Nanos, to: Nanos, count: usize) -> Vec<Option<f64>> {
        let position = |column: usize| {
            let time = from + Nanos((u128::from((to - from).0) * column as u128 / count as u128) as u64);
            self.points
                .partition_point(|point| if column == count { point.time <= time } else { point.time < time })
        };
        let high = |column: usize| {
            let (start, end) = (position(column), position(column + 1));
            let within = &self.points[if start == end && !self.has_hole_before(start) {
                start.saturating_sub(1)
            } else {
                start
            }..end];
            within.iter().filter_map(|point| point.values[track as usize]).reduce(f64::max)
        };
        (0..count).map(high).collect()
    }

    fn has_hole_before(&self, point: usize) -> bool {
        let gap =
            |point: usize| Some((self.points.get(point)?.time - self.points[point.checked_sub(1)?].time).0);
        let usual = gap(point.saturating_sub(1)).max(gap(point + 1)).filter(|usual| *usual > 0);
        gap(point).zip(usual).is_some_and(|(gap, usual)| gap / HOLE_FACTOR > usual)
    }

    fn add_point(&mut self, point: Point) {
        match self.points.last_mut().filter(|_| self.in_last_point <= self.extra_per_point) {
            Some(last) => (*last, self.in_last_point) = (higher(*last, point), self.in_last_point + 1),
            None => {
                if self.points.len() >= MAX_POINTS {
                    self.points = self
                        .points
                        .chunks(2)
                        .filter_map(|pair| pair.iter().copied().reduce(higher))
                        .collect();
                    self.extra_per_point = 2 * self.extra_per_point + 1;
                }
                self.points.push(point);
                self.in_last_point = 1;
            }
        }
    }
}

impl ProcessLog {
    fn most(&self) -> u64 {
        self.used_bytes.map_or(0, |spread| spread.maximum as u64)
    }
}

impl Growth {
    /// `used` is in the order of time.
    pub fn of(used: &[(Nanos, Bytes)], free: Option<Bytes>) -> Option<Self> {
        let climb = trend::climb(
            used,
            |(time, _)| *time,
            |(_, used)| used.0 as f64,
            MIN_CLIMB.0 as f64,
            Nanos(u64::MAX),
        )?;
        Some(Self {
            bytes_per_second: climb.bytes_per_second,
            from_seconds: climb.samples.first()?.0.as_seconds(),
            fell_seconds: None,
            seconds_until_full: free.map(|free| free.0 as f64 / climb.bytes_per_second),
        })
    }
}

fn values_of(sample: &Telemetry) -> [Option<f64>; 5] {
    let together = sample.processes.iter().map(|process| process.used).sum::<Option<Bytes>>();
    [
        sample.used_bytes().map(|used| used.0 as f64),
        sample.utilisation_percent.map(f64::from),
        sample.temperature_celsius.map(f64::from),
        sample.power_milliwatts.map(|milliwatts| f64::from(milliwatts) / 1000.0),
        together.filter(|_| sample.has_only_processes).map(|used| used.0 as f64),
    ]
}

fn widen(spread: &mut Option<Spread>, value: Option<f64>, time: Nanos) {
    let Some(value) = value else { return };
    let first = Spread {
        minimum: value,
        mean: value,
        maximum: value,
        maximum_seconds: time.as_seconds(),
        samples: 0,
    };
    let spread = spread.get_or_insert(first);
    spread.samples += 1;
    spread.mean += (value - spread.mean) / spread.samples as f64;
    spread.minimum = spread.minimum.min(value);
    if value > spread.maximum {
        (spread.maximum, spread.maximum_seconds) = (value, time.as_seconds());
    }
}

fn higher(earlier: Point, later: Point) -> Point {
    let values = std::array::from_fn(|index| {
        earlier.values[index].into_iter().chain(later.values[index]).reduce(f64::max)
    });
    Point { time: earlier.time, values }
}

#[cfg(test)]
mod tests {
    use vramtrace_format::{CardMemory, ProcessUse};

    use super::*;

    #[test]
    fn a_climb_that_ends_in_a_crash_is_growth_and_one_that_ends_in_a_plateau_is_not() {
        let growth = |afterwards: u64| {
            let mut log = DeviceLog::default();
            for second in 0..1000 {
                let used = Bytes((if second <= 100 { 10 * second } else { afterwards }) << 20);
                let card = Some(CardMemory { used, ..CardMemory::default() });
                log.add(Nanos(second * 1_000_000_000), &Telemetry { card, ..Telemetry::default() });
            }
            log.growth().map(|growth| {
                (growth.bytes_per_second as u64 >> 20, growth.fell_seconds, growth.seconds_until_full)
            })
        };
        assert_eq!([growth(0), growth(1000)], [Some((10, Some(101.0), None)), None]);
    }

    #[test]
    fn a_long_log_stays_bounded_and_keeps_its_spike_and_its_largest_process() {
        let (mut log, samples) = (DeviceLog::default(), 50_000);
        for second in 0..samples {
            let used = Bytes(if second == 12_345 { 9000 } else { 100 });
            let sample = Telemetry {
                card: Some(CardMemory { used, ..CardMemory::default() }),
                processes: vec![ProcessUse { pid: second as u32 / 15, name: None, used: Some(used) }],
                ..Telemetry::default()
            };
            log.add(Nanos(second * 1_000_000_000), &sample);
        }
        assert!(log.points.len() <= MAX_POINTS && log.processes().len() == MAX_PROCESSES);
        assert_eq!((log.processes()[0].pid, log.growth(), log.spreads[1]), (12_345 / 15, None, None));
        let spread = log.spreads[0].unwrap();
        assert_eq!(
            (spread.minimum, spread.maximum, spread.maximum_seconds, spread.samples),
            (100.0, 9000.0, 12_345.0, samples)
        );
        assert!((spread.mean - 100.178).abs() < 1e-6);
        assert_eq!(
            log.highs(Track::Memory, Nanos(0), Nanos(samples * 1_000_000_000), 5),
            [100.0, 9000.0, 100.0, 100.0, 100.0].map(Some)
        );
    }
}
