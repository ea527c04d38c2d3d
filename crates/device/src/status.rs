//! All that NVML says of one GPU at one moment. What it does not say is `None`.

use crate::{Memory, Process};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// NVML's, which need not be CUDA's.
    pub index: u32,
    pub trouble: Option<Trouble>,
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub bus_id: Option<String>,
    /// The N of `/dev/nvidiaN`.
    pub minor_number: Option<u32>,
    pub memory: Option<Memory>,
    /// The share of the time in which a kernel ran, and in which memory was read or written.
    pub utilisation_percent: Option<u32>,
    pub memory_utilisation_percent: Option<u32>,
    pub temperature_celsius: Option<u32>,
    pub fan_percent: Option<u32>,
    pub power_milliwatts: Option<u32>,
    pub power_cap_milliwatts: Option<u32>,
    /// From 0, the fastest, to 15.
    pub performance_state: Option<u32>,
    pub sm_clock_mhz: Option<u32>,
    pub max_sm_clock_mhz: Option<u32>,
    pub memory_clock_mhz: Option<u32>,
    pub throttle: Option<Throttle>,
    pub compute_mode: Option<ComputeMode>,
    pub is_persistent: Option<bool>,
    pub ecc: Ecc,
    pub link: Link,
    pub activity: Activity,
    pub is_mig: Option<bool>,
    pub instances: Vec<Instance>,
    pub processes: Option<Vec<Listed>>,
    /// One of its process lists was refused or failed, so `processes` may be short.
    pub is_listing_partial: bool,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Trouble {
    #[error("it has fallen off the bus")]
    Lost,
    #[error("it needs a reset")]
    NeedsReset,
    #[error("this user may not read it")]
    NoPermission,
    #[error("{0}")]
    Other(String),
}

/// NVML's bits for why the clocks are below their maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Throttle(pub u64);

impl Throttle {
    pub const POWER_CAP: Self = Self(0x4);
    pub const THERMAL: Self = Self(0x20 | 0x40);
    /// The hardware has at least halved the clocks, for heat or for the power supply.
    pub const HARDWARE: Self = Self(0x8 | 0x80);

    /// The part of that which also shows for an instant while the clocks change.
    pub const SLOWDOWN: Self = Self(0x8);
    pub const POWER_BRAKE: Self = Self(0x80);

    const NAMES: [&str; 9] = [
        "idle",
        "application_clocks",
        "power_cap",
        "hardware_slowdown",
        "sync_boost",
        "software_thermal",
        "hardware_thermal",
        "power_brake",
        "display",
    ];

    pub fn has_any(self, reasons: Self) -> bool {
        self.0 & reasons.0 != 0
    }

    /// A slowdown for which NVML names no cause.
    pub fn may_be_a_clock_change(self) -> bool {
        self.has_any(Self::SLOWDOWN) && !self.has_any(Self::THERMAL) && !self.has_any(Self::POWER_BRAKE)
    }

    pub fn is_harmful(self) -> bool {
        self.has_any(Self::THERMAL) || self.has_any(Self::HARDWARE)
    }

    pub fn names(self) -> Vec<&'static str> {
        Self::NAMES
            .into_iter()
            .enumerate()
            .filter(|(bit, _)| self.0 >> bit & 1 == 1)
            .map(|(_, name)| name)
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ComputeMode {
    Default,
    Exclusive,
    Prohibited,
}

/// The errors are those since the driver was loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ecc {
    pub is_enabled: Option<bool>,
    pub corrected: Option<u64>,
    pub uncorrected: Option<u64>,
}

/// PCIe. An idle card lowers its generation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    pub generation: Option<u32>,
    pub max_generation: Option<u32>,
    pub width: Option<u32>,
    pub max_width: Option<u32>,
    pub sent_kilobytes_per_second: Option<u32>,
    pub received_kilobytes_per_second: Option<u32>,
}

/// From GPM, since the reading before.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    pub sm_percent: Option<f64>,
    pub occupancy_percent: Option<f64>,
    pub memory_bandwidth_percent: Option<f64>,
}

/// A part of a GPU in MIG mode.
#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub memory: Option<Memory>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listed {
    pub process: Process,
    pub kind: ProcessKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProcessKind {
    Compute,
    Graphics,
    /// A client of the MPS server.
    Mps,
}
