//! Sets a program up to run on simulated GPUs.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;
use vramtrace_estimate::Card;
use vramtrace_format::Bytes;

use super::environment;
use super::libraries::Libraries;

const CAPACITIES_VARIABLE: &str = "VRAMTRACE_SIM_GPUS";
const MACHINE_VARIABLE: &str = "VRAMTRACE_SIM_MACHINE";
const AWKWARD_VARIABLE: &str = "VRAMTRACE_SIM_AWKWARD";
const UNSERVED_VARIABLE: &str = "VRAMTRACE_SIM_UNSERVED";
const UNSERVED_LOG: &str = "unserved";
const DEFAULT_COUNT: u8 = 2;
const DEFAULT_MEMORY: Bytes = Bytes(80 << 30);

#[derive(Default, clap::Args)]
#[group(id = "simulated_gpus")]
pub struct Gpus {
    /// How many GPUs to simulate [default: 2]
    #[arg(long = "gpus", value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    count: Option<u8>,
    /// Each simulated GPU: a card such as rtx4090 or h100, or its size [default: 80GiB]
    #[arg(long, visible_alias = "gpu-memory", value_name = "CARD")]
    pub card: Option<Card>,
    /// Make the simulated GPUs as awkward as real ones: NVML is slow, and code takes memory
    #[arg(long)]
    awkward: bool,
}

impl Gpus {
    pub fn usual(awkward: bool) -> Self {
        Self { awkward, ..Self::default() }
    }
}

/// The simulated machine lasts as long as this does.
pub struct Simulation {
    folder: TempDir,
}

impl Simulation {
    pub fn prepare(gpus: &Gpus, libraries: &Libraries, command: &mut Command) -> Result<Self> {
        environment::prepend(command, "LD_LIBRARY_PATH", libraries.simulator_dir().as_os_str());
        // An RPATH comes before that variable, so the preload library redirects the loader as well.
        // valgrind cannot follow the second libc that comes with an audit library.
        if Path::new(command.get_program()).file_name() != Some("valgrind".as_ref()) {
            environment::add_library(command, "LD_AUDIT", &libraries.preload());
        }
        command.env(vramtrace_recorder::launch::SIMULATOR_VARIABLE, libraries.simulator_dir());
        if gpus.count.is_some() || gpus.card.is_some() {
            let total = gpus.card.map_or(DEFAULT_MEMORY, |card| card.total).0;
            let reserve = gpus.card.and_then(|card| card.known_reserve());
            let capacity = reserve.map_or(total.to_string(), |reserve| format!("{total}:{}", reserve.0));
            command.env(
                CAPACITIES_VARIABLE,
                vec![capacity; gpus.count.unwrap_or(DEFAULT_COUNT).into()].join(","),
            );
        }
        command.envs(gpus.awkward.then_some((AWKWARD_VARIABLE, "1")));
        let folder = TempDir::with_prefix("vramtrace-machine-").or_else(|_| {
            TempDir::with_prefix_in("machine-", super::private_dir()?)
                .context("cannot create the simulated machine")
        })?;
        // A machine that the user has named is shared with other commands.
        let shared = std::env::var_os(MACHINE_VARIABLE)
            .map(std::path::absolute)
            .transpose()
            .context(MACHINE_VARIABLE)?;
        let machine = shared.as_deref().unwrap_or(folder.path());
        command.env(MACHINE_VARIABLE, machine).env(vramtrace_watch::procfs::DEVICE_FOLDER_VARIABLE, machine);
        let log = folder.path().join(UNSERVED_LOG);
        File::create(&log).context("cannot create the simulated machine")?;
        command.env(UNSERVED_VARIABLE, log);
        Ok(Self { folder })
    }

    /// The functions that a process called and was refused.
    pub fn unserved_functions(&self, pid: u32) -> Vec<String> {
        let log = std::fs::read_to_string(self.folder.path().join(UNSERVED_LOG)).unwrap_or_default();
        log.lines().filter_map(|line| Some(line.strip_prefix(&format!("{pid} "))?.to_owned())).collect()
    }
}
