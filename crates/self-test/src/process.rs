//! Each workload is a process of its own, so that a driver that crashes or hangs costs one check.
//! The process is this same program again, and it answers in JSON on standard output.

use std::process::{Command, Stdio};
use std::str::FromStr;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// The hidden command that runs a workload. Its arguments are the workload's name and the GPU's UUID.
pub const WORKLOAD_COMMAND: &str = "self-test-workload";

/// The line that a workload prints before it waits for the end of its standard input.
pub const READY: &str = "ready";

#[derive(Clone, Copy, Debug)]
pub enum Workload {
    Known,
    Capture,
    PairTime,
    Attached,
    Facts,
    Import,
    CountGpus,
}

impl Workload {
    const ALL: [Self; 7] = [
        Self::Known,
        Self::Capture,
        Self::PairTime,
        Self::Attached,
        Self::Facts,
        Self::Import,
        Self::CountGpus,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Known => "known",
            Self::Capture => "capture",
            Self::PairTime => "pair-time",
            Self::Attached => "attached",
            Self::Facts => "facts",
            Self::Import => "import",
            Self::CountGpus => "count-gpus",
        }
    }

    pub(crate) fn command(self, uuid: &str) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([WORKLOAD_COMMAND, self.name(), uuid]).env("CUDA_VISIBLE_DEVICES", uuid);
        command.stdin(Stdio::null()).stderr(Stdio::inherit());
        Ok(command)
    }
}

impl FromStr for Workload {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|workload| workload.name() == name).ok_or("no workload has that name")
    }
}

/// What a workload prints.
pub fn encode_answer(answer: Result<impl Serialize>) -> String {
    serde_json::json!(answer.map_err(|error| error.to_string())).to_string()
}

pub fn decode_answer<T: DeserializeOwned>(printed: &[u8]) -> Result<T> {
    serde_json::from_slice::<Result<T, String>>(printed)
        .map_err(|_| Error::Crashed)?
        .map_err(Error::InWorkload)
}

/// Runs a workload without recording it.
pub fn answer_of<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    decode_answer(&command.output()?.stdout)
}
