//! The figures of a monitor's whole run.

use std::collections::BTreeMap;

use vramtrace_analysis::LogReport;
use vramtrace_analysis::log::DeviceLog;
use vramtrace_format::Nanos;

use crate::Look;

#[derive(Default)]
pub struct Summary {
    pub heading: String,
    pub samples: u64,
    pub time: Nanos,
    pub gpus: BTreeMap<u32, LogReport>,
}

impl Summary {
    pub(super) fn add(&mut self, time: Nanos, look: &Look) {
        if self.samples == 0 {
            self.heading = look.heading();
        }
        (self.samples, self.time) = (self.samples + 1, time);
        for gpu in &look.gpus {
            let new = || LogReport {
                device: gpu.description(),
                log: DeviceLog::default(),
                clock: Default::default(),
            };
            self.gpus.entry(gpu.status.index).or_insert_with(new).log.add_figures(time, &gpu.telemetry());
        }
    }
}
