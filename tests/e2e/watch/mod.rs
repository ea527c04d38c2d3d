//! The commands that watch a machine, on 8 simulated GPUs with real processes.

mod doctor;
mod gpus;
mod monitor;

use std::process::{Child, Command};

use serde_json::Value;

use crate::support::*;

pub const MIB: u64 = 1 << 20;
/// What the simulator gives a context, and keeps of each card.
pub const CONTEXT: u64 = 256 * MIB;
pub const CARD: u64 = 16 << 30;

pub struct Rig {
    pub lab: Lab,
}

/// It runs until it is dropped.
pub struct Tenant {
    child: Child,
}

impl Rig {
    pub fn new() -> Self {
        let lab = Lab::with("tenant");
        std::fs::create_dir(lab.path("machine")).unwrap();
        Self { lab }
    }

    /// What puts a shell's commands on the machine, with no launcher in between.
    pub fn exports(&self) -> String {
        let (machine, sizes) = (self.lab.path("machine"), vec![CARD.to_string(); 8].join(","));
        let folders = format!("VRAMTRACE_SIM_MACHINE='{0}' VRAMTRACE_DEVICE_FOLDER='{0}'", machine.display());
        format!("export LD_LIBRARY_PATH='{}' VRAMTRACE_SIM_GPUS={sizes} {folders}", *SIMULATOR_DIR)
    }

    pub fn command(&self, script: &str) -> Command {
        self.lab.command(&format!("{}; {script}", self.exports()))
    }

    pub fn sh(&self, script: &str) -> Outcome {
        self.lab.sh(&format!("{}; {script}", self.exports()))
    }

    /// The output of `vramtrace ARGUMENTS --json`, whatever it exits with.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        let outcome = self.sh(&format!("vramtrace {arguments} --json"));
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr))
    }

    pub fn start(&self, gpu: u32, program: &str) -> Tenant {
        Tenant {
            child: start_until_ready(self.command(&format!("CUDA_VISIBLE_DEVICES={gpu} exec {program}"))),
        }
    }

    pub fn set(&self, gpu: u32, conditions: Value) {
        std::fs::write(self.lab.path("conditions"), conditions.to_string()).unwrap();
        std::fs::rename(self.lab.path("conditions"), self.lab.path(&format!("machine/gpu{gpu}.json")))
            .unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.lab.path(file)).unwrap_or_default()
    }
}

impl Tenant {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        // Waiting closes its input.
        self.child.wait().unwrap();
    }
}

/// A command in the background, which is killed if a test leaves it running.
pub struct Running(pub Child);

impl Running {
    pub fn start(mut command: Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn end_by(&mut self, signal: &str) -> std::process::ExitStatus {
        Command::new("sh").args(["-c", &format!("kill -{signal} {}", self.0.id())]).status().unwrap();
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A monitor that serves metrics on a free port of loopback, and that address.
pub fn serving(rig: &Rig) -> (Running, String) {
    let monitor =
        Running::start(rig.command("exec vramtrace monitor --interval 150ms --listen 0 2> serving"));
    let address = || Some(rig.read("serving").split_once("http://")?.1.split_once("/metrics")?.0.to_owned());
    eventually(|| address().is_some());
    (monitor, address().unwrap())
}
