//! Every figure of a GPU by name, for tables, CSV, JSON and metrics alike. No name may go or change.

use serde_json::{Value, json};
use vramtrace_device::{ComputeMode, Instance, Throttle, Trouble, Wanted};
use vramtrace_format::Bytes;
use vramtrace_text::words;

use crate::{Gpu, GpuProcess, Look};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Plain,
    Bytes,
    Percent,
    Celsius,
    Watts,
    Megahertz,
    State,
    Errors,
    Throughput,
    /// A percentage from GPM.
    Activity,
    Instances,
    Processes,
    /// Null means that there is none.
    Trouble,
}

/// The name, the unit, dcgm-exporter's name after `DCGM_FI_` if it has one, and the value.
type Entry = (&'static str, Unit, &'static str, fn(&Look, &Gpu) -> Value);

#[rustfmt::skip]
const ENTRIES: &[Entry] = { use Unit::{Activity, Bytes, Celsius, Errors, Instances, Megahertz, Percent, Plain, Processes, State, Throughput, Watts}; &[
    ("index", Plain, "", |_, gpu| gpu.status.index.into()),
    ("uuid", Plain, "", |_, gpu| gpu.status.uuid.clone().into()),
    ("name", Plain, "", |_, gpu| gpu.status.name.clone().into()),
    ("bus_id", Plain, "", |_, gpu| gpu.status.bus_id.clone().into()),
    ("driver_version", Plain, "", |look, _| look.driver_version.clone().into()),
    ("cuda_version", Plain, "", |look, _| look.cuda_version_text().into()),
    ("used_bytes", Bytes, "DEV_FB_USED", |_, gpu| gpu.status.memory.map(|memory| memory.used_bytes).into()),
    ("reserved_bytes", Bytes, "DEV_FB_RESERVED", |_, gpu| gpu.status.memory.map(|memory| memory.reserved_bytes).into()),
    ("free_bytes", Bytes, "DEV_FB_FREE", |_, gpu| gpu.status.memory.map(|memory| memory.free_bytes()).into()),
    ("total_bytes", Bytes, "DEV_FB_TOTAL", |_, gpu| gpu.status.memory.map(|memory| memory.total_bytes).into()),
    ("utilisation_percent", Percent, "DEV_GPU_UTIL", |_, gpu| gpu.status.utilisation_percent.into()),
    ("memory_utilisation_percent", Percent, "DEV_MEM_COPY_UTIL", |_, gpu| gpu.status.memory_utilisation_percent.into()),
    ("temperature_celsius", Celsius, "DEV_GPU_TEMP", |_, gpu| gpu.status.temperature_celsius.into()),
    ("fan_percent", Percent, "DEV_FAN_SPEED", |_, gpu| gpu.status.fan_percent.into()),
    ("power_watts", Watts, "DEV_POWER_USAGE", |_, gpu| watts(gpu.status.power_milliwatts)),
    ("power_cap_watts", Watts, "DEV_ENFORCED_POWER_LIMIT", |_, gpu| watts(gpu.status.power_cap_milliwatts)),
    ("performance_state", State, "DEV_PSTATE", |_, gpu| gpu.status.performance_state.into()),
    ("sm_clock_mhz", Megahertz, "DEV_SM_CLOCK", |_, gpu| gpu.status.sm_clock_mhz.into()),
    ("max_sm_clock_mhz", Megahertz, "DEV_MAX_SM_CLOCK", |_, gpu| gpu.status.max_sm_clock_mhz.into()),
    ("memory_clock_mhz", Megahertz, "DEV_MEM_CLOCK", |_, gpu| gpu.status.memory_clock_mhz.into()),
    ("throttle_reasons", Plain, "", |_, gpu| gpu.status.throttle.map(Throttle::names).into()),
    ("compute_mode", Plain, "", |_, gpu| gpu.status.compute_mode.map(mode_name).into()),
    ("persistence_mode", Plain, "DEV_PERSISTENCE_MODE", |_, gpu| gpu.status.is_persistent.into()),
    ("ecc_enabled", Plain, "DEV_ECC_CURRENT", |_, gpu| gpu.status.ecc.is_enabled.into()),
    ("ecc_corrected_errors", Errors, "DEV_ECC_SBE_VOL_TOTAL", |_, gpu| gpu.status.ecc.corrected.into()),
    ("ecc_uncorrected_errors", Errors, "DEV_ECC_DBE_VOL_TOTAL", |_, gpu| gpu.status.ecc.uncorrected.into()),
    ("pcie_generation", Plain, "DEV_PCIE_LINK_GEN", |_, gpu| gpu.status.link.generation.into()),
    ("max_pcie_generation", Plain, "DEV_PCIE_MAX_LINK_GEN", |_, gpu| gpu.status.link.max_generation.into()),
    ("pcie_width", Plain, "DEV_PCIE_LINK_WIDTH", |_, gpu| gpu.status.link.width.into()),
    ("max_pcie_width", Plain, "DEV_PCIE_MAX_LINK_WIDTH", |_, gpu| gpu.status.link.max_width.into()),
    ("pcie_tx_kilobytes_per_second", Throughput, "DEV_PCIE_TX_THROUGHPUT", |_, gpu| gpu.status.link.sent_kilobytes_per_second.into()),
    ("pcie_rx_kilobytes_per_second", Throughput, "DEV_PCIE_RX_THROUGHPUT", |_, gpu| gpu.status.link.received_kilobytes_per_second.into()),
    ("sm_activity_percent", Activity, "PROF_SM_ACTIVE", |_, gpu| gpu.status.activity.sm_percent.into()),
    ("sm_occupancy_percent", Activity, "PROF_SM_OCCUPANCY", |_, gpu| gpu.status.activity.occupancy_percent.into()),
    ("memory_bandwidth_percent", Activity, "PROF_DRAM_ACTIVE", |_, gpu| gpu.status.activity.memory_bandwidth_percent.into()),
    ("mig_enabled", Plain, "DEV_MIG_MODE", |_, gpu| gpu.status.is_mig.into()),
    ("mig_instances", Instances, "", |_, gpu| gpu.status.instances.iter().map(instance).collect()),
    ("processes", Processes, "", |_, gpu| gpu.processes.as_ref().map(|all| all.iter().map(process).collect::<Value>()).into()),
    ("error", Unit::Trouble, "", |_, gpu| gpu.status.trouble.as_ref().map(Trouble::to_string).into()),
]};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field(usize);

