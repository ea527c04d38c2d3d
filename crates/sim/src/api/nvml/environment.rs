//! The environments that make NVML awkward.

use std::sync::LazyLock;

const ENVIRONMENT_VARIABLE: &str = "VRAMTRACE_SIM_NVML";

#[derive(Clone, Copy, PartialEq)]
pub enum Environment {
    Ordinary,
    /// No driver is loaded.
    Absent,
    /// The library is of another version than the driver.
    Mismatch,
    /// An older driver in a container lists the host's PIDs.
    HostPids,
    /// A process is listed under the wrong ID, with zero bytes.
    ZeroBytes,
    /// Processes are listed without a size.
    Wsl2,
    /// Each card is a MIG instance.
    Mig,
    /// Everything is charged to the MPS server.
    Mps,
    /// The card has no memory figures, and processes do.
    Gb10,
    /// Neither has any.
    Jetson,
    /// The newest process list has records of 32 bytes.
    R535,
    Slow,
}

pub static ENVIRONMENT: LazyLock<Environment> =
    LazyLock::new(|| match std::env::var(ENVIRONMENT_VARIABLE).as_deref() {
        Err(_) | Ok("") => Environment::Ordinary,
        Ok("absent") => Environment::Absent,
        Ok("mismatch") => Environment::Mismatch,
        Ok("host-pids") => Environment::HostPids,
        Ok("zero-bytes") => Environment::ZeroBytes,
        Ok("wsl2") => Environment::Wsl2,
        Ok("mig") => Environment::Mig,
        Ok("mps") => Environment::Mps,
        Ok("gb10") => Environment::Gb10,
        Ok("jetson") => Environment::Jetson,
        Ok("r535") => Environment::R535,
        Ok("slow") => Environment::Slow,
        Ok(other) => {
            eprintln!("vramtrace simulator: {ENVIRONMENT_VARIABLE} cannot be {other:?}, so NVML is absent");
            Environment::Absent
        }
    });
