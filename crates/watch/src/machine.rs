//! NVML's readings, with the processes' names and users.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use vramtrace_device::{Instance, Listed, Memory, Nvml, ProcessKind, Status, Survey, Wanted};
use vramtrace_format::{Bytes, CardMemory, Device, DeviceIndex, ProcessUse, Source, Telemetry};
use vramtrace_render::sentences::caveats;
use vramtrace_text::words::counted;

use crate::procfs::{self, Identity};

/// A process can rename itself.
const MAX_IDENTITY_AGE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum MachineError {
    #[error(transparent)]
    Nvml(#[from] vramtrace_device::Error),
    #[error(
        "{name:?} is not the index, the bus ID or the start of the UUID of exactly one GPU. This machine has {}", counted(*count as u64, "GPU")
    )]
    NoSuchGpu { name: String, count: usize },
}

pub struct Machine {
    nvml: &'static Nvml,
    survey: Survey<'static>,
    chosen: Vec<String>,
    /// By the ID that NVML lists.
    identities: HashMap<u32, Known>,
}

#[derive(Clone)]
struct Known {
    read_at: Instant,
    started_ticks: Option<u64>,
    identity: Option<Arc<Identity>>,
}

/// Every GPU at one moment.
#[derive(Clone, Debug)]
pub struct Look {
    pub time: SystemTime,
    pub source: Source,
    pub driver_version: Option<String>,
    pub cuda_version: Option<i32>,
    pub gpus: Vec<Gpu>,
}

#[derive(Clone, Debug, Default)]
pub struct Gpu {
    pub status: Status,
    /// The largest first.
    pub processes: Option<Vec<GpuProcess>>,
}

#[derive(Clone, Debug)]
pub struct GpuProcess {
    pub pid: u32,
    pub used: Option<Bytes>,
    pub kind: ProcessKind,
    /// `None` if it has ended, or is outside this container.
    pub identity: Option<Arc<Identity>>,
}

impl Machine {
    /// With only the `chosen` GPUs, if any are.
    pub fn open(chosen: &[String]) -> Result<Self, MachineError> {
        let nvml = &*Box::leak(Box::new(Nvml::load()?));
        let mut survey = Survey::new(nvml)?;
        if !chosen.is_empty() {
            let all = survey.read(Wanted::default());
            let find = |name: &String| match *all
                .iter()
                .filter(|gpu| is_named(gpu, name.trim()))
                .collect::<Vec<_>>()
            {
                [only] => Ok(only.index),
                _ => Err(MachineError::NoSuchGpu { name: name.clone(), count: all.len() }),
            };
            let indices = chosen.iter().map(find).collect::<Result<Vec<_>, _>>()?;
            survey.retain(|gpu| indices.contains(&gpu.index));
        }
        Ok(Self { nvml, survey, chosen: chosen.to_vec(), identities: HashMap::new() })
    }

    /// The usual figures, and the processes.
    pub fn look_with_processes(&mut self) -> Look {
        self.look(Wanted { processes: true, ..Wanted::default() })
    }

    pub fn look(&mut self, wanted: Wanted) -> Look {
        let (time, mut identities) = (SystemTime::now(), HashMap::new());
        let mut identify = |Listed { process, kind }: &Listed| {
            let known = identities
                .entry(process.pid)
                .or_insert_with(|| Known::of(process.pid, self.identities.remove(&process.pid)));
            GpuProcess {
                pid: process.pid,
                used: process.used_bytes.map(Bytes),
                kind: *kind,
                identity: known.identity.clone(),
            }
        };
        let gpu = |status: Status| Gpu {
            processes: status.processes.as_ref().map(|all| all.iter().map(&mut identify).collect()),
            status,
        };
        let mut statuses = self.survey.read(wanted);
        statuses.iter_mut().for_each(|status| keep_chosen_instances(status, &self.chosen));
        let gpus = statuses.into_iter().map(gpu).collect();
        self.identities = identities;
        Look {
            time,
            source: if self.nvml.is_simulated() { Source::Simulator } else { Source::Driver },
            driver_version: self.nvml.driver_version(),
            cuda_version: self.nvml.cuda_version(),
            gpus,
        }
    }
}

/// The others may be another job's.
fn keep_chosen_instances(gpu: &mut Status, chosen: &[String]) {
    let is_chosen = |instance: &Instance| {
        instance
            .uuid
            .as_ref()
            .is_some_and(|uuid| chosen.iter().any(|name| name.contains('-') && uuid.starts_with(name.trim())))
    };
    if gpu.instances.iter().any(is_chosen) {
        gpu.instances.retain(is_chosen);
    }
}

