//! One line's cells, as a reading of a GPU or of a process on it.

use vramtrace_format::{Bytes, ProcessUse, Source};

use super::LogError;
use super::cells::{is_missing, quantity};
use super::columns::{Column, MIB, Meaning, size_unit};
use super::stamps::Stamp;
use vramtrace_text::words::excerpt;

pub const MAX_GPUS: usize = 256;
pub const MAX_LISTED: usize = 1024;
/// The smallest share of a card that a virtual machine can be given.
pub const MIN_CARD: Bytes = Bytes(512 << 20);
const MAX_CARD: Bytes = Bytes(1 << 40);
const MAX_CELSIUS: u32 = 150;
const MAX_MILLIWATTS: u32 = 5_000_000;

#[derive(Clone, Default)]
pub struct Row {
    pub line: u64,
    /// The first under a header, a date or a rule.
    pub is_first: bool,
    pub stamp: Option<Stamp>,
    pub has_subseconds: bool,
    pub source: Option<Source>,
    pub host: Option<String>,
    pub index: Option<u32>,
    pub uuid: Option<String>,
    pub bus_id: Option<String>,
    pub name: Option<String>,
    pub used: Option<Bytes>,
    pub free: Option<Bytes>,
    pub total: Option<Bytes>,
    pub reserved: Option<Bytes>,
    pub utilisation_percent: Option<u32>,
    pub temperature_celsius: Option<u32>,
    pub power_milliwatts: Option<u32>,
    /// It is about one process, or says that there is none.
    pub is_of_a_process: bool,
    pub processes: Vec<ProcessUse>,
    /// A size was written with an exponent, and so has lost digits.
    pub is_rounded: bool,
    /// Its process's size is the most that it ever held, and not what it holds now.
    pub is_a_peak: bool,
    /// Nothing says which unit a size is in.
    pub has_a_bare_size: bool,
    /// The cells that are not read and are no numbers, with their positions.
    pub words: Vec<(usize, String)>,
}

impl Row {
    /// `has_decimal_points` says that a point never separates thousands.
    pub fn new(
        line: u64,
        columns: &[Column],
        cells: &[String],
        has_decimal_points: bool,
    ) -> Result<Self, LogError> {
        let find = |meaning| columns.iter().zip(cells).find(|(column, _)| column.meaning == Some(meaning));
        let known = |meaning| find(meaning).filter(|(_, cell)| !is_missing(cell));
        let text = |meaning| known(meaning).map(|(_, cell)| excerpt(cell));
        let bad = |cell: &str, meaning: Meaning| LogError::BadCell {
            line,
            text: excerpt(cell),
            what: meaning.name(),
        };
        let size = |meaning| {
            let read = |(column, cell): (&Column, &String)| {
                let unit_bytes = |unit: &str| {
                    if unit.is_empty() { column.unit_bytes.or(Some(MIB)) } else { size_unit(unit) }
                };
                let (number, unit) = quantity(cell, |unit| {
                    unit_bytes(unit).is_some_and(|bytes| bytes <= MIB)
                        && !(has_decimal_points && cell.contains('.'))
                })?;
                Some(number * unit_bytes(unit)?).map(|bytes| Bytes(bytes.round() as u64))
            };
            known(meaning).map(|found| read(found).ok_or_else(|| bad(found.1, meaning))).transpose()
        };
        let number = |meaning, units: &[&str], scale: f64, most: u32| {
            let read = |cell: &str| {
                let (number, unit) = quantity(cell, |_| meaning == Meaning::Pid)?;
                let scaled = (number * scale).round();
                ((unit.is_empty() || units.contains(&unit)) && scaled <= most.into()).then_some(scaled as u32)
            };
            known(meaning).map(|(_, cell)| read(cell).ok_or_else(|| bad(cell, meaning))).transpose()
        };
        let time = [Meaning::Date, Meaning::Time]
            .into_iter()
            .filter_map(find)
            .map(|(_, cell)| cell.clone())
            .reduce(|date, time| format!("{date} {time}"));
        let in_seconds = |stamp| match (stamp, find(Meaning::Time)) {
            (Stamp::Number(number), Some((column, _))) => {
                Stamp::Number(number * column.unit_seconds.unwrap_or(1.0))
            }
            _ => stamp,
        };
        let is_simulated = cells.iter().any(|cell| cell == Source::Simulator.name());
        let is_monitors = find(Meaning::Source).is_some_and(|(_, cell)| cell == Source::Driver.name());
        let mut row = Self {
            line,
            is_first: false,
            stamp: time
                .as_deref()
                .map(|time| Stamp::parse(time).map(in_seconds).ok_or_else(|| bad(time, Meaning::Time)))
                .transpose()?,
            has_subseconds: time
                .is_some_and(|time| time.rsplit(':').next().is_some_and(|last| last.contains(['.', ',']))),
            source: is_simulated.then_some(Source::Simulator).or(is_monitors.then_some(Source::Driver)),
            host: text(Meaning::Host),
            index: number(Meaning::Index, &[], 1.0, u16::MAX.into())?,
            uuid: text(Meaning::Uuid),
            bus_id: text(Meaning::BusId),
            name: text(Meaning::GpuName).or_else(|| text(Meaning::Name)),
            used: size(Meaning::Used)?,
            free: size(Meaning::Free)?,
            total: size(Meaning::Total)?.filter(|total| total.0 > 0),
            reserved: size(Meaning::Reserved)?,
            utilisation_percent: number(Meaning::Utilisation, &["%"], 1.0, 100)?,
            temperature_celsius: number(Meaning::Temperature, &["C", "°C"], 1.0, 255)?,
            power_milliwatts: number(Meaning::Power, &["W"], 1000.0, u32::MAX)?,
            is_of_a_process: find(Meaning::Pid).is_some(),
            processes: known(Meaning::Processes)
                .map_or(Vec::new(), |(_, cell)| cell.split(';').filter_map(listed_process).collect()),
            is_rounded: known(Meaning::Used).is_some_and(|(_, cell)| cell.contains("E+")),
            is_a_peak: find(Meaning::ProcessPeak).is_some(),
            has_a_bare_size: [Meaning::Used, Meaning::Total].into_iter().filter_map(known).any(
                |(column, cell)| {
                    column.unit_bytes.is_none() && cell.ends_with(|last: char| last.is_ascii_digit())
                },
            ),
            words: Vec::new(),
        };
        if row.is_of_a_process {
            let name = text(Meaning::ProcessName).or_else(|| text(Meaning::Name));
            if find(Meaning::ProcessName).is_none() {
                row.name = text(Meaning::GpuName);
            }
            // Accounting says 0 for a process whose memory it did not see.
            let used = row.used.take().or(size(Meaning::ProcessPeak)?.filter(|peak| peak.0 > 0));
            row.processes = Vec::from_iter(number(Meaning::Pid, &[], 1.0, u32::MAX)?.map(|pid| ProcessUse {
                pid,
                name,
                used,
            }));
        }
        Ok(row)
    }

