//! Finds who has the memory that NVML's lists do not account for.

use std::io::ErrorKind;

use serde::Serialize;
use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, count, counted};

use super::{Diagnosis, Kind};
use crate::procfs::{self, Identity};
use crate::{Gpu, GpuProcess, Look};

/// The lists never quite add up to the card's figure.
const SLACK: Bytes = Bytes(128 << 20);
const SLACK_PER_PROCESS: u64 = 32 << 20;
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
    pub(super) fn listed(process: &GpuProcess) -> Option<Self> {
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
    closed: u64,
    /// Some listed process was found here, so NVML's IDs are this container's.
    ids_match: bool,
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
    fn unlisted(&self, gpu: &Gpu) -> Vec<Holder> {
        let file = gpu.status.minor_number.map(|number| format!("nvidia{number}"));
        let has_it = |holder: &Holder| {
            file.as_ref().is_none_or(|file| holder.devices.iter().any(|open| open == file || open == "dxg"))
        };
        let mut found: Vec<_> = self.found.iter().filter(|holder| has_it(holder)).cloned().collect();
        found.sort_by_key(|holder| (!holder.is_orphan, holder.identity.started_ticks));
        found
    }
}

pub fn examine(history: &[&Gpu], holders: &Holders) -> Option<Diagnosis> {
    let gpu = history.last().filter(|gpu| gpu.status.trouble.is_none())?;
    let (index, suspects) = (gpu.status.index, holders.unlisted(gpu));
    if gpu.status.is_listing_partial || (gpu.status.is_mig == Some(true) && gpu.used().is_none()) {
        return Some(needs_permission(index));
    }
    // Listed all along, under an ID that no process here has.
    let stayed = |process: &&GpuProcess| {
        history
            .iter()
            .all(|then| then.processes().iter().any(|own| own.pid == process.pid && own.identity.is_none()))
    };
    let ghosts: Vec<_> = gpu.processes().iter().filter(stayed).collect();
    let may_be_the_hosts = procfs::is_in_container() && !holders.ids_match;
    let are_elsewhere =
        !ghosts.is_empty() && (may_be_the_hosts || ghosts.iter().all(|ghost| ghost.pid > max_pid()));
    let of_ghosts: Bytes = ghosts.iter().filter(|_| !are_elsewhere).filter_map(|ghost| ghost.used).sum();
    let ownerless =
        history.iter().map(|gpu| unlisted_bytes(gpu)).min().flatten().unwrap_or_default() + of_ghosts;

    let diagnosis = if ownerless.0 > 0 {
        let gone = ghosts
            .first()
            .filter(|_| of_ghosts.0 > 0)
            .map_or(String::new(), |ghost| format!(" NVML lists process {}, which is not there.", ghost.pid));
        let lead = if suspects.is_empty() { "" } else { " These have the GPU open and are not listed:" };
        let text =
            format!("GPU {index} has {} in use that no listed process owns.{gone}{lead}", bytes(ownerless));
        advise_on_owners(Diagnosis::problem(Kind::OwnerlessMemory, text), &suspects, holders)
    } else if are_elsewhere {
        let lead = if suspects.is_empty() { "" } else { " These have the GPU open here:" };
        let text = format!(
            "GPU {index} lists {} that cannot be seen from here, as in a container.{lead}",
            counted(ghosts.len() as u64, "process ID")
        );
        Diagnosis::note(Kind::HiddenProcesses, text).advise("To match them up, run this on the host, or start the container with --pid=host (hostPID in Kubernetes).")
    } else if gpu.processes().iter().any(|process| process.used.is_none()) {
        let text = format!(
            "GPU {index} lists processes without their memory, as under WSL2, so there is no telling whether they own all of it."
        );
        Diagnosis::note(Kind::HiddenProcesses, text)
            .advise("vramtrace record still gives a program's own bytes.")
    } else if gpu.status.is_mig == Some(true) && gpu.status.memory.is_none() {
        return Some(needs_permission(index));
    } else {
        return None;
    };
    Some(Diagnosis { processes: suspects, ..diagnosis })
}

fn needs_permission(index: u32) -> Diagnosis {
    let text = format!(
        "GPU {index} shows this user only a part of its memory and processes, so there may be owners that are not seen."
    );
    let advice = "Run this as root. Under MIG, read access to the mig/monitor capability does too, which a container gets from NVIDIA_MIG_MONITOR_DEVICES=all.";
    Diagnosis::note(Kind::NeedsPermission, text).advise(advice)
}

/// `None` if it is within the slack, or if a listed process has no size.
fn unlisted_bytes(gpu: &Gpu) -> Option<Bytes> {
    let listed = gpu.processes().iter().map(|process| process.used).sum::<Option<Bytes>>()?;
    let rest = gpu.used()? - listed;
    (rest > SLACK + Bytes(SLACK_PER_PROCESS * gpu.processes().len() as u64)).then_some(rest)
}

fn max_pid() -> u32 {
    std::fs::read_to_string("/proc/sys/kernel/pid_max")
        .ok()
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(u32::MAX)
}

fn advise_on_owners(mut diagnosis: Diagnosis, suspects: &[Holder], holders: &Holders) -> Diagnosis {
    let orphans: Vec<_> = suspects
        .iter()
        .filter(|holder| holder.is_orphan)
        .map(|holder| holder.identity.pid.to_string())
        .collect();
    let (is_root, own_id) = (uzers::get_effective_uid() == 0, uzers::get_effective_uid());
    let sentences = [
        (!orphans.is_empty(), format!("A child that outlives its parent keeps the parent's memory. If it has no more work to do, send SIGTERM first: kill {}", orphans.join(" "))),
        (orphans.is_empty() && !suspects.is_empty(), "Having the GPU open does not prove that a process owns the memory. If one should not be running, send SIGTERM first: kill PID".to_owned()),
        (!suspects.is_empty(), "Use SIGKILL only if it is still there half a minute later.".to_owned()),
        (!is_root && suspects.iter().any(|holder| holder.identity.user_id != own_id), "Another user's process needs that user, or root.".to_owned()),
        (holders.closed > 0, format!("This user may not look into {} of the processes. Run this as root to check them too.", count(holders.closed))),
        (procfs::is_in_container(), "The owner may be outside this container: run this on the host.".to_owned()),
        (suspects.is_empty(), "Managed memory is listed for no process. If nothing uses the GPU, only a reset (nvidia-smi --gpu-reset) or a reboot frees it.".to_owned()),
    ];
    diagnosis
        .advice
        .extend(sentences.into_iter().filter(|(applies, _)| *applies).map(|(_, sentence)| sentence));
    diagnosis
}
