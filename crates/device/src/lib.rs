//! GPU readings through NVML. This crate knows nothing of recordings.

mod status;
mod survey;

use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessInfo;

pub use status::{
    Activity, ComputeMode, Ecc, Instance, Link, Listed, ProcessKind, Status, Throttle, Trouble,
};
pub use survey::{Survey, Wanted};

/// What the simulator's driver version ends with, so that its figures are never taken for a GPU's.
const SIMULATOR_MARK: &str = "simulated";
/// Where WSL2 keeps the library, which is not always on the search path.
const WSL_LIBRARY: &str = "/usr/lib/wsl/lib/libnvidia-ml.so.1";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("libnvidia-ml.so.1 was not found")]
    NotInstalled,
    #[error("the NVIDIA driver is not loaded")]
    DriverNotLoaded,
    #[error("NVML and the loaded driver are of different versions")]
    VersionMismatch,
    #[error("this user may not use the NVIDIA driver")]
    NoPermission,
    #[error("NVML failed: {0}")]
    Nvml(NvmlError),
}

impl From<NvmlError> for Error {
    fn from(error: NvmlError) -> Self {
        match error {
            NvmlError::LibloadingError(_) => Self::NotInstalled,
            NvmlError::DriverNotLoaded => Self::DriverNotLoaded,
            NvmlError::LibRmVersionMismatch => Self::VersionMismatch,
            NvmlError::NoPermission | NvmlError::OperatingSystem => Self::NoPermission,
            other => Self::Nvml(other),
        }
    }
}

pub struct Nvml(nvml_wrapper::Nvml);

impl Nvml {
    /// Can take seconds.
    pub fn load() -> Result<Self, Error> {
        let nvml = match nvml_wrapper::Nvml::init() {
            Err(NvmlError::LibloadingError(_)) => {
                nvml_wrapper::Nvml::builder().lib_path(WSL_LIBRARY.as_ref()).init()
            }
            loaded => loaded,
        };
        Ok(Self(nvml?))
    }

    pub fn driver_version(&self) -> Option<String> {
        self.0.sys_driver_version().ok()
    }

    /// The newest that the driver supports, as 1000 times the major version and 10 times the minor.
    pub fn cuda_version(&self) -> Option<i32> {
        self.0.sys_cuda_driver_version().ok()
    }

    pub fn is_simulated(&self) -> bool {
        self.driver_version().is_some_and(|version| version.ends_with(SIMULATOR_MARK))
    }

    pub fn gpu_count(&self) -> Result<u32, Error> {
        Ok(self.0.device_count()?)
    }

    /// Finds a GPU or a MIG instance by the UUID that CUDA gives it, spelled `GPU-…`. Indices would
    /// not do: NVML and CUDA number devices differently.
    pub fn gpu(&self, uuid: &str) -> Result<Gpu<'_>, Error> {
        let found =
            self.0.device_by_uuid(uuid).or_else(|_| self.0.device_by_uuid(uuid.replacen("GPU-", "MIG-", 1)));
        Ok(Gpu(found?))
    }
}

pub struct Gpu<'nvml>(nvml_wrapper::Device<'nvml>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// By all processes. It leaves out `reserved_bytes`.
    pub used_bytes: u64,
    pub reserved_bytes: u64,
    pub total_bytes: u64,
}

impl Memory {
    pub fn free_bytes(&self) -> u64 {
        self.total_bytes.saturating_sub(self.used_bytes).saturating_sub(self.reserved_bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    /// In a container this can be the host's number for it, or that of one of its threads.
    pub pid: u32,
    pub used_bytes: Option<u64>,
}

impl Gpu<'_> {
    /// Takes about 10 µs.
    pub fn memory(&self) -> Result<Memory, Error> {
        let memory = self.0.memory_info()?;
        Ok(Memory { used_bytes: memory.used, reserved_bytes: memory.reserved, total_bytes: memory.total })
    }

    /// Takes milliseconds, and holds a lock in the driver that stalls programs meanwhile.
    pub fn compute_processes(&self) -> Result<Vec<Process>, Error> {
        // Early R535 drivers write records of the wrong size through the newer call.
        list(|| self.0.running_compute_processes_v2(), || self.0.running_compute_processes())
    }
}

type Listing = Result<Vec<ProcessInfo>, NvmlError>;

fn list(preferred: impl Fn() -> Listing, otherwise: impl Fn() -> Listing) -> Result<Vec<Process>, Error> {
    let listed = match preferred() {
        Err(NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound) => otherwise(),
        // The list grew between being counted and being fetched.
        Err(NvmlError::InsufficientSize(_)) => preferred(),
        listed => listed,
    };
    let process = |info: ProcessInfo| Process {
        pid: info.pid,
        // A process with a context never uses nothing: zero comes from a mistaken ID.
        used_bytes: match info.used_gpu_memory {
            UsedGpuMemory::Used(0) | UsedGpuMemory::Unavailable => None,
            UsedGpuMemory::Used(bytes) => Some(bytes),
        },
    };
    Ok(listed?.into_iter().map(process).collect())
}
