//! The fields of `nvidia-smi -q`, which are the same tree as text and as XML.

use super::LogError;
use super::columns::Meaning;
use super::parser::Output;
use super::rows::{Row, process};
use super::stamps::Stamp;

/// nvidia-smi's own trees have 6 levels.
pub const MAX_DEPTH: usize = 32;

/// One GPU's part of a report.
pub struct Section {
    line: u64,
    stamp: Option<Stamp>,
    fields: Vec<(Meaning, String)>,
    /// It has only the processes.
    listed: Row,
    /// The ID and name of the process whose size comes next.
    process: (String, String),
}

impl Section {
    pub fn new(line: u64, stamp: Option<Stamp>, bus_id: &str) -> Self {
        let (fields, listed) = (vec![(Meaning::BusId, bus_id.to_owned())], Row { line, ..Row::default() });
        Self { line, stamp, fields, listed, process: Default::default() }
    }

    /// `path` is below the GPU, in lower-case letters. It tells the card's memory from BAR1's or a MIG device's.
    pub fn set(&mut self, path: &[String], value: &str) -> Result<(), LogError> {
        let meaning = match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["productname"] => Meaning::Name,
            ["gpuuuid" | "uuid"] => Meaning::Uuid,
            ["fbmemoryusage", "total"] => Meaning::Total,
            ["fbmemoryusage", "reserved"] => Meaning::Reserved,
            ["fbmemoryusage", "used"] => Meaning::Used,
            ["fbmemoryusage", "free"] => Meaning::Free,
            ["utilization", "gpu" | "gpuutil"] => Meaning::Utilisation,
            ["temperature", "gpucurrenttemp" | "gputemp"] => Meaning::Temperature,
            ["powerreadings" | "gpupowerreadings", key] if key.ends_with("powerdraw") => Meaning::Power,
            ["processes", .., key] => return self.set_of_process(key, value),
            _ => return Ok(()),
        };
        // Every figure has a unit, so one without is missing or was cut off.
        let is_whole = !meaning.is_number()
            || value.starts_with(|first: char| first.is_ascii_digit())
                && ["MiB", "%", "C", "W"].iter().any(|unit| value.ends_with(unit));
        if is_whole && !self.has(meaning) {
            self.fields.push((meaning, value.to_owned()));
        }
        Ok(())
    }

    fn set_of_process(&mut self, key: &str, value: &str) -> Result<(), LogError> {
        match key {
            "processid" | "pid" => self.process = (value.to_owned(), String::new()),
            "name" | "processname" => self.process.1 = value.to_owned(),
            "usedgpumemory" | "usedmemory" => {
                let (pid, name) = std::mem::take(&mut self.process);
                return process(&pid, &name, value).map_or(Ok(()), |process| self.listed.list(process));
            }
            _ => {}
        }
        Ok(())
    }

    fn has(&self, meaning: Meaning) -> bool {
        self.fields.iter().any(|(known, _)| *known == meaning)
    }

    /// Of a section that was cut off, only a reading of the memory is worth a sample.
    pub fn end(self, is_whole: bool, output: &mut Output) {
        if is_whole || self.has(Meaning::Used) {
            let fields: Vec<_> = self.fields.iter().map(|(meaning, value)| (*meaning, &**value)).collect();
            let row = Row::of(self.line, &fields);
            output.push_or_leave(
                self.line,
                row.map(|row| Row { stamp: self.stamp, processes: self.listed.processes, ..row }),
            );
        }
    }
}
