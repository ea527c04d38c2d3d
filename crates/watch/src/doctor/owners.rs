//! Finds who has the memory that NVML's lists do not account for.

use vramtrace_device::ProcessKind;
use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, count, counted};

use super::diagnosis::{Diagnosis, Kind};
use super::holders::{Holder, Holders};
use crate::{Gpu, GpuProcess, procfs};

/// The lists never quite add up to the card's figure.
const SLACK: Bytes = Bytes(128 << 20);
const SLACK_PER_PROCESS: u64 = 32 << 20;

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
    // In a container, the listed processes themselves are among the suspects.
    let has_lead = of_ghosts.0 > 0 || suspects.iter().any(|suspect| suspect.is_orphan || !are_elsewhere);
    let runs_cuda = gpu.processes().iter().any(|process| process.kind != ProcessKind::Graphics);

    let diagnosis = if ownerless.0 > 0 && procfs::is_under_wsl() {
        let text = format!(
            "GPU {index} has {} in use that no process here accounts for. That is usual under WSL2, where NVML does not list Windows's own programs and desktop.",
            bytes(ownerless)
        );
        let note = Diagnosis::note(Kind::HiddenProcesses, text);
        return Some(note.advise("To see which they are, open Windows's Task Manager."));
    } else if ownerless.0 > 0 && runs_cuda && !has_lead {
        return Some(may_be_managed(gpu, ownerless, holders));
    } else if ownerless.0 > 0 {
        let gone = ghosts.first().filter(|_| of_ghosts.0 > 0).map_or(String::new(), |ghost| {
            format!(" NVML lists process {}, which no longer exists.", ghost.pid)
        });
        let lead = if suspects.is_empty() {
            ""
        } else {
            " These processes have the GPU open, but NVML does not list them:"
        };
        let text = format!(
            "GPU {index} has {} in use that no process on NVML's list accounts for.{gone}{lead}",
            bytes(ownerless)
        );
        advise_on_owners(Diagnosis::problem(Kind::OwnerlessMemory, text), &suspects, holders)
    } else if are_elsewhere {
        let lead = if suspects.is_empty() { "" } else { " These processes here have the GPU open:" };
        let text = format!(
            "NVML lists {} on GPU {index} that cannot be found here, which is usual inside a container.{lead}",
            counted(ghosts.len() as u64, "process ID")
        );
        Diagnosis::note(Kind::HiddenProcesses, text).advise("To see which processes they are, run this on the host, or start the container with --pid=host (hostPID in Kubernetes).")
    } else if gpu.processes().iter().any(|process| process.used.is_none()) {
        let text = format!(
            "NVML does not say how much memory the processes on GPU {index} use, which is usual under WSL2. So doctor cannot tell whether they account for all the memory in use."
        );
        Diagnosis::note(Kind::HiddenProcesses, text)
            .advise("`vramtrace record` can still measure a program's own memory.")
    } else if gpu.status.is_mig == Some(true) && gpu.status.memory.is_none() {
        return Some(needs_permission(index));
    } else {
        return None;
    };
    Some(Diagnosis { processes: suspects, ..diagnosis })
}

/// NVML counts managed memory for the card alone, and nothing tells from outside who has any.
fn may_be_managed(gpu: &Gpu, unlisted: Bytes, holders: &Holders) -> Diagnosis {
    let text = format!(
        "GPU {} has {} in use beyond its processes' own figures. That is usual if one of them has managed memory, which NVML does not charge to any process.",
        gpu.status.index,
        bytes(unlisted)
    );
    let of_cuda = gpu.processes().iter().filter(|process| process.kind != ProcessKind::Graphics);
    let processes: Vec<_> = of_cuda.filter_map(Holder::listed).collect();
    let mut note = Diagnosis::note(Kind::ManagedMemory, text).advise(
        "`vramtrace record` shows a program's managed memory. If the memory stays after these processes end, run this again.",
    );
    note.advice.extend(blind_spots(holders));
    Diagnosis { processes, ..note }
}

/// Where an owner could be that was not found.
fn blind_spots(holders: &Holders) -> impl Iterator<Item = String> {
    let closed = (holders.closed > 0).then(|| {
        format!("You do not have permission to inspect {} of this machine's processes. Run this as root to check them too.", count(holders.closed))
    });
    let outside = "The owner may be outside this container: run this on the host.";
    closed.into_iter().chain(procfs::is_in_container().then(|| outside.to_owned()))
}

fn needs_permission(index: u32) -> Diagnosis {
    let text = format!(
        "You have permission to see only some of GPU {index}'s memory and processes, so doctor may have missed a process that holds memory."
    );
    let advice = "Run this as root. Under MIG, read access to the mig/monitor capability is enough: a container gets that with NVIDIA_MIG_MONITOR_DEVICES=all.";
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
        (!orphans.is_empty(), format!("A forked child that outlives its parent keeps the parent's GPU memory allocated. If the child has no more work to do, send SIGTERM first: kill {}", orphans.join(" "))),
        (orphans.is_empty() && !suspects.is_empty(), "Having the GPU open does not prove that a process owns the memory. If one of these should not be running, send SIGTERM first: kill PID".to_owned()),
        (!suspects.is_empty(), "Use SIGKILL only if the process is still there half a minute later.".to_owned()),
        (!is_root && suspects.iter().any(|holder| holder.identity.user_id != own_id), "To end another user's process, you must be that user or root.".to_owned()),
    ];
    diagnosis
        .advice
        .extend(sentences.into_iter().filter(|(applies, _)| *applies).map(|(_, sentence)| sentence));
    diagnosis.advice.extend(blind_spots(holders));
    let reset = "If nothing is using the GPU, only `nvidia-smi --gpu-reset` or a reboot frees the memory.";
    diagnosis.advice.extend(suspects.is_empty().then(|| reset.to_owned()));
    diagnosis
}