impl Field {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..ENTRIES.len()).map(Self)
    }

    pub fn name(self) -> &'static str {
        ENTRIES[self.0].0
    }

    pub fn unit(self) -> Unit {
        ENTRIES[self.0].1
    }

    pub(crate) fn dcgm_name(self) -> Option<String> {
        Some(ENTRIES[self.0].2).filter(|name| !name.is_empty()).map(|name| format!("DCGM_FI_{name}"))
    }

    pub fn value(self, look: &Look, gpu: &Gpu) -> Value {
        ENTRIES[self.0].3(look, gpu)
    }

    /// For a cell of a CSV file, where what is unknown is empty. A list has semicolons.
    pub fn plain(self, look: &Look, gpu: &Gpu) -> String {
        let item = |item: &Value| match self.unit() {
            Unit::Processes => format!("{}:{}", item["pid"], bare(&item["used_bytes"])),
            Unit::Instances => format!("{}:{}", bare(&item["uuid"]), bare(&item["used_bytes"])),
            _ => bare(item),
        };
        match self.value(look, gpu) {
            Value::Array(items) if items.is_empty() => "none".to_owned(),
            Value::Array(items) => items.iter().map(item).collect::<Vec<_>>().join(";"),
            value => bare(&value),
        }
    }

    /// For people, with its unit.
    pub fn spelled(self, look: &Look, gpu: &Gpu) -> String {
        let value = self.value(look, gpu);
        let number = value.as_f64().unwrap_or_default();
        match (self.unit(), &value) {
            (Unit::Trouble, Value::Null) => "none".to_owned(),
            (_, Value::Null) => "unknown".to_owned(),
            (_, Value::Bool(is_on)) => if *is_on { "on" } else { "off" }.to_owned(),
            (Unit::Processes | Unit::Instances, Value::Array(items)) => items.len().to_string(),
            (Unit::Bytes, _) => words::bytes(Bytes(number as u64)),
            (Unit::Percent | Unit::Activity, _) => format!("{number:.0}%"),
            (Unit::Celsius, _) => format!("{number} °C"),
            (Unit::Watts, _) => format!("{number:.0} W"),
            (Unit::Megahertz, _) => format!("{number} MHz"),
            (Unit::State, _) => format!("P{number}"),
            (Unit::Throughput, _) => format!("{} KB/s", words::count(number as u64)),
            _ => self.plain(look, gpu),
        }
    }

    /// For names that the caller has from the table above.
    pub fn named<const COUNT: usize>(names: [&str; COUNT]) -> [Self; COUNT] {
        names.map(|name| name.parse().expect("a field's name"))
    }

    /// What has to be read for `fields`.
    pub fn wanted(fields: &[Self]) -> Wanted {
        let has = |unit| fields.iter().any(|field| field.unit() == unit);
        Wanted {
            processes: has(Unit::Processes),
            link_throughput: has(Unit::Throughput),
            activity: has(Unit::Activity),
        }
    }
}

impl std::str::FromStr for Field {
    type Err = String;

    /// The unit at the end of a name may be left out.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase().replace('-', "_").replace("utilization", "utilisation");
        let units = ["", "_bytes", "_percent", "_celsius", "_watts", "_mhz", "_kilobytes_per_second"];
        let found = Self::all()
            .find(|field| field.name().strip_prefix(&text).is_some_and(|unit| units.contains(&unit)));
        found.ok_or_else(|| {
            format!("expected some of {}", Self::all().map(Self::name).collect::<Vec<_>>().join(", "))
        })
    }
}

/// Without quotes, and empty if it is unknown.
pub fn bare(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn process(process: &GpuProcess) -> Value {
    let identity = process.identity.as_deref();
    json!({
        "pid": process.pid,
        "used_bytes": process.used,
        "kind": process.kind_name(),
        "user": identity.map(|identity| &identity.user),
        "name": process.name(),
        "command": identity.map(|identity| &identity.command),
        "container": identity.and_then(|identity| identity.container.as_ref()),
    })
}

fn instance(Instance { uuid, name, memory }: &Instance) -> Value {
    let [used, free, total] = [
        memory.map(|own| own.used_bytes),
        memory.map(|own| own.free_bytes()),
        memory.map(|own| own.total_bytes),
    ];
    json!({"uuid": uuid, "name": name, "used_bytes": used, "free_bytes": free, "total_bytes": total})
}

fn watts(milliwatts: Option<u32>) -> Value {
    milliwatts.map(|milliwatts| f64::from(milliwatts) / 1000.0).into()
}

fn mode_name(mode: ComputeMode) -> &'static str {
    match mode {
        ComputeMode::Default => "default",
        ComputeMode::Exclusive => "exclusive",
        ComputeMode::Prohibited => "prohibited",
    }
}
