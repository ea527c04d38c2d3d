//! One thing that the doctor has found.

use serde::Serialize;

use super::holders::Holder;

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
    GrowingProcess,
    ManagedMemory,
    HiddenProcesses,
    NeedsPermission,
}

impl Diagnosis {
    pub fn problem(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            kind,
            is_problem: true,
            gpu: None,
            text: text.into(),
            processes: Vec::new(),
            advice: Vec::new(),
        }
    }

    pub fn note(kind: Kind, text: impl Into<String>) -> Self {
        Self { is_problem: false, ..Self::problem(kind, text) }
    }

    pub fn advise(mut self, advice: impl Into<String>) -> Self {
        self.advice.push(advice.into());
        self
    }
}
