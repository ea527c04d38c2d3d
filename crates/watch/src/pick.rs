//! The freest GPUs.

use vramtrace_device::{ComputeMode, Memory};
use vramtrace_format::Bytes;

use crate::{Gpu, Look};

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub index: u32,
    /// A MIG instance's, on a GPU that has them.
    pub uuid: String,
    /// `None` on a GPU that shares the host's memory.
    pub free: Option<Bytes>,
    utilisation_percent: Option<u32>,
    has_bad_memory: bool,
}

/// Those that would take another process: the freest first, and of equals the least busy. One
/// with uncorrected errors comes last.
pub fn candidates(look: &Look) -> Vec<Candidate> {
    let mut all: Vec<_> = look.gpus.iter().filter(|gpu| is_open(gpu)).filter_map(candidate).collect();
    all.sort_by_key(|candidate| {
        (candidate.has_bad_memory, std::cmp::Reverse(candidate.free), candidate.utilisation_percent)
    });
    all
}

fn is_open(gpu: &Gpu) -> bool {
    let is_closed = match gpu.status.compute_mode {
        Some(ComputeMode::Prohibited) => true,
        Some(ComputeMode::Exclusive) => {
            gpu.processes().iter().any(|process| process.kind != vramtrace_device::ProcessKind::Graphics)
        }
        Some(ComputeMode::Default) | None => false,
    };
    gpu.status.trouble.is_none() && !is_closed
}

/// A process can use only one instance of a GPU, so each GPU offers its freest.
fn candidate(gpu: &Gpu) -> Option<Candidate> {
    let status = &gpu.status;
    let offer = |uuid: &Option<String>, memory: Option<Memory>| {
        let free = memory.map(|memory| Bytes(memory.free_bytes()));
        Some(Candidate {
            index: status.index,
            has_bad_memory: status.ecc.uncorrected > Some(0),
            uuid: uuid.clone()?,
            free,
            utilisation_percent: status.utilisation_percent,
        })
    };
    match status.is_mig {
        Some(true) => status
            .instances
            .iter()
            .rev()
            .filter_map(|part| offer(&part.uuid, part.memory))
            .max_by_key(|part| part.free),
        _ => offer(&status.uuid, status.memory),
    }
}
