//! Reads a log into plain figures.

use std::collections::BTreeMap;

use vramtrace_format::{Chunk, Device, Event, Item, Note, Telemetry};
use vramtrace_interop::{Column, LogOptions, read_log};

#[derive(Debug, Default, PartialEq)]
pub struct Log {
    pub devices: Vec<Device>,
    /// With their times in seconds.
    pub samples: BTreeMap<u32, Vec<(f64, Telemetry)>>,
    pub has_end: bool,
    pub unread_lines: u64,
    pub notes: String,
}

pub fn try_read(contents: impl AsRef<[u8]>, columns: &str) -> Result<Log, String> {
    let columns = columns.split_terminator(',').map(Column::named).collect();
    let items = read_log(contents.as_ref(), &LogOptions { columns, ..LogOptions::default() });
    let mut log = Log::default();
    for item in items.map_err(|error| error.to_string())? {
        match item.map_err(|error| error.to_string())? {
            Item::Chunk(_, Chunk::Events(run)) => {
                for event in run.events {
                    let Event::Note(time, note) = event else { panic!("{event:?}") };
                    let Note::Telemetry(sample) = *note else { panic!("{note:?}") };
                    log.samples.entry(sample.device.0).or_default().push((time.as_seconds(), sample));
                }
            }
            Item::Chunk(_, Chunk::Definitions(definitions)) => log.devices = definitions.devices,
            Item::Chunk(_, Chunk::End(_)) => log.has_end = true,
            Item::Coverage(coverage) => {
                log.unread_lines = coverage.unread_lines.map_or(0, |lines| lines.count)
            }
            Item::Provenance(provenance) => log.notes = provenance.notes.join(" "),
            _ => {}
        }
    }
    Ok(log)
}

#[track_caller]
pub fn read(contents: impl AsRef<[u8]>) -> Log {
    try_read(contents, "").unwrap()
}

#[track_caller]
pub fn refusal(contents: impl AsRef<[u8]>) -> String {
    try_read(contents, "").unwrap_err()
}

/// GPU 0 gains 1 GiB every five seconds, and GPU 1 stays level.
pub fn used_mib(round: u64, gpu: u64) -> u64 {
    [1024 * (round + 1), 20_480][gpu as usize]
}

/// Three rounds of that run. `round` is given the time of day and the GPUs' parts.
pub fn rounds(round: impl Fn(&str, &str) -> String, gpu: impl Fn(&str, u64, u64) -> String) -> String {
    let one = |number: u64| {
        let time = format!("10:00:{:02}", 5 * number);
        round(&time, &[0, 1].map(|index| gpu(&time, index, used_mib(number, index))).concat())
    };
    (0..3).map(one).collect()
}

pub fn rows(header: &str, row: impl Fn(&str, u64, u64) -> String) -> String {
    format!("{header}\n") + &rounds(|_, rows| rows.to_owned(), |time, gpu, used| row(time, gpu, used) + "\n")
}

impl Log {
    /// Seconds and MiB.
    pub fn used(&self, gpu: u32) -> Vec<(f64, u64)> {
        self.samples[&gpu].iter().filter_map(|(time, sample)| Some((*time, sample.used?.0 >> 20))).collect()
    }

    /// The ID, name and MiB of each process in the GPU's last sample.
    pub fn processes(&self, gpu: u32) -> Vec<(u32, Option<&str>, Option<u64>)> {
        let listed = self.samples[&gpu].last().unwrap().1.processes.iter();
        listed
            .map(|process| (process.pid, process.name.as_deref(), process.used.map(|used| used.0 >> 20)))
            .collect()
    }

    #[track_caller]
    pub fn assert_is_the_run(&self) {
        assert_eq!(self.used(0), [(0.0, 1024), (5.0, 2048), (10.0, 3072)]);
        assert_eq!(self.used(1), [(0.0, 20_480), (5.0, 20_480), (10.0, 20_480)]);
        assert_eq!((self.devices.len(), self.has_end, self.unread_lines), (2, true, 0));
    }
}
