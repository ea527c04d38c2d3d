//! How much a process has asked of the driver. This, and not time, is the clock that leaks are judged by.

use serde::{Deserialize, Serialize};

/// The calls that make the GPU work. They are counted, and have no events of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuWork {
    /// Of kernels and graphs.
    pub launches: u64,
    /// Those of graphs alone.
    pub graph_launches: u64,
    pub copies: u64,
    pub synchronisations: u64,
}

impl GpuWork {
    #[inline]
    pub fn calls(self) -> u64 {
        self.launches.saturating_add(self.copies).saturating_add(self.synchronisations)
    }
}

/// A process's calls since it began, in all its heaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 6]", into = "[u64; 6]")]
pub struct Work {
    pub allocations: u64,
    pub frees: u64,
    pub gpu: GpuWork,
}

impl Work {
    /// The reading of the clock. Frees are left out, so that dropping everything at exit takes no time.
    #[inline]
    pub fn ticks(self) -> u64 {
        self.allocations.saturating_add(self.gpu.calls())
    }
}

impl From<[u64; 6]> for Work {
    fn from([allocations, frees, launches, graph_launches, copies, synchronisations]: [u64; 6]) -> Self {
        Self { allocations, frees, gpu: GpuWork { launches, graph_launches, copies, synchronisations } }
    }
}

impl From<Work> for [u64; 6] {
    fn from(Work { allocations, frees, gpu }: Work) -> Self {
        [allocations, frees, gpu.launches, gpu.graph_launches, gpu.copies, gpu.synchronisations]
    }
}
