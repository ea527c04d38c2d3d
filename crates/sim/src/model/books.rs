//! The simulator's own account of a process, written at exit for tests to compare with.

use serde::Serialize;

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

impl Books {
    /// Writes `PID.json`, if the environment names a folder for it.
    pub fn publish(&self) -> std::io::Result<()> {
        let Some(folder) = std::env::var_os(FOLDER_VARIABLE) else { return Ok(()) };
        let path = std::path::Path::new(&folder).join(format!("{}.json", std::process::id()));
        std::fs::write(path, serde_json::to_vec(self)?)
    }
}