    /// For a form that says itself what each value is. A figure that is no number is unknown.
    pub fn of(line: u64, fields: &[(Meaning, &str)]) -> Result<Self, LogError> {
        let (columns, cells): (Vec<_>, Vec<_>) = fields
            .iter()
            .map(|(meaning, value)| (*meaning, value.trim()))
            .filter(|(meaning, value)| {
                !meaning.is_number() || value.starts_with(|first: char| first.is_ascii_digit())
            })
            .map(|(meaning, value)| {
                (Column { unit_bytes: Some(MIB), ..Column::of(meaning) }, value.to_owned())
            })
            .unzip();
        Self::new(line, &columns, &cells, true)
    }

    pub fn list(&mut self, process: ProcessUse) -> Result<(), LogError> {
        if self.processes.len() >= MAX_LISTED {
            return Err(LogError::TooMany {
                line: self.line,
                what: "processes on one GPU",
                limit: MAX_LISTED,
            });
        }
        // A process is listed once for each MIG device that it uses.
        match self.processes.iter_mut().find(|known| known.pid == process.pid) {
            Some(known) => {
                known.used =
                    known.used.zip(process.used).map(|(one, other)| Bytes(one.0.saturating_add(other.0)))
            }
            None => self.processes.push(process),
        }
        Ok(())
    }

    /// All but the card's own.
    pub fn sizes(&self) -> impl Iterator<Item = Bytes> {
        self.processes
            .iter()
            .map(|process| process.used)
            .chain([self.used, self.free, self.reserved])
            .flatten()
    }

    /// They fail when columns were named in the wrong order, or in the wrong unit. A monitor's card is as it says.
    pub fn check_sizes(&self) -> Result<(), LogError> {
        let card = self.total.unwrap_or(MAX_CARD).min(MAX_CARD);
        if self.sizes().any(|size| size > card) {
            Err(LogError::ImpossibleSize(self.line))
        } else if self.source.is_none()
            && self.total.is_some_and(|total| !(MIN_CARD..=MAX_CARD).contains(&total))
        {
            Err(LogError::ImpossibleCard(self.line))
        } else {
            Ok(())
        }
    }

    /// Forgets a temperature or a power that no card could have, and says whether there was one.
    pub fn forget_impossible_figures(&mut self) -> bool {
        self.temperature_celsius.take_if(|celsius| *celsius > MAX_CELSIUS).is_some()
            | self.power_milliwatts.take_if(|milliwatts| *milliwatts > MAX_MILLIWATTS).is_some()
    }

    pub fn names_its_gpu(&self) -> bool {
        self.index.is_some() || self.uuid.is_some() || self.bus_id.is_some()
    }
}

/// The size is unknown unless `used` is a number with a unit.
pub fn process(pid: &str, name: &str, used: &str) -> Option<ProcessUse> {
    let used =
        quantity(used, |_| true).and_then(|(number, unit)| Some(Bytes((number * size_unit(unit)?) as u64)));
    Some(ProcessUse { pid: pid.parse().ok()?, name: (!is_missing(name)).then(|| excerpt(name)), used })
}

fn listed_process(item: &str) -> Option<ProcessUse> {
    let (pid, used) = item.split_once(':')?;
    Some(ProcessUse { pid: pid.parse().ok()?, name: None, used: used.parse().ok().map(Bytes) })
}
