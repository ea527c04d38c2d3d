//! What a real card does that makes it harder to watch. One variable turns on some of it, or all.

use std::sync::LazyLock;

const VARIABLE: &str = "VRAMTRACE_SIM_AWKWARD";
const ALL: &str = "1";

#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    /// Each call for a process list takes milliseconds, and now and then much longer.
    SlowLists,
    /// NVML takes longer to start than a recorder can hold up a program.
    SlowStart,
    /// A module takes memory when it is loaded, and a kernel at its first launch.
    CodeTakesMemory,
    /// The card reports a hardware slowdown for an instant, whenever its clocks change.
    ClockChanges,
}

const NAMES: [(&str, Habit); 4] = [
    ("slow-lists", Habit::SlowLists),
    ("slow-start", Habit::SlowStart),
    ("code", Habit::CodeTakesMemory),
    ("clock-changes", Habit::ClockChanges),
];

impl Habit {
    pub fn is_on(self) -> bool {
        static CHOSEN: LazyLock<Vec<Habit>> =
            LazyLock::new(|| match &*std::env::var(VARIABLE).unwrap_or_default() {
                "" | "0" => Vec::new(),
                ALL => NAMES.map(|(_, habit)| habit).into(),
                names => names.split(',').filter_map(named).collect(),
            });
        CHOSEN.contains(&self)
    }
}

fn named(name: &str) -> Option<Habit> {
    let found = NAMES.into_iter().find(|(own, _)| *own == name.trim());
    if found.is_none() {
        let names = NAMES.map(|(name, _)| name).join(", ");
        eprintln!(
            "vramtrace simulator: ignoring {name:?} in {VARIABLE}, which takes {ALL} or any of {names}"
        );
    }
    found.map(|(_, habit)| habit)
}
