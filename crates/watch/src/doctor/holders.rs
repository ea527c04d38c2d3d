//! Finds the processes that have a GPU's device file open.

use std::io::ErrorKind;

use serde::Serialize;
use vramtrace_format::Bytes;

use crate::procfs::{self, Identity};
use crate::{Gpu, GpuProcess, Look};

/// These keep the device files open, and hold no memory. The kernel cuts names at 15 bytes.
const ONLOOKERS: [&str; 9] = [
    "nvidia-persiste",
    "nvidia-smi",
    "nv-hostengine",
    "nv-fabricmanage",
    "dcgm-exporter",
    "nvidia-device-p",
    "nvtop",
    "nvitop",
    "gpustat",
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Holder {
    #[serde(flatten)]
    pub identity: Identity,
    pub parent_name: Option<String>,
    pub age_seconds: Option<f64>,
    /// As NVML lists it.
    pub used_bytes: Option<Bytes>,
    /// It inherited the GPU from a parent that is gone.
    pub is_orphan: bool,
    #[serde(skip)]
    devices: Vec<String>,
}

impl Holder {
    pub fn listed(process: &GpuProcess) -> Option<Self> {
        Some(Self {
            used_bytes: process.used,
            ..Self::new(Identity::clone(process.identity.as_ref()?), Vec::new())
        })
    }

    fn new(identity: Identity, devices: Vec<String>) -> Self {
        // A fork runs its parent's program, so one whose parent runs another has been adopted.
        let is_adopted =
            identity.is_bare_fork && procfs::program(identity.pid) != procfs::program(identity.parent_pid);
        Self {
            parent_name: Identity::of(identity.parent_pid).map(|parent| parent.name),
            age_seconds: identity.age_seconds(),
            used_bytes: None,
            is_orphan: is_adopted && !devices.is_empty(),
            devices,
            identity,
        }
    }
}

/// The processes that have a device file open, and are on no GPU's lists.
#[derive(Default)]
pub struct Holders {
    found: Vec<Holder>,
    /// How many processes this user may not look into.
    pub closed: u64,
    /// Some listed process was found here, so NVML's IDs are this container's.
    pub ids_match: bool,
}

impl Holders {
    /// `everything` has all of the machine's GPUs, since a CUDA process opens the files of all.
    pub fn scan(everything: &Look) -> Self {
        let identities =
            everything.gpus.iter().flat_map(Gpu::processes).flat_map(|process| &process.identity);
        let listed: Vec<_> = identities.map(|identity| identity.pid).collect();
        let mut holders = Self { ids_match: !listed.is_empty(), ..Self::default() };
        for pid in
            procfs::all_pids().into_iter().filter(|pid| *pid != std::process::id() && !listed.contains(pid))
        {
            match procfs::open_devices(pid) {
                Ok(devices) if !devices.is_empty() => {
                    let identity = Identity::of(pid).filter(|identity| !ONLOOKERS.contains(&&*identity.name));
                    holders.found.extend(identity.map(|identity| Holder::new(identity, devices)));
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => holders.closed += 1,
                _ => {}
            }
        }
        // An orphan's own forks keep the memory too. Parents come before their children.
        holders.found.sort_by_key(|holder| (holder.identity.started_ticks, holder.identity.pid));
        for index in 0..holders.found.len() {
            let (earlier, [holder, ..]) = holders.found.split_at_mut(index) else { break };
            let is_its_parent =
                |other: &Holder| other.is_orphan && other.identity.pid == holder.identity.parent_pid;
            holder.is_orphan |= holder.identity.is_bare_fork && earlier.iter().any(is_its_parent);
        }
        holders
    }

    /// Those that have this GPU open. Orphans come first, then the oldest.
    pub fn unlisted(&self, gpu: &Gpu) -> Vec<Holder> {
        let file = gpu.status.minor_number.map(|number| format!("nvidia{number}"));
        let has_it = |holder: &Holder| {
            file.as_ref().is_none_or(|file| holder.devices.iter().any(|open| open == file || open == "dxg"))
        };
        let mut found: Vec<_> = self.found.iter().filter(|holder| has_it(holder)).cloned().collect();
        found.sort_by_key(|holder| (!holder.is_orphan, holder.identity.started_ticks));
        found
    }
}
