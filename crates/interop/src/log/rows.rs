//! One line's cells, as a reading of a GPU or of a process on it.

use vramtrace_format::{Bytes, ProcessUse, Source};

use super::LogError;
use super::cells::{is_missing, quantity};
use super::columns::{Column, MIB, Meaning, size_unit};
use super::stamps::Stamp;
use vramtrace_text::words::excerpt;

const MAX_CARD: Bytes = Bytes(4 << 40);

#[derive(Default)]
pub struct Row {
    pub line: u64,
    /// The first under a header.
    pub is_first: bool,
    pub stamp: Option<Stamp>,
    pub has_subseconds: bool,
    pub source: Option<Source>,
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
                let unit_bytes =
                    |unit: &str| if unit.is_empty() { Some(column.unit_bytes) } else { size_unit(unit) };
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
            (Stamp::Number(number), Some((column, _))) => Stamp::Number(number * column.unit_seconds),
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
            index: number(Meaning::Index, &[], 1.0, u16::MAX.into())?,
            uuid: text(Meaning::Uuid),
            bus_id: text(Meaning::BusId),
            name: text(Meaning::Name),
            used: size(Meaning::Used)?,
            free: size(Meaning::Free)?,
            total: size(Meaning::Total)?,
            reserved: size(Meaning::Reserved)?,
            utilisation_percent: number(Meaning::Utilisation, &["%"], 1.0, 100)?,
            temperature_celsius: number(Meaning::Temperature, &["C", "°C"], 1.0, 255)?,
            power_milliwatts: number(Meaning::Power, &["W"], 1000.0, u32::MAX)?,
            is_of_a_process: find(Meaning::Pid).is_some(),
            processes: known(Meaning::Processes)
                .map_or(Vec::new(), |(_, cell)| cell.split(';').filter_map(listed_process).collect()),
            is_rounded: known(Meaning::Used).is_some_and(|(_, cell)| cell.contains("E+")),
        };
        if row.is_of_a_process {
            // In a list of processes, `name` is theirs unless it is spelled `gpu_name` beside another.
            let name = text(Meaning::ProcessName).or_else(|| row.name.take());
            let used = row.used.take();
            row.processes = Vec::from_iter(number(Meaning::Pid, &[], 1.0, u32::MAX)?.map(|pid| ProcessUse {
                pid,
                name,
                used,
            }));
        }
        Ok(row)
    }

    /// A line of a monitor's JSON Lines. `None` for any other.
    pub fn of_json(line: u64, text: &str) -> Option<Result<Self, LogError>> {
        let object: serde_json::Map<_, _> = serde_json::from_str(text).ok()?;
        object.get("source").and(object.get("time"))?;
        let cell =
            |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let (columns, cells): (Vec<_>, Vec<_>) = object
            .iter()
            .filter(|(_, value)| !value.is_array())
            .map(|(key, value)| (Column::named(key), cell(value)))
            .unzip();
        let process = |process: &serde_json::Value| {
            let (name, used) =
                (process["name"].as_str().map(excerpt), process["used_bytes"].as_u64().map(Bytes));
            Some(ProcessUse { pid: process["pid"].as_u64()?.try_into().ok()?, name, used })
        };
        let listed = object.get("processes").and_then(serde_json::Value::as_array).into_iter().flatten();
        Some(
            Self::new(line, &columns, &cells, true)
                .map(|row| Self { processes: listed.filter_map(process).collect(), ..row }),
        )
    }

    /// As when columns were named in the wrong order, or in the wrong unit.
    pub fn has_impossible_size(&self) -> bool {
        let sizes = self.processes.iter().map(|process| process.used).chain([self.used, self.free]);
        sizes.flatten().any(|size| size > self.total.unwrap_or(MAX_CARD).min(MAX_CARD))
    }

    pub fn names_its_gpu(&self) -> bool {
        self.index.is_some() || self.uuid.is_some() || self.bus_id.is_some()
    }
}

fn listed_process(item: &str) -> Option<ProcessUse> {
    let (pid, used) = item.split_once(':')?;
    Some(ProcessUse { pid: pid.parse().ok()?, name: None, used: used.parse().ok().map(Bytes) })
}
