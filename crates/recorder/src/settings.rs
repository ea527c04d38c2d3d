//! What can be configured, and how it is read from the environment.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use vramtrace_format::Bytes;
use vramtrace_text::words;

const ENABLED_VARIABLE: &str = "VRAMTRACE_ENABLED";
const OUTPUT_VARIABLE: &str = "VRAMTRACE_OUTPUT";
/// Holds the cap on the disk used.
pub const MAX_SIZE_VARIABLE: &str = "VRAMTRACE_MAX_SIZE";
/// Holds the budget for the recorder's own memory.
pub const MAX_MEMORY_VARIABLE: &str = "VRAMTRACE_MAX_MEMORY";
pub const TRIGGERS_VARIABLE: &str = "VRAMTRACE_SNAPSHOT_ON";
pub const INTERVAL_VARIABLE: &str = "VRAMTRACE_SNAPSHOT_INTERVAL";
pub const USES_VARIABLE: &str = "VRAMTRACE_USES";

/// The cap for a program that records itself, which may run for weeks. `vramtrace record` has no default cap.
pub const DEFAULT_MAX_SIZE: Bytes = Bytes(1 << 30);
const LEAST_MAX_SIZE: Bytes = Bytes(1 << 20);

/// The host memory that the recorder may take. Its queues take a fixed part. Half of the rest is for the
/// live blocks, and half for the stacks and their history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryBudget(pub Bytes);

impl Default for MemoryBudget {
    fn default() -> Self {
        Self(Bytes(512 << 20))
    }
}

impl MemoryBudget {
    const LEAST: Bytes = Bytes(32 << 20);
    const FIXED: Bytes = Bytes(24 << 20);
    /// Each of these is the most that one takes, with its part of a checkpoint.
    const BYTES_PER_BLOCK: usize = 80;
    const BYTES_PER_STACK: usize = 2048;
    const BYTES_PER_SUMMARY_ENTRY: usize = 192;

    pub fn max_blocks(self) -> usize {
        self.half() / Self::BYTES_PER_BLOCK
    }

    pub fn max_stacks(self) -> usize {
        self.half() / Self::BYTES_PER_STACK
    }

    pub fn max_summary_entries(self) -> usize {
        self.half() / Self::BYTES_PER_SUMMARY_ENTRY
    }

    fn half(self) -> usize {
        usize::try_from((self.0 - Self::FIXED).0 / 2).unwrap_or(usize::MAX)
    }

    fn check(self) -> Result<Self, String> {
        if self.0 >= Self::LEAST {
            Ok(self)
        } else {
            Err(format!("expected at least {}", words::bytes(Self::LEAST)))
        }
    }
}

/// A reason to write a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Trigger {
    OutOfMemory,
    AllocatedBytes(u64),
    CardPercent(u8),
    Sigusr1,
    Sigusr2,
}

#[derive(Debug, thiserror::Error)]
#[error("{setting}: {problem}")]
pub struct BadSetting {
    /// The name of the builder's method or of the variable.
    pub setting: &'static str,
    pub problem: String,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub enabled: bool,
    pub output: Option<PathBuf>,
    pub max_size: Option<Bytes>,
    pub has_chosen_max_size: bool,
    pub max_memory: MemoryBudget,
    pub triggers: Vec<Trigger>,
    pub snapshot_interval: Duration,
    pub uses: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            output: None,
            max_size: None,
            has_chosen_max_size: false,
            max_memory: MemoryBudget::default(),
            triggers: Vec::new(),
            snapshot_interval: Duration::from_secs(60),
            uses: false,
        }
    }
}

impl Settings {
    /// Lets the environment override these settings, and checks them. If recording is switched off, the
    /// other settings are not checked.
    pub fn apply_environment(&mut self) -> Result<(), BadSetting> {
        let variable = |name: &str| std::env::var_os(name);
        self.enabled = read(&variable, ENABLED_VARIABLE, parse_switch)?.unwrap_or(self.enabled);
        if !self.enabled {
            return Ok(());
        }
        self.output = variable(OUTPUT_VARIABLE)
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
            .or(self.output.take());
        self.apply_variables(variable)?;
        let bad = |setting| move |problem| BadSetting { setting, problem };
        self.max_size.map(check_max_size).transpose().map_err(bad("max_size"))?;
        self.max_memory.check().map_err(bad("max_memory"))?;
        self.triggers
            .iter()
            .try_for_each(|trigger| check_trigger(*trigger).map(drop))
            .map_err(bad("snapshot_on"))
    }

