//! Runs the workloads on one GPU, and gathers their checks.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde::de::DeserializeOwned;
use vramtrace_format::Bytes;
use vramtrace_watch::{Gpu, Look, pick};

use crate::checks::{self, Check, Status};
use crate::error::{Error, Result};
use crate::facts::{self, Fact};
use crate::process::{READY, Workload, answer_of, decode_answer};
use crate::verdict::{Overhead, SCHEMA, Verdict};

/// The free memory that the test needs: two of the largest contexts, and the blocks beside them.
pub const ROOM: Bytes = Bytes(2 << 30);

/// Runs a command under the recorder, into a file. Says whether the command succeeded, or else why
/// it could not be recorded.
pub type Record<'a> = &'a dyn Fn(Command, &Path) -> Result<bool, String>;

/// Records a process into a file until it ends, and calls the function once that has begun. Or says why not.
pub type Attach<'a> = &'a dyn Fn(u32, &Path, &mut dyn FnMut()) -> Result<(), String>;

pub struct SelfTest<'a> {
    look: &'a Look,
    gpu: &'a Gpu,
    /// A MIG instance's, on a GPU that has them.
    uuid: String,
}

impl<'a> SelfTest<'a> {
    /// `None` if no GPU has `ROOM`.
    pub fn on_freest_gpu(look: &'a Look) -> Option<Self> {
        let chosen =
            pick::candidates(look).into_iter().find(|gpu| gpu.free.is_none_or(|free| free >= ROOM))?;
        let gpu = look.gpus.iter().find(|gpu| gpu.status.index == chosen.index)?;
        Some(Self { look, gpu, uuid: chosen.uuid })
    }

    pub fn gpu_index(&self) -> u32 {
        self.gpu.status.index
    }

    /// The recordings go into `folder`.
    pub fn run(self, folder: &Path, record: Record<'_>, attach: Attach<'_>) -> Result<Verdict> {
        let began = Instant::now();
        let has_neighbours = self.gpu.processes.as_ref().is_none_or(|all| !all.is_empty());
        let known = self
            .recorded(Workload::Known, folder, record)
            .and_then(|(file, account)| checks::of_known(&file, &account, has_neighbours));
        let capture = self
            .recorded(Workload::Capture, folder, record)
            .and_then(|(file, failure)| checks::of_capture(&file, failure));
        let overhead = answer_of(&mut Workload::PairTime.command(&self.uuid)?).and_then(|unrecorded_ns| {
            Ok(Overhead { unrecorded_ns, recorded_ns: self.recorded(Workload::PairTime, folder, record)?.1 })
        });
        let facts = self.facts()?;

        let mut checks =
            known.unwrap_or_else(|error| vec![Check::could_not_run(checks::KNOWN_WORKLOAD, &error)]);
        checks.push(capture.unwrap_or_else(|error| Check::could_not_run(checks::GRAPH_CAPTURE, &error)));
        checks.extend(overhead.as_ref().err().map(|error| Check::could_not_run(checks::OVERHEAD, error)));
        let status = checks.iter().map(|check| check.status).max().unwrap_or(Status::Unknown);
        checks.push(self.attached(folder, attach).unwrap_or_else(|error| Check {
            status: if matches!(error, Error::CannotAttach(_)) { Status::Unknown } else { Status::Failed },
            ..Check::could_not_run(checks::ATTACH, &error)
        }));
        // Where `attach` refuses, as a sandbox may make it, every figure is still right.
        let has_failed = checks.iter().any(|check| check.status == Status::Failed);
        Ok(Verdict {
            schema: SCHEMA,
            source: self.look.source,
            status: if has_failed { Status::Failed } else { status },
            heading: self.look.heading(),
            uuid: self.uuid,
            name: self.gpu.status.name.clone(),
            driver_version: self.look.driver_version.clone(),
            has_neighbours,
            seconds: began.elapsed().as_secs_f64(),
            checks,
            overhead: overhead.ok(),
            facts,
        })
    }

    /// The workload's recording, and its own answer.
    fn recorded<T: DeserializeOwned>(
        &self,
        workload: Workload,
        folder: &Path,
        record: Record<'_>,
    ) -> Result<(PathBuf, T)> {
        let [file, printed] =
            ["vram", "json"].map(|extension| folder.join(workload.name()).with_extension(extension));
        let mut command = workload.command(&self.uuid)?;
        command.stdout(fs::File::create(&printed)?);
        let succeeded = record(command, &file).map_err(Error::CannotRecord)?;
        let answer = decode_answer(&fs::read(printed)?)?;
        if succeeded { Ok((file, answer)) } else { Err(Error::FailedAtExit) }
    }

    fn attached(&self, folder: &Path, attach: Attach<'_>) -> Result<Check> {
        let mut workload =
            Workload::Attached.command(&self.uuid)?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut input, output) = (workload.stdin.take(), workload.stdout.take().ok_or(Error::Crashed)?);
        let (file, mut lines) =
            (folder.join("attached.vram"), BufReader::new(output).lines().map_while(Result::ok));
        let first = lines.next().unwrap_or_default();
        let attached = (first == READY).then(|| attach(workload.id(), &file, &mut || drop(input.take())));
        drop(input);
        let answer = lines.last().unwrap_or(first);
        workload.wait()?;
        let account = decode_answer(answer.as_bytes())?;
        attached.transpose().map_err(Error::CannotAttach)?;
        checks::of_attached(&file, &account)
    }

    fn facts(&self) -> Result<Vec<Fact>> {
        let printed = Workload::Facts.command(&self.uuid)?.output()?.stdout;
        let observed = serde_json::Deserializer::from_slice(&printed).into_iter().map_while(Result::ok);
        Ok(facts::completed(observed.collect()))
    }
}
