//! The books of one GPU, which decide what fits and what NVML shows.

use vramtrace_format::{Bytes, CardMemory, DeviceIndex, DeviceSample, ProcessMemory};

use super::{GIB, MIB};

pub const CARD_BYTES: u64 = 80 * GIB;
pub const CONTEXT_BYTES: u64 = 256 * MIB;
pub const PAGE_BYTES: u64 = 2 * MIB;
const DRIVER_BYTES: u64 = 256 * MIB;
const POOL_STEP_BYTES: u64 = 32 * MIB;

/// What NVML has figures for.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Nvml {
    #[default]
    CardAndProcess,
    /// As in some containers.
    CardOnly,
    Nothing,
}

#[derive(Clone, Copy, Default)]
pub struct Card {
    pub nvml: Nvml,
    /// What the process has taken without any allocation call.
    pub hidden_bytes: u64,
    /// What other processes hold.
    pub neighbour_bytes: u64,
    /// The samples have only the card's figure, as between slow listings.
    pub is_between_listings: bool,
    /// The samples are as release 1 took them.
    pub hides_kernels: bool,
    pub(super) is_joined: bool,
    pub(super) is_in_use: bool,
    pub(super) contexts: u64,
    /// In whole pages.
    pub(super) plain_bytes: u64,
    pub(super) pool: Pool,
    pub(super) graphs: Pool,
}

impl Card {
    /// Gives back what is idle in the pool and in graph memory.
    pub fn trim(&mut self) {
        for pool in [&mut self.pool, &mut self.graphs] {
            pool.reserved_bytes = pool.live_bytes.next_multiple_of(POOL_STEP_BYTES);
        }
    }

    pub(super) fn is_overfull(&self) -> bool {
        DRIVER_BYTES + self.neighbour_bytes + self.process_bytes() > CARD_BYTES
    }

    pub(super) fn sample(&self, device: DeviceIndex) -> DeviceSample {
        DeviceSample {
            device,
            card: (self.nvml != Nvml::Nothing).then_some(CardMemory {
                used: Bytes(self.neighbour_bytes + self.process_bytes()),
                reserved: Bytes(DRIVER_BYTES),
                total: Bytes(CARD_BYTES),
            }),
            process: match self.nvml {
                _ if self.is_between_listings => ProcessMemory::NotRead,
                Nvml::CardAndProcess => ProcessMemory::Measured(Bytes(self.process_bytes())),
                Nvml::CardOnly | Nvml::Nothing => ProcessMemory::Unavailable,
            },
            pools_reserved: Some(Bytes(self.pool.reserved_bytes)),
            graphs_reserved: Some(Bytes(self.graphs.reserved_bytes)),
            kernels_launched: (!self.hides_kernels).then_some(0),
            contexts: self.contexts as u32,
            joined_pools_used: self.is_joined.then_some(Bytes(self.pool.live_bytes)),
            is_steady: true,
            ..DeviceSample::default()
        }
    }

    fn process_bytes(&self) -> u64 {
        let reserved = self.plain_bytes + self.pool.reserved_bytes + self.graphs.reserved_bytes;
        self.contexts * CONTEXT_BYTES + reserved + self.hidden_bytes
    }
}

/// A pool grows in steps, keeps what is freed, and never fragments.
#[derive(Clone, Copy, Default)]
pub(super) struct Pool {
    live_bytes: u64,
    reserved_bytes: u64,
}

impl Pool {
    pub fn change(&mut self, live: impl Fn(u64) -> u64) {
        self.live_bytes = live(self.live_bytes);
        self.reserved_bytes = self.reserved_bytes.max(self.live_bytes.next_multiple_of(POOL_STEP_BYTES));
    }
}