    /// Applies the variables that work under `vramtrace record` too.
    pub fn apply_variables(&mut self, variable: impl Fn(&str) -> Option<OsString>) -> Result<(), BadSetting> {
        if let Some(max_size) = read(&variable, MAX_SIZE_VARIABLE, parse_max_size)? {
            (self.max_size, self.has_chosen_max_size) = (max_size, true);
        }
        self.max_memory = read(&variable, MAX_MEMORY_VARIABLE, parse_max_memory)?.unwrap_or(self.max_memory);
        if let Some(triggers) = read(&variable, TRIGGERS_VARIABLE, parse_triggers)? {
            self.triggers = triggers;
        }
        self.snapshot_interval =
            read(&variable, INTERVAL_VARIABLE, parse_interval)?.unwrap_or(self.snapshot_interval);
        self.uses = read(&variable, USES_VARIABLE, parse_switch)?.unwrap_or(self.uses);
        Ok(())
    }
}

/// An empty variable counts as unset, because container templates often leave variables empty.
fn read<T>(
    variable: &impl Fn(&str) -> Option<OsString>,
    name: &'static str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, BadSetting> {
    let value = variable(name).unwrap_or_default().to_string_lossy().trim().to_owned();
    let bad = |problem| BadSetting { setting: name, problem: format!("{problem}, not {value:?}") };
    (!value.is_empty()).then(|| parse(&value.to_lowercase()).map_err(bad)).transpose()
}

fn parse_switch(text: &str) -> Result<bool, String> {
    match text {
        "1" | "true" | "on" | "yes" => Ok(true),
        "0" | "false" | "off" | "no" => Ok(false),
        _ => Err("expected 0 or 1".to_owned()),
    }
}

/// Parses a cap such as `256MiB`. `None` for no cap.
pub fn parse_max_size(text: &str) -> Result<Option<Bytes>, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    check_max_size(words::parse_bytes(text).ok_or("expected a size such as 256MiB, or none")?).map(Some)
}

pub fn parse_max_memory(text: &str) -> Result<MemoryBudget, String> {
    MemoryBudget(words::parse_bytes(text).ok_or("expected a size such as 128MiB")?).check()
}

fn check_max_size(size: Bytes) -> Result<Bytes, String> {
    if size >= LEAST_MAX_SIZE {
        Ok(size)
    } else {
        Err(format!("expected at least {}", words::bytes(LEAST_MAX_SIZE)))
    }
}

fn parse_triggers(text: &str) -> Result<Vec<Trigger>, String> {
    let parse = |word: &str| {
        let trigger = match word.trim_start_matches("sig") {
            "oom" => Some(Trigger::OutOfMemory),
            "usr1" => Some(Trigger::Sigusr1),
            "usr2" => Some(Trigger::Sigusr2),
            _ => match word.strip_suffix('%') {
                Some(percent) => percent.trim().parse().ok().map(Trigger::CardPercent),
                // A bare number is more likely a percentage than so many bytes.
                None if words::split_unit(word).1.is_empty() => None,
                None => words::parse_bytes(word).map(|bytes| Trigger::AllocatedBytes(bytes.0)),
            },
        };
        check_trigger(trigger.ok_or("expected none, or a list such as oom,usr2,90%,70GiB")?)
    };
    text.split(',').map(str::trim).filter(|word| !["", "none"].contains(word)).map(parse).collect()
}

fn check_trigger(trigger: Trigger) -> Result<Trigger, String> {
    match trigger {
        Trigger::CardPercent(0 | 101..) => Err("expected a percentage from 1 to 100".to_owned()),
        _ => Ok(trigger),
    }
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    Ok(Duration::from_nanos(words::parse_duration(text).ok_or("expected a time such as 30s or 5min")?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triggers_are_read_from_a_list() {
        use Trigger::*;
        assert_eq!(
            parse_triggers("oom, sigusr2,90 %,1.5gib,"),
            Ok(vec![OutOfMemory, Sigusr2, CardPercent(90), AllocatedBytes(3 << 29)])
        );
        assert_eq!(parse_triggers("none"), Ok(vec![]));
        assert!(
            ["term", "90", "0%", "101%", "oom;usr1"].into_iter().all(|text| parse_triggers(text).is_err())
        );
    }
}
