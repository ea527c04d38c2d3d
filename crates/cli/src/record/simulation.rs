//! Sets a program up to run on simulated GPUs.

use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;
use vramtrace_format::Bytes;

use super::environment;
use super::libraries::Libraries;
use crate::parse;

const CAPACITIES_VARIABLE: &str = "VRAMTRACE_SIM_GPUS";
const MACHINE_VARIABLE: &str = "VRAMTRACE_SIM_MACHINE";
const DEFAULT_COUNT: u8 = 2;
const DEFAULT_MEMORY: Bytes = Bytes(80 << 30);

#[derive(Default, clap::Args)]
#[group(id = "simulated_gpus")]
pub struct Gpus {
    /// How many GPUs to simulate [default: 2]
    #[arg(long = "gpus", value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    count: Option<u8>,
    /// The memory of each simulated GPU [default: 80GiB]
    #[arg(long = "gpu-memory", value_name = "SIZE", value_parser = parse::card_size)]
    memory: Option<Bytes>,
}

/// The simulated machine lasts as long as this does.
pub struct Simulation {
    _machine: Option<TempDir>,
}

impl Simulation {
    pub fn prepare(gpus: &Gpus, libraries: &Libraries, command: &mut Command) -> Result<Self> {
        environment::prepend(command, "LD_LIBRARY_PATH", libraries.simulator_dir().as_os_str());
        if gpus.count.is_some() || gpus.memory.is_some() {
            let capacity = gpus.memory.unwrap_or(DEFAULT_MEMORY).0.to_string();
            command.env(
                CAPACITIES_VARIABLE,
                vec![capacity; gpus.count.unwrap_or(DEFAULT_COUNT).into()].join(","),
            );
        }
        // A machine that the user has named is shared with other commands.
        if let Some(shared) = std::env::var_os(MACHINE_VARIABLE) {
            command.env(MACHINE_VARIABLE, std::path::absolute(shared).context(MACHINE_VARIABLE)?);
            return Ok(Self { _machine: None });
        }
        let machine = TempDir::with_prefix("vramtrace-machine-").or_else(|_| {
            TempDir::with_prefix_in("machine-", super::private_dir()?)
                .context("cannot create the simulated machine")
        })?;
        command.env(MACHINE_VARIABLE, machine.path());
        Ok(Self { _machine: Some(machine) })
    }
}
