//! What a column holds, by its name.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    Time,
    Date,
    Source,
    Index,
    Uuid,
    /// Something else that tells GPUs apart.
    BusId,
    Name,
    Used,
    Free,
    Total,
    Reserved,
    Utilisation,
    Temperature,
    Power,
    Pid,
    ProcessName,
    /// A monitor's `pid:bytes;pid:bytes`.
    Processes,
}

/// nvidia-smi's name comes first. Case, punctuation and a unit at the end do not count.
#[rustfmt::skip]
const NAMES: &[(Meaning, &[&str])] = &[
    (Meaning::Time, &["timestamp", "time", "datetime", "epoch", "unixtime", "ts", "elapsed"]),
    (Meaning::Date, &["date"]),
    (Meaning::Source, &["source"]),
    (Meaning::Index, &["index", "gpu", "idx", "gpuindex", "gpuid"]),
    (Meaning::Uuid, &["uuid", "gpuuuid"]),
    (Meaning::BusId, &["pci.bus_id", "gpubusid", "busid"]),
    (Meaning::Name, &["name", "gpuname"]),
    (Meaning::Used, &["memory.used", "memused", "usedmemory", "usedgpumemory", "gpumemoryused", "gpumemused", "vramused", "used", "fb"]),
    (Meaning::Free, &["memory.free", "memfree", "freememory", "free"]),
    (Meaning::Total, &["memory.total", "memtotal", "totalmemory", "gpumemorytotal", "gpumemtotal", "total"]),
    (Meaning::Reserved, &["memory.reserved", "reserved"]),
    (Meaning::Utilisation, &["utilization.gpu", "gpuutilization", "gpuutil", "utilgpu", "utilisation", "utilization", "sm"]),
    (Meaning::Temperature, &["temperature.gpu", "temperature", "gputemp", "gtemp", "temp"]),
    (Meaning::Power, &["power.draw", "power", "pwr"]),
    (Meaning::Pid, &["pid"]),
    (Meaning::ProcessName, &["process_name", "command"]),
    (Meaning::Processes, &["processes"]),
];

/// nvidia-smi's older versions and dmon write MB for MiB.
const SIZE_UNITS: [(&str, f64); 8] = [
    ("mib", MIB),
    ("mb", MIB),
    ("gib", 1024.0 * MIB),
    ("gb", 1024.0 * MIB),
    ("kib", 1024.0),
    ("kb", 1024.0),
    ("bytes", 1.0),
    ("b", 1.0),
];
const TIME_UNITS: [(&str, f64); 9] = [
    ("seconds", 1.0),
    ("sec", 1.0),
    ("s", 1.0),
    ("ms", 1e-3),
    ("us", 1e-6),
    ("min", 60.0),
    ("minutes", 60.0),
    ("h", 3600.0),
    ("hours", 3600.0),
];
const OTHER_UNITS: [&str; 6] = ["percent", "pct", "celsius", "c", "watts", "w"];
pub(super) const MIB: f64 = (1 << 20) as f64;

/// A column of a log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Column {
    /// `None` for one that is not read.
    pub(super) meaning: Option<Meaning>,
    pub(super) unit_bytes: f64,
    pub(super) unit_seconds: f64,
}

impl Column {
    /// Any name will do: one that is not known is left out.
    pub fn named(name: &str) -> Self {
        let (name, bracketed) = name.split_once(['[', '(']).unwrap_or((name, ""));
        let (name, bracketed) = (letters(name), letters(bracketed));
        let find = |name: &str| {
            NAMES
                .iter()
                .find(|(_, names)| names.iter().any(|known| letters(known) == name))
                .map(|(meaning, _)| *meaning)
        };
        let mut units = [""]
            .into_iter()
            .chain(SIZE_UNITS.iter().chain(&TIME_UNITS).map(|(unit, _)| *unit))
            .chain(OTHER_UNITS);
        let found = units.find_map(|unit| Some((find(name.strip_suffix(unit)?)?, unit)));
        let meaning = found.filter(|(meaning, unit)| match meaning {
            Meaning::Index => unit.is_empty() && bracketed.is_empty(),
            Meaning::Used | Meaning::Free | Meaning::Total | Meaning::Reserved => {
                [unit, &*bracketed].iter().all(|unit| unit.is_empty() || size_unit(unit).is_some())
            }
            _ => true,
        });
        let meaning = meaning.map(|(meaning, _)| meaning);
        let unit_bytes = size_unit(&bracketed).or_else(|| size_unit(found?.1)).unwrap_or(MIB);
        let of_time = TIME_UNITS
            .into_iter()
            .find(|(unit, _)| *unit == bracketed || found.is_some_and(|(_, suffix)| suffix == *unit));
        Self { meaning, unit_bytes, unit_seconds: of_time.map_or(1.0, |(_, seconds)| seconds) }
    }
}

impl Meaning {
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1[0]
    }

    pub fn is_figure(self) -> bool {
        use Meaning::*;
        matches!(self, Used | Free | Utilisation | Temperature | Power)
    }
}

pub(super) fn size_unit(unit: &str) -> Option<f64> {
    SIZE_UNITS.into_iter().find(|(name, _)| unit.eq_ignore_ascii_case(name)).map(|(_, bytes)| bytes)
}

fn letters(text: &str) -> String {
    let text = text.replace('%', "percent");
    text.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_names_are_the_memory_used() {
        let unit = |name| {
            Some(Column::named(name))
                .filter(|column| column.meaning == Some(Meaning::Used))
                .map(|column| column.unit_bytes)
        };
        assert_eq!(
            [" memory.used [MiB]", "Memory Used (GB)", "used_bytes", "mem_used_mb"].map(unit),
            [MIB, 1024.0 * MIB, 1.0, MIB].map(Some)
        );
        assert_eq!(
            ["protected_memory.used [MiB]", "utilization.memory [%]", "mem", "memory.used [%]"].map(unit),
            [None; 4]
        );
        assert!(NAMES.iter().all(|(meaning, names)| meaning.name() == names[0]));
    }
}
