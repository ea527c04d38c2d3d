//! Notices the processes whose memory keeps rising, for which `vramtrace attach` would name the line.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use vramtrace_device::ProcessKind;
use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, seconds};

use crate::Look;

const MIN_RISE: Bytes = Bytes(8 << 20);
const PARTS: usize = 3;
const MIN_READINGS: usize = 2 * PARTS;
/// Only the latest count, so that a start long ago does not.
const MAX_READINGS: usize = 900;

/// By the GPU's index and the process's ID here.
#[derive(Default)]
pub struct Histories(BTreeMap<(u32, u32), Vec<(SystemTime, Bytes)>>);

pub struct Growing {
    pub gpu: u32,
    pub pid: u32,
    pub rise: Bytes,
    pub time: Duration,
}

impl Histories {
    /// A process that is no longer listed is forgotten.
    pub fn add(&mut self, look: &Look) {
        let mut before = std::mem::take(&mut self.0);
        for gpu in &look.gpus {
            for process in gpu.processes().iter().filter(|process| process.kind != ProcessKind::Graphics) {
                let Some((identity, used)) = process.identity.as_ref().zip(process.used) else { continue };
                let key = (gpu.status.index, identity.pid);
                let mut readings = before.remove(&key).unwrap_or_default();
                readings.drain(..(readings.len() + 1).saturating_sub(MAX_READINGS));
                readings.push((look.time, used));
                self.0.insert(key, readings);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The largest rise first.
    pub fn growing(&self) -> Vec<Growing> {
        let of_process = |(&(gpu, pid), readings): (&(u32, u32), &Vec<_>)| {
            rise(readings).map(|(rise, time)| Growing { gpu, pid, rise, time })
        };
        let mut all: Vec<_> = self.0.iter().filter_map(of_process).collect();
        all.sort_by_key(|growing| std::cmp::Reverse(growing.rise));
        all
    }
}

impl Growing {
    pub fn text(&self) -> String {
        format!(
            "Process {} has gained {} on GPU {} in {}.",
            self.pid,
            bytes(self.rise),
            self.gpu,
            seconds(self.time.as_secs_f64())
        )
    }

    pub fn command(&self) -> String {
        format!("vramtrace attach {}", self.pid)
    }
}

/// By the lowest reading in each third, so that neither a request that is under way nor one step counts.
fn rise(readings: &[(SystemTime, Bytes)]) -> Option<(Bytes, Duration)> {
    let part = |index: usize| &readings[readings.len() * index / PARTS..readings.len() * (index + 1) / PARTS];
    let [first, middle, last] =
        [0, 1, 2].map(|index| part(index).iter().min_by_key(|(_, used)| *used).copied());
    let (first, middle, last) = (first?, middle?, last?);
    let keeps_rising = readings.len() >= MIN_READINGS
        && first.1 < middle.1
        && middle.1 < last.1
        && last.1 - first.1 >= MIN_RISE;
    keeps_rising.then(|| (last.1 - first.1, last.0.duration_since(first.0).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rising_floor_is_growth_and_a_load_or_a_request_is_not() {
        let of = |mebibytes: &[u64]| {
            let at = |(used, second): (&u64, u64)| {
                (SystemTime::UNIX_EPOCH + Duration::from_secs(second), Bytes(used << 20))
            };
            rise(&Vec::from_iter(mebibytes.iter().zip(0..).map(at)))
        };
        assert_eq!(of(&[100, 900, 120, 920, 140, 940]), Some((Bytes(40 << 20), Duration::from_secs(4))));
        for level in [
            &[100, 900, 900, 900, 900, 900][..],
            &[100, 500, 100, 700, 100, 900],
            &[1, 2, 3, 4, 5, 6],
            &[100, 200, 300],
        ] {
            assert_eq!(of(level), None, "{level:?}");
        }
    }
}
