//! What is wrong with a machine's GPUs, in plain words, and what to do.

mod driver;
mod health;
mod owners;

use serde::Serialize;

pub use driver::{CudaLibrary, of_libraries, of_missing_nvml};
pub use owners::{Holder, Holders};

use crate::{Gpu, Look};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    pub kind: Kind,
    /// Otherwise it is only worth knowing.
    pub is_problem: bool,
    pub gpu: Option<u32>,
    pub text: String,
    /// The processes that it is about.
    pub processes: Vec<Holder>,
    pub advice: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NvmlMissing,
    DriverNotLoaded,
    DriverMismatch,
    NvmlFailed,
    CudaMissing,
    NoGpu,
    GpuUnreadable,
    EccErrors,
    Throttling,
    OwnerlessMemory,
    IdleMemory,
    HiddenProcesses,
    NeedsPermission,
}

impl Diagnosis {
    fn problem(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            kind,
            is_problem: true,
            gpu: None,
            text: text.into(),
            processes: Vec::new(),
            advice: Vec::new(),
        }
    }

    fn note(kind: Kind, text: impl Into<String>) -> Self {
        Self { is_problem: false, ..Self::problem(kind, text) }
    }

    fn advise(mut self, advice: impl Into<String>) -> Self {
        self.advice.push(advice.into());
        self
    }
}

/// `looks` are in order. What passes by itself, such as the memory of a process that is exiting,
/// counts only if it is in all of them.
pub fn of_gpus(looks: &[Look], holders: &Holders) -> Vec<Diagnosis> {
    let count = looks.last().map_or(0, |look| look.gpus.len());
    let of_gpu = |position: usize| {
        let history: Vec<&Gpu> = looks.iter().filter_map(|look| look.gpus.get(position)).collect();
        let index = history.last().map(|gpu| gpu.status.index);
        let found = health::examine(&history).into_iter().chain(owners::examine(&history, holders));
        found.map(|diagnosis| Diagnosis { gpu: index, ..diagnosis }).collect::<Vec<_>>()
    };
    let none = (count == 0).then(|| {
        Diagnosis::problem(Kind::NoGpu, "The driver is loaded, and shows no GPU.")
            .advise("In a container or a batch job, ask for one: docker run --gpus all, or a limit on nvidia.com/gpu. Otherwise look for NVRM in dmesg.")
    });
    let mut all: Vec<_> = (0..count).flat_map(of_gpu).chain(none).collect();
    all.sort_by_key(|diagnosis| (!diagnosis.is_problem, diagnosis.kind));
    all
}
