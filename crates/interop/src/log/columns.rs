//! What a column holds, by its name.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    Time,
    Date,
    Source,
    Host,
    Index,
    Uuid,
    /// Something else that tells GPUs apart.
    BusId,
    /// The GPU's, but in a list of processes theirs.
    Name,
    GpuName,
    Used,
    Free,
    Total,
    Reserved,
    /// The most that a process has ever held, as the driver's accounting has it.
    ProcessPeak,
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
    (Meaning::Time, &["timestamp", "time", "datetime", "epoch", "unixtime", "ts", "elapsed", "时间", "时间戳"]),
    (Meaning::Date, &["date"]),
    (Meaning::Source, &["source"]),
    (Meaning::Host, &["hostname", "host", "node", "nodename", "machine", "server", "ip"]),
    (Meaning::Index, &["index", "gpu", "idx", "gpuindex", "gpuid"]),
    (Meaning::Uuid, &["uuid", "gpuuuid"]),
    (Meaning::BusId, &["pci.bus_id", "gpubusid", "busid"]),
    (Meaning::Name, &["name"]),
    (Meaning::GpuName, &["gpu_name"]),
    (Meaning::Used, &["memory.used", "memused", "usedmemory", "usedgpumemory", "gpumemoryused", "gpumemused", "vramused", "used", "fb", "fbused", "显存使用", "已用显存", "显存占用"]),
    (Meaning::Free, &["memory.free", "memfree", "freememory", "gpumemoryfree", "gpumemfree", "vramfree", "free"]),
    (Meaning::Total, &["memory.total", "memtotal", "totalmemory", "gpumemorytotal", "gpumemtotal", "vramtotal", "total", "显存总量", "总显存"]),
    (Meaning::Reserved, &["memory.reserved", "reserved"]),
    (Meaning::ProcessPeak, &["max_memory_usage"]),
    (Meaning::Utilisation, &["utilization.gpu", "gpuutilization", "gpuutil", "utilgpu", "utilisation", "utilization", "sm", "gpu利用率"]),
    (Meaning::Temperature, &["temperature.gpu", "temperature", "gputemp", "gtemp", "temp", "温度"]),
    (Meaning::Power, &["power.draw", "power", "pwr", "功耗"]),
    (Meaning::Pid, &["pid"]),
    (Meaning::ProcessName, &["process_name", "command"]),
    (Meaning::Processes, &["processes"]),
];

/// nvidia-smi's names for sizes, beside those that begin with `memory.`.
const SMI_NAMES: [&str; 4] = ["used_memory", "used_gpu_memory", "max_memory_usage", "fb"];

/// These are the memory used only beside a unit of size. Without one they may be a percentage.
const LOOSE_NAMES: [&str; 7] =
    ["vram", "vramusage", "gpumem", "gpumemory", "gpumemusage", "gpumemoryusage", "显存"];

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
    /// `None` if the name gives no unit.
    pub(super) unit_bytes: Option<f64>,
    pub(super) unit_seconds: Option<f64>,
    /// nvidia-smi has no such name, so its MiB may not be meant.
    pub(super) is_a_scripts: bool,
}

impl Column {
    /// Any name will do: one that is not known is left out, but for its unit.
    pub fn named(name: &str) -> Self {
        let (name, bracketed) = name.split_once(['[', '(', '（']).unwrap_or((name, ""));
        let is_a_scripts = !name.trim().starts_with("memory.") && !SMI_NAMES.contains(&name.trim());
        let last_word = letters(name.trim().rsplit(['_', ' ', '.', '-', '/']).next().unwrap_or(name));
        let (name, bracketed) = (letters(name), letters(bracketed));
        let find = |name: &str, unit: &str| {
            let is_it = |known: &&str| known.bytes().filter(|byte| !b"._".contains(byte)).eq(name.bytes());
            let is_loose = LOOSE_NAMES.contains(&name) && size_unit(unit).or(size_unit(&bracketed)).is_some();
            let known = NAMES.iter().find(|(_, names)| names.iter().any(is_it));
            known.map(|(meaning, _)| *meaning).or(is_loose.then_some(Meaning::Used))
        };
        let mut units = [""]
            .into_iter()
            .chain(SIZE_UNITS.iter().chain(&TIME_UNITS).map(|(unit, _)| *unit))
            .chain(OTHER_UNITS);
        let found = units.find_map(|unit| Some((find(name.strip_suffix(unit)?, unit)?, unit)));
        let meaning = found.filter(|(meaning, unit)| match meaning {
            Meaning::Index | Meaning::Host => unit.is_empty() && bracketed.is_empty(),
            _ if meaning.is_size() => {
                [unit, &*bracketed].iter().all(|unit| unit.is_empty() || size_unit(unit).is_some())
            }
            _ => true,
        });
        let suffix = found.map_or(&*last_word, |(_, suffix)| suffix);
        let of_time = TIME_UNITS.into_iter().find(|(unit, _)| [&*bracketed, suffix].contains(unit));
        Self {
            meaning: meaning.map(|(meaning, _)| meaning),
            unit_bytes: size_unit(&bracketed).or_else(|| size_unit(suffix)),
            unit_seconds: of_time.map(|(_, seconds)| seconds),
            is_a_scripts,
        }
    }

    pub(super) fn of(meaning: Meaning) -> Self {
        Self { meaning: Some(meaning), unit_bytes: None, unit_seconds: None, is_a_scripts: false }
    }
}

/// As `--columns` takes them.
pub(super) fn flag(columns: impl Iterator<Item = Column>) -> String {
    let spelled = |column: Column| {
        let Some(meaning) = column.meaning else { return "-".to_owned() };
        let is_its_unit = |unit: &&str| meaning.is_size() && size_unit(unit) == column.unit_bytes;
        let unit = ["B", "KiB", "MiB", "GiB"].into_iter().find(is_its_unit);
        meaning.name().to_owned() + &unit.map_or(String::new(), |unit| format!("[{unit}]"))
    };
    columns.map(spelled).collect::<Vec<_>>().join(",")
}

impl Meaning {
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1[0]
    }

    pub fn is_figure(self) -> bool {
        use Meaning::*;
        matches!(self, Used | Free | ProcessPeak | Utilisation | Temperature | Power)
    }

    pub fn is_size(self) -> bool {
        use Meaning::*;
        matches!(self, Used | Free | Total | Reserved | ProcessPeak)
    }

    pub fn is_number(self) -> bool {
        self.is_size() || self.is_figure()
    }
}

pub(super) fn size_unit(unit: &str) -> Option<f64> {
    SIZE_UNITS.into_iter().find(|(name, _)| unit.eq_ignore_ascii_case(name)).map(|(_, bytes)| bytes)
}

pub(super) fn letters(text: &str) -> String {
    let text = text.replace('%', "percent");
    text.chars().filter(|letter| letter.is_alphanumeric()).map(|letter| letter.to_ascii_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_names_are_the_memory_used() {
        let unit = |name| {
            Some(Column::named(name))
                .filter(|column| column.meaning == Some(Meaning::Used))
                .and_then(|column| column.unit_bytes)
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
