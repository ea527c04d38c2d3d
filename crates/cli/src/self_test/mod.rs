//! `vramtrace doctor --self-test`. Each workload is a process of its own, so that a driver that
//! crashes or hangs costs one check.

mod checks;
mod driver;
mod facts;
mod text;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use serde::Serialize;
use serde::de::DeserializeOwned;
use vramtrace_device::{Nvml, Wanted};
use vramtrace_format::{Bytes, Source};
use vramtrace_text::words::bytes;
use vramtrace_watch::{Machine, pick};

pub use driver::cuda_library;

use crate::load::{self, ReadOptions};
use crate::{EXIT_CHECK_FAILED, EXIT_NOT_ENOUGH_EVIDENCE, record, terminal};
use checks::{Check, Status};
use facts::Fact;
use workloads::Bench;

pub const WORKLOAD_COMMAND: &str = "self-test-workload";

const SCHEMA: u32 = 1;
/// Two of the largest contexts, and the blocks beside them.
const ROOM: Bytes = Bytes(2 << 30);
/// Five of these are under a minute.
const WORKLOAD_TIME: Duration = Duration::from_secs(11);

#[derive(clap::Args)]
pub struct WorkloadArguments {
    workload: Workload,
    uuid: String,
    handle: Vec<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Workload {
    Known,
    Capture,
    PairTime,
    Facts,
    Import,
    CountGpus,
}

#[derive(Serialize)]
struct Document {
    schema: u32,
    source: Source,
    status: Status,
    uuid: String,
    name: Option<String>,
    driver_version: Option<String>,
    has_neighbours: bool,
    seconds: f64,
    checks: Vec<Check>,
    overhead: Option<Overhead>,
    facts: Vec<Fact>,
}

/// The nanoseconds of an allocation and its free.
#[derive(Serialize)]
struct Overhead {
    unrecorded_ns: f64,
    recorded_ns: f64,
}

pub fn run(machine: &mut Machine, as_json: bool) -> Result<ExitCode> {
    let (began, look) = (Instant::now(), machine.look(Wanted { processes: true, ..Wanted::default() }));
    let Some(chosen) =
        pick::candidates(&look).into_iter().find(|gpu| gpu.free.is_none_or(|free| free >= ROOM))
    else {
        terminal::say(format_args!("the self-test needs a GPU with {} free, and there is none", bytes(ROOM)));
        return Ok(EXIT_NOT_ENOUGH_EVIDENCE.into());
    };
    let (uuid, gpu) = (
        &chosen.uuid,
        look.gpus.iter().find(|gpu| gpu.status.index == chosen.index).context("the GPU is gone")?,
    );
    let has_neighbours = gpu.processes.as_ref().is_none_or(|all| !all.is_empty());
    terminal::say(format_args!("testing on GPU {}", chosen.index));
    let folder = tempfile::TempDir::with_prefix_in("self-test-", record::private_dir()?)?;

    let known = recorded(Workload::Known, uuid, folder.path()).and_then(|(file, account)| {
        checks::of_known(&load::load(&file, &ReadOptions::default(), &[])?.report, &account, has_neighbours)
    });
    let capture = recorded(Workload::Capture, uuid, folder.path())
        .and_then(|(file, failure)| checks::of_capture(&file, failure));
    let overhead = answer(&mut workload(Workload::PairTime, uuid)?).and_then(|unrecorded_ns| {
        Ok(Overhead { unrecorded_ns, recorded_ns: recorded(Workload::PairTime, uuid, folder.path())?.1 })
    });
    let told = workload(Workload::Facts, uuid)?.stderr(Stdio::inherit()).output()?.stdout;
    let facts = facts::completed(
        serde_json::Deserializer::from_slice(&told).into_iter().map_while(Result::ok).collect(),
    );

    let mut checks = known.unwrap_or_else(|error| vec![Check::could_not_run("known_workload", &error)]);
    checks.push(capture.unwrap_or_else(|error| Check::could_not_run("graph_capture", &error)));
    checks.extend(overhead.as_ref().err().map(|error| Check::could_not_run("overhead", error)));

    let document = Document {
        schema: SCHEMA,
        source: look.source,
        status: checks.iter().map(|check| check.status).max().unwrap_or(Status::Unknown),
        uuid: uuid.clone(),
        name: gpu.status.name.clone(),
        driver_version: look.driver_version.clone(),
        has_neighbours,
        seconds: began.elapsed().as_secs_f64(),
        checks,
        overhead: overhead.ok(),
        facts,
    };
    let output = if as_json { terminal::inert_json(&document)? } else { text::render(&document, &look) };
    terminal::print(&output).context("cannot write the result")?;
    Ok(match document.status {
        Status::Passed => ExitCode::SUCCESS,
        Status::Unknown => EXIT_NOT_ENOUGH_EVIDENCE.into(),
        Status::Failed => EXIT_CHECK_FAILED.into(),
    })
}

/// It prints its answer as JSON, or why there is none.
pub fn run_workload(arguments: &WorkloadArguments) -> Result<ExitCode> {
    fn json<T: Serialize>(outcome: Result<T>) -> serde_json::Result<String> {
        serde_json::to_string(&outcome.map_err(|error| format!("{error:#}")))
    }
    std::thread::spawn(|| {
        std::thread::sleep(WORKLOAD_TIME);
        let _ = json::<()>(Err(anyhow!("it was still running after {WORKLOAD_TIME:?}")))
            .map(|text| terminal::print(&text));
        // Exit handlers would wait for the driver too.
        signal_hook::low_level::exit(1);
    });
    let bench = || Bench::new(&arguments.uuid);
    let text = match arguments.workload {
        Workload::Known => json(bench().and_then(|bench| workloads::known(&bench))),
        Workload::Capture => json(bench().and_then(|bench| workloads::capture(&bench))),
        Workload::PairTime => json(bench().and_then(|bench| workloads::pair_time(&bench))),
        Workload::Facts => json(facts::read_off(&arguments.uuid, |fact| {
            _ = serde_json::to_string(&fact).map(|text| terminal::print(&text))
        })),
        Workload::Import => json(bench().and_then(|bench| facts::import(&bench, &arguments.handle))),
        Workload::CountGpus => json(Nvml::load().and_then(|nvml| nvml.gpu_count()).map_err(Into::into)),
    };
    terminal::print(&text?)?;
    Ok(ExitCode::SUCCESS)
}

fn workload(workload: Workload, uuid: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this program")?);
    let name = workload.to_possible_value().context("a workload has a name")?;
    command
        .args([WORKLOAD_COMMAND, name.get_name(), uuid])
        .env("CUDA_VISIBLE_DEVICES", uuid)
        .stdin(Stdio::null());
    Ok(command)
}

fn answer<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    parsed(&command.stderr(Stdio::inherit()).output()?.stdout)
}

fn recorded<T: DeserializeOwned>(which: Workload, uuid: &str, folder: &Path) -> Result<(PathBuf, T)> {
    let [file, printed] =
        ["vram", "json"].map(|extension| folder.join(format!("{}.{extension}", which as u8)));
    let mut command = workload(which, uuid)?;
    command.stdout(std::fs::File::create(&printed)?);
    let (ending, _) = record::record(command, &file, None, Vec::new())?;
    // Ctrl-C went to the workload, and was meant for the whole test.
    if ending.was_interrupted() {
        let _ = std::fs::remove_dir_all(folder);
        ending.pass_on();
        std::process::exit(EXIT_NOT_ENOUGH_EVIDENCE.into());
    }
    let answer = parsed(&std::fs::read(printed)?)?;
    ensure!(ending.succeeded(), "the workload failed as it exited");
    Ok((file, answer))
}

fn parsed<T: DeserializeOwned>(printed: &[u8]) -> Result<T> {
    serde_json::from_slice::<Result<T, String>>(printed)
        .context("the workload crashed")?
        .map_err(|error| anyhow!(error))
}
