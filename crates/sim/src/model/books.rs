//! The simulator's own account of a process, written at exit for tests to compare with.

use serde::Serialize;

use super::{Device, Location, Simulator};

const FOLDER_VARIABLE: &str = "VRAMTRACE_SIM_BOOKS";

#[derive(Default, Serialize)]
pub struct Books {
    /// By the process's own device ordinals.
    pub devices: Vec<Account>,
    pub pinned_host: Account,
    pub init_calls: u64,
    pub contexts_created: u64,
    pub synchronisations: u64,
}

/// Requested bytes. Zero-byte requests and null frees are left out.
#[derive(Clone, Default, Serialize)]
pub struct Account {
    allocations: u64,
    frees: u64,
    pub failed_allocations: u64,
    peak_bytes: u64,
    live_bytes: u64,
}

impl Account {
    pub fn allocate(&mut self, size: u64) {
        self.allocations += 1;
        self.live_bytes += size;
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
    }

    pub fn free(&mut self, size: u64) {
        self.frees += 1;
        self.live_bytes -= size;
    }
}

/// Everything on a card, by cause.
#[derive(Serialize)]
struct Ledger {
    live_allocations: u64,
    rounding: u64,
    pool_idle: u64,
    graph_memory: u64,
    contexts: u64,
    code: u64,
    driver_reserved: u64,
    other_processes: u64,
    /// What no allocation call asked for.
    unexplained: u64,
}

impl Books {
    pub fn are_wanted() -> bool {
        std::env::var_os(FOLDER_VARIABLE).is_some()
    }
}

impl Simulator {
    /// Writes `PID.json`, if the environment names a folder for it.
    pub fn publish_books(&self, nvml_listings: u64) -> std::io::Result<()> {
        let Some(folder) = std::env::var_os(FOLDER_VARIABLE) else { return Ok(()) };
        let mut books = serde_json::to_value(&self.books)?;
        books["ledgers"] = serde_json::to_value(
            (0..self.gpus.len()).map(|index| self.ledger(Device(index))).collect::<Vec<_>>(),
        )?;
        books["nvml_listings"] = nvml_listings.into();
        books["uses"] = serde_json::to_value(&self.uses)?;
        let path = std::path::Path::new(&folder).join(format!("{}.json", std::process::id()));
        std::fs::write(path, serde_json::to_vec(&books)?)
    }

    fn ledger(&self, device: Device) -> Ledger {
        let (gpu, location, plain) =
            (&self.gpus[device.0], Location::Device(device), self.plain_bytes(device));
        let pools = || self.pools.values().filter(|pool| pool.location == location);
        let in_pools: u64 = pools().map(|pool| pool.used).sum();
        let others =
            self.machine.processes(gpu.card).into_iter().filter(|(pid, _)| *pid != std::process::id());
        let contexts = self.contexts.values().filter(|context| context.device == device);
        Ledger {
            live_allocations: plain
                + in_pools
                + gpu.graph_memory.used
                + self.virtual_memory.bytes_on(location),
            rounding: gpu.heap.footprint - plain,
            pool_idle: pools().map(|pool| pool.reserved).sum::<u64>() - in_pools,
            graph_memory: gpu.graph_memory.reserved.saturating_sub(gpu.graph_memory.used),
            contexts: contexts.map(|context| context.bytes).sum(),
            code: self.code_bytes(device),
            driver_reserved: self.machine.driver_reserved(gpu.card),
            other_processes: others.map(|(_, bytes)| bytes).sum::<u64>()
                + self.machine.stranded_bytes(gpu.card),
            unexplained: gpu.hidden,
        }
    }
}
