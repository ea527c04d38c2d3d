//! `vramtrace doctor --self-test`, and the hidden command that runs its workloads.

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use vramtrace_render::json;
use vramtrace_self_test::{ROOM, SelfTest, Status, WORKLOAD_TIME, Workload};
use vramtrace_text::words::bytes;
use vramtrace_watch::Machine;

pub use vramtrace_self_test::WORKLOAD_COMMAND;

use crate::{EXIT_CHECK_FAILED, EXIT_NOT_ENOUGH_EVIDENCE, attach, record, terminal};

#[derive(clap::Args)]
pub struct WorkloadArguments {
    workload: Workload,
    uuid: String,
    handle: Vec<u64>,
}

pub fn run(machine: &mut Machine, as_json: bool) -> Result<ExitCode> {
    let look = machine.look_with_processes();
    let Some(test) = SelfTest::on_freest_gpu(&look) else {
        terminal::say(format_args!("the self-test needs a GPU with {} free, and there is none", bytes(ROOM)));
        return Ok(EXIT_NOT_ENOUGH_EVIDENCE.into());
    };
    terminal::say(format_args!("testing on GPU {}", test.gpu_index()));
    let folder = tempfile::TempDir::with_prefix_in("self-test-", record::private_dir()?)?;
    let verdict = test.run(
        folder.path(),
        &|command, file| record_workload(command, file, folder.path()),
        &attach_to_workload,
    )?;
    let output = if as_json { json::pretty(&verdict)? } else { vramtrace_self_test::text(&verdict) };
    terminal::print(&output).context("cannot write the result")?;
    Ok(match verdict.status {
        Status::Passed => ExitCode::SUCCESS,
        Status::Unknown => EXIT_NOT_ENOUGH_EVIDENCE.into(),
        Status::Failed => EXIT_CHECK_FAILED.into(),
    })
}

fn record_workload(command: Command, file: &Path, folder: &Path) -> Result<bool, String> {
    let (ending, _) =
        record::record(command, file, None, Vec::new()).map_err(|error| format!("{error:#}"))?;
    // Ctrl-C went to the workload, and was meant for the whole test.
    if ending.was_interrupted() {
        let _ = std::fs::remove_dir_all(folder);
        ending.pass_on();
        std::process::exit(EXIT_NOT_ENOUGH_EVIDENCE.into());
    }
    Ok(ending.succeeded())
}

fn attach_to_workload(pid: u32, output: &Path, on_start: &mut dyn FnMut()) -> Result<(), String> {
    let request = attach::Request { pid, output, variables: Vec::new(), symbols: Vec::new() };
    attach::record(request, on_start, &|| false).map(drop).map_err(|error| format!("{error:#}"))
}

pub fn run_workload(arguments: &WorkloadArguments) -> Result<ExitCode> {
    // The parent takes a missing answer for a crash.
    let print = |answer: &str| _ = terminal::print(answer);
    std::thread::spawn(move || {
        std::thread::sleep(WORKLOAD_TIME);
        print(&vramtrace_self_test::timed_out());
        // Exit handlers would wait for the driver too.
        signal_hook::low_level::exit(1);
    });
    vramtrace_self_test::run_workload(arguments.workload, &arguments.uuid, &arguments.handle, print);
    Ok(ExitCode::SUCCESS)
}
