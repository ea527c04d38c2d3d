//! The freest GPUs.

use std::fmt;

use vramtrace_device::{ComputeMode, Memory};
use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, counted};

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

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub count: usize,
    /// On each GPU.
    pub free: Option<Bytes>,
}

/// Why a request cannot be met now.
#[derive(Debug)]
pub struct Shortfall {
    /// The machine has too few GPUs of that size, so waiting cannot help.
    pub is_permanent: bool,
    /// How many GPUs do meet it.
    pub available: usize,
    pub freest: Option<Candidate>,
}

impl Request {
    /// The UUIDs of the freest GPUs.
    pub fn choose(self, look: &Look) -> Result<Vec<String>, Shortfall> {
        let all = candidates(look);
        let with_room = all.iter().filter(|gpu| gpu.free >= self.free);
        let chosen: Vec<_> = with_room.take(self.count).map(|gpu| gpu.uuid.clone()).collect();
        if chosen.len() == self.count {
            return Ok(chosen);
        }
        let is_large_enough = |gpu: &&Gpu| {
            let largest = gpu.memories().iter().map(|own| Bytes(own.used_bytes + own.free_bytes())).max();
            largest.is_none() || largest >= self.free
        };
        Err(Shortfall {
            is_permanent: look.gpus.iter().filter(is_large_enough).count() < self.count,
            available: chosen.len(),
            freest: all.into_iter().next(),
        })
    }
}

/// `2 GPUs with 40.00 GiB free`.
impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&counted(self.count as u64, "GPU"))?;
        self.free.map_or(Ok(()), |free| write!(formatter, " with {} free", bytes(free)))
    }
}

/// Whole sentences.
impl fmt::Display for Shortfall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.available, self.freest.as_ref().map(|gpu| (gpu.index, gpu.free))) {
            (1, _) => write!(formatter, "Only 1 is available."),
            (2.., _) => write!(formatter, "Only {} are available.", self.available),
            (0, Some((index, Some(free)))) => {
                write!(formatter, "The best is GPU {index}, with {} free.", bytes(free))
            }
            (0, Some((index, None))) => write!(formatter, "GPU {index} does not report its free memory."),
            (0, None) => write!(formatter, "No GPU would accept another process."),
        }?;
        if self.is_permanent {
            write!(formatter, " Waiting cannot help, as this machine has too few GPUs that could ever fit.")?;
        }
        Ok(())
    }
}

/// The GPUs that would take another process: the freest first, and of equals the least busy. One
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
