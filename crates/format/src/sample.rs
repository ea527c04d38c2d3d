//! Memory figures that are sampled, where events are exact.

use serde::{Deserialize, Serialize};

use crate::{Bytes, CodeCharges, DeviceIndex, Nanos};

/// What NVML and the driver said of one device at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceSample {
    pub device: DeviceIndex,
    pub card: Option<CardMemory>,
    pub process: ProcessMemory,
    /// The sum over NVML's list of compute processes, if that was read and each has a size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_listed: Option<Bytes>,
    /// What the process's memory pools have taken from the card, in use or not.
    pub pools_reserved: Option<Bytes>,
    /// The largest high-water mark among them.
    pub pool_high_water: Bytes,
    /// How much that pool keeps at a synchronisation: its release threshold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool_threshold: Option<Bytes>,
    /// A pool has been destroyed. It lasts until its last block goes, and cannot be asked meanwhile.
    pub may_miss_a_pool: bool,
    /// What the process's pools of managed memory have reserved, on the card or not.
    #[serde(skip_serializing_if = "is_default")]
    pub managed_pools_reserved: Bytes,
    pub graphs_reserved: Option<Bytes>,
    /// How many different kernels the process has launched, on all devices. Release 1 did not count them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernels_launched: Option<u64>,
    /// How long the program was kept waiting for this sample's listing.
    #[serde(skip_serializing_if = "is_default")]
    pub waited: Nanos,
    pub contexts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub green_contexts: u32,
    /// Only if the recording joined a running process: what is in use in its pools, earlier blocks included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joined_pools_used: Option<Bytes>,
    /// Nothing moved while it was taken, so its figures fit each other and the events before it.
    pub is_steady: bool,
}

impl DeviceSample {
    pub fn is_joined(&self) -> bool {
        self.joined_pools_used.is_some()
    }

    /// Its readings keep the figures that release 1 gave, which are those in the recording's checkpoints.
    pub fn is_from_release_1(&self) -> bool {
        self.kernels_launched.is_none()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardMemory {
    /// By all processes. It leaves out `reserved`.
    pub used: Bytes,
    /// By the driver and the firmware.
    pub reserved: Bytes,
    pub total: Bytes,
}

/// NVML's figure for the recorded process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcessMemory {
    Measured(Bytes),
    /// NVML does not list the process, or gives no size for it.
    Unavailable,
    /// Listing processes is costly, and was not done for this sample.
    #[default]
    NotRead,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSample {
    pub resident: Bytes,
    /// The part of `resident` that no file backs.
    pub anonymous: Bytes,
    /// The part of that which the recorder took to read debug information.
    pub recorders: Bytes,
    pub cgroup_used: Option<Bytes>,
    /// `None` also if there is no limit.
    pub cgroup_limit: Option<Bytes>,
}

/// A device's live requested bytes, by what stands behind them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Backing {
    /// Plain allocations, arrays and virtual memory handles.
    pub direct: Bytes,
    /// What those take, in whole pages.
    pub direct_pages: Bytes,
    pub pools: Bytes,
    pub graphs: Bytes,
    /// It may be on the card or on the host.
    pub managed: Bytes,
}

/// A steady sample, with the state of the run at that moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub time: Nanos,
    pub sample: DeviceSample,
    pub backing: Backing,
    /// The process's bytes on the card: NVML's figure, moved by as much as the card's has since that was
    /// listed. If NVML has none, the card's rise since the process came.
    pub process: Option<Bytes>,
    /// What appeared with its contexts. It changes only when their number does.
    pub contexts: Option<Bytes>,
    /// What appeared later with its modules and kernels.
    #[serde(skip_serializing_if = "is_default")]
    pub code: Bytes,
    /// The part of its managed memory that is on the card. `process` leaves that out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_on_card: Option<Bytes>,
    /// Those of `ObjectKind::IN_READINGS`, on all devices.
    pub live_objects: [u64; 4],
    /// What is left of all that the process had outside its pools when the recording joined it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Bytes>,
}

impl Reading {
    /// What blocks from before the recording take in its pools.
    pub fn earlier_in_pools(&self) -> Bytes {
        self.sample.joined_pools_used.min(self.sample.pools_reserved).unwrap_or_default() - self.backing.pools
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Readings {
    /// Those taken while the process held something on the device.
    pub series: Series<Reading>,
    pub latest: Option<Reading>,
    pub last_with_context: Option<Reading>,
    /// The one with the most live bytes.
    pub fullest: Option<Reading>,
    /// The latest for which NVML listed the process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_listed: Option<Reading>,
    /// What the card has beyond its listed processes when this one has no managed memory.
    pub unlisted: Bytes,
    pub code: CodeCharges,
    /// What other processes had on the card before this one came.
    pub others_at_start: Option<Bytes>,
    /// The highest in any sample, with what the driver reserves.
    pub peak_card_used: Option<Bytes>,
    /// The most that allocations and pools are known to have taken together.
    pub peak_reserved: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostReading {
    pub time: Nanos,
    pub sample: HostSample,
    /// The live bytes on all devices.
    pub device_bytes: Bytes,
    /// The process's [work](crate::Work::ticks) so far. Zero in a checkpoint from release 1.
    pub work_ticks: u64,
}

/// A bounded, even selection from a sequence of any length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Series<T: Default> {
    /// Every item whose position is a multiple of 2 to the power `stride_log2`.
    pub kept: Vec<T>,
    pub stride_log2: u8,
    pub seen: u64,
    pub last: Option<T>,
}

impl<T: Default> Series<T> {
    /// The kept items and then the last, which may so come twice.
    pub fn with_last(&self) -> impl DoubleEndedIterator<Item = &T> + Clone {
        self.kept.iter().chain(&self.last)
    }
}

/// What a monitor read of one GPU, from outside any process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Telemetry {
    /// NVML's index.
    pub device: DeviceIndex,
    pub card: Option<CardMemory>,
    /// These two stand in for `card` in a log that lacks some of it.
    #[serde(skip)]
    pub used: Option<Bytes>,
    #[serde(skip)]
    pub free: Option<Bytes>,
    /// It lists the processes, and says nothing of the card.
    #[serde(skip)]
    pub has_only_processes: bool,
    pub utilisation_percent: Option<u32>,
    pub temperature_celsius: Option<u32>,
    pub power_milliwatts: Option<u32>,
    pub processes: Vec<ProcessUse>,
}

impl Telemetry {
    pub fn used_bytes(&self) -> Option<Bytes> {
        self.card.map(|card| card.used).or(self.used)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessUse {
    pub pid: u32,
    /// The program's. Its arguments may hold secrets and are left out.
    pub name: Option<String>,
    pub used: Option<Bytes>,
}