fn is_named(gpu: &Status, name: &str) -> bool {
    let mut uuids = gpu.uuid.iter().chain(gpu.instances.iter().flat_map(|instance| &instance.uuid));
    let is_bus_id =
        name.contains(':') && gpu.bus_id.as_ref().is_some_and(|id| id.ends_with(&name.to_uppercase()));
    name.parse() == Ok(gpu.index)
        || is_bus_id
        || (name.contains('-') && uuids.any(|uuid| uuid.starts_with(name)))
}

impl Known {
    fn of(pid: u32, earlier: Option<Self>) -> Self {
        let started_ticks = procfs::started_ticks(pid);
        earlier
            .filter(|known| {
                known.started_ticks == started_ticks && known.read_at.elapsed() < MAX_IDENTITY_AGE
            })
            .unwrap_or_else(|| {
                // In a container, the host's ID for a process can be another's here. That one has no GPU open.
                let is_another = || {
                    procfs::is_in_container() && procfs::open_devices(pid).is_ok_and(|open| open.is_empty())
                };
                Self {
                    read_at: Instant::now(),
                    started_ticks,
                    identity: Identity::of(pid).filter(|_| !is_another()).map(Arc::new),
                }
            })
    }
}

impl Look {
    /// `13.2`.
    pub fn cuda_version_text(&self) -> Option<String> {
        self.cuda_version.map(version_text)
    }

    /// The first line of any text about these GPUs. It says so if they are simulated.
    pub fn heading(&self) -> String {
        let [driver, cuda] = [self.driver_version.clone(), self.cuda_version_text()]
            .map(|version| version.unwrap_or("unknown".to_owned()));
        match self.source {
            Source::Simulator => caveats::SIMULATED_GPUS.to_owned(),
            _ => format!("Driver {driver}, CUDA {cuda}"),
        }
    }

    /// The processes that are writing a snapshot.
    pub fn recorded_pids(&self) -> BTreeSet<u32> {
        let identities = self.gpus.iter().flat_map(Gpu::processes).flat_map(|process| &process.identity);
        identities.map(|identity| identity.pid).filter(|pid| procfs::recording_of(*pid).is_some()).collect()
    }
}

pub fn version_text(version: i32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

impl Gpu {
    pub fn processes(&self) -> &[GpuProcess] {
        self.processes.as_deref().unwrap_or_default()
    }

    /// What a process could be given: each instance of a GPU in MIG mode, or else the GPU.
    pub fn memories(&self) -> Vec<Memory> {
        let of_instances =
            self.status.instances.iter().map(|instance| instance.memory).collect::<Option<Vec<_>>>();
        of_instances.filter(|all| !all.is_empty()).unwrap_or(self.status.memory.into_iter().collect())
    }

    pub fn used(&self) -> Option<Bytes> {
        self.memories().iter().map(|memory| Bytes(memory.used_bytes)).reduce(|sum, more| sum + more)
    }

    /// Of what the driver leaves to programs, in the fullest of its memories.
    pub fn used_share(&self) -> Option<f64> {
        let share = |memory: &Memory| {
            memory.used_bytes as f64 / (memory.used_bytes + memory.free_bytes()).max(1) as f64
        };
        self.memories().iter().map(share).reduce(f64::max)
    }

    pub fn description(&self) -> Device {
        let Status { index, uuid, name, memory, .. } = self.status.clone();
        Device {
            index: DeviceIndex(index),
            uuid,
            name,
            capacity: memory.map(|memory| Bytes(memory.total_bytes)),
        }
    }

    pub fn telemetry(&self) -> Telemetry {
        let status = &self.status;
        let process = |process: &GpuProcess| ProcessUse {
            pid: process.pid,
            name: process.name().map(str::to_owned),
            used: process.used,
        };
        Telemetry {
            device: DeviceIndex(status.index),
            card: status.memory.map(|memory| CardMemory {
                used: Bytes(memory.used_bytes),
                reserved: Bytes(memory.reserved_bytes),
                total: Bytes(memory.total_bytes),
            }),
            utilisation_percent: status.utilisation_percent,
            temperature_celsius: status.temperature_celsius,
            power_milliwatts: status.power_milliwatts,
            processes: self.processes().iter().map(process).collect(),
            ..Telemetry::default()
        }
    }
}

impl GpuProcess {
    pub fn name(&self) -> Option<&str> {
        self.identity.as_ref().map(|identity| &*identity.name)
    }

    pub fn user_and_command(&self) -> (&str, &str) {
        self.identity.as_ref().map_or(("unknown", "unknown: ended, or outside this container"), |identity| {
            (&identity.user, &identity.command)
        })
    }

    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            ProcessKind::Compute => "compute",
            ProcessKind::Graphics => "graphics",
            ProcessKind::Mps => "mps",
        }
    }

    /// `process 1234 (server, ada)`.
    pub fn label(&self) -> String {
        let who = self
            .identity
            .as_ref()
            .map_or(String::new(), |identity| format!(" ({}, {})", identity.name, identity.user));
        format!("process {}{who}", self.pid)
    }
}
