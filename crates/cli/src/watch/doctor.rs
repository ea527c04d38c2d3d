//! `vramtrace doctor`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use vramtrace_render::json;
use vramtrace_text::words::seconds;
use vramtrace_watch::doctor::Examination;

use super::GpuOptions;
use crate::{EXIT_CHECK_FAILED, EXIT_NOT_ENOUGH_EVIDENCE, parse, self_test, terminal};

#[derive(clap::Args)]
#[command(
    after_help = "doctor only reads: it ends no process and changes no setting. It exits with 1 if it finds a problem.

Examples:
  sudo vramtrace doctor          # as root, it sees every user's processes
  vramtrace doctor --self-test   # checks vramtrace's figures on a GPU with 2 GiB free, in under a minute"
)]
pub struct Arguments {
    /// Record known workloads, and compare the figures with the driver's and NVML's
    #[arg(long)]
    self_test: bool,
    /// How long to keep watching, to see whether a problem passes by itself and whether a process grows
    #[arg(long, value_name = "TIME", value_parser = parse::duration, default_value = "3s", conflicts_with = "self_test")]
    wait: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pub gpus: GpuOptions,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    if arguments.self_test {
        return self_test::run(&mut arguments.gpus.open()?, arguments.json);
    }
    let before_waiting = |looks_wrong| {
        let wait = seconds(arguments.wait.as_secs_f64());
        terminal::say(match looks_wrong {
            true => format!(
                "something looks wrong: looking again for {wait}, in case a process is just starting or ending"
            ),
            false => format!("watching for {wait}, to see whether a process grows"),
        });
    };
    let examination = Examination::of(
        &arguments.gpus.devices,
        arguments.wait,
        before_waiting,
        vramtrace_self_test::cuda_library,
    )?;
    let output = if arguments.json { json::pretty(&examination.json())? } else { examination.text() };
    terminal::print(&output).context("cannot write the diagnosis")?;
    Ok(match examination.is_healthy() {
        Some(true) => ExitCode::SUCCESS,
        Some(false) => EXIT_CHECK_FAILED.into(),
        None => EXIT_NOT_ENOUGH_EVIDENCE.into(),
    })
}
