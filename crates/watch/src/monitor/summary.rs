//! The figures of a monitor's whole run.

use std::collections::BTreeMap;

use vramtrace_analysis::LogReport;
use vramtrace_analysis::log::DeviceLog;
use vramtrace_format::Nanos;
use vramtrace_render::{Page, text};
use vramtrace_text::words::{counted, seconds};

use crate::Look;

#[derive(Default)]
pub struct Summary {
    heading: String,
    pub samples: u64,
    time: Nanos,
    gpus: BTreeMap<u32, LogReport>,
}

impl Summary {
    pub fn add(&mut self, time: Nanos, look: &Look) {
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

    pub fn text(&self) -> String {
        let mut page = Page::default();
        page.line(&self.heading);
        page.line(format_args!("{} in {}", counted(self.samples, "sample"), seconds(self.time.as_seconds())));
        self.gpus.values().for_each(|gpu| text::log_summary(&mut page, gpu, usize::MAX));
        page.into_text()
    }
}
