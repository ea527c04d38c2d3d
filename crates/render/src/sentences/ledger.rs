//! What has to be said under a ledger.

pub const PROCESS_INFERRED: &str = "NVML has no figure for this process, so everything that the card gained after the \
    process started is counted as the process's.";

pub const MANAGED_LEFT_OUT: &str = "The live allocations above leave out managed memory. NVML counts managed memory on \
    the card, but under no process.";

pub const OUTSIDE_FRAMEWORK: &str =
    "nvidia-smi also shows the context and other libraries' memory, which the snapshot lacks.";
