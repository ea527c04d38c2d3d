//! The commands that look at a machine's GPUs from outside.

pub mod doctor;
pub mod gpus;
pub mod monitor;
pub mod pick;
pub mod top;

use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use vramtrace_watch::{Machine, MachineError};

use crate::record;

/// Those that end a watch in good order.
const ENDING_SIGNALS: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

#[derive(clap::Args)]
pub struct GpuOptions {
    /// Only these GPUs: indices, bus IDs or the starts of UUIDs, separated by commas
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    devices: Vec<String>,
    /// Look at simulated GPUs
    #[arg(long)]
    simulate: bool,
    /// Make the simulated GPUs as awkward as real ones
    #[arg(long, requires = "simulate")]
    awkward: bool,
}

impl GpuOptions {
    /// The simulator has to be found as a process starts, so with `--simulate` this command runs again.
    pub fn run(&self, command: impl FnOnce() -> Result<ExitCode>) -> Result<ExitCode> {
        if !self.simulate {
            return command();
        }
        let mut again = Command::new(std::env::current_exe().context("cannot find this program")?);
        again.args(std::env::args_os().skip(1).filter(|word| word != "--simulate" && word != "--awkward"));
        record::run_simulated(again, &record::Gpus::usual(self.awkward))
    }

    pub fn open(&self) -> Result<Machine> {
        Machine::open(&self.devices).map_err(|error| match error {
            MachineError::Nvml(error) => {
                anyhow!("cannot read the GPUs: {error}. `vramtrace doctor` says what to do")
            }
            other => other.into(),
        })
    }
}

/// Calls `deliver` on a thread of its own with each of `signals` that arrives. One that was being
/// ignored, as under `nohup`, still is.
fn on_signals(
    signals: impl IntoIterator<Item = i32>,
    mut deliver: impl FnMut(i32) + Send + 'static,
) -> Result<()> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok())
        .unwrap_or(0);
    let mut arriving = signal_hook::iterator::Signals::new(
        signals.into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0),
    )?;
    std::thread::spawn(move || arriving.forever().for_each(&mut deliver));
    Ok(())
}
