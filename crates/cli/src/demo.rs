//! `vramtrace demo`: records this same binary running a small server, then reports on it.

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use vramtrace_demo::has_gpu;

use crate::record::{self, Gpus};
use crate::report;
use crate::terminal::{say, shell_word};

pub const WORKLOAD_COMMAND: &str = "demo-workload";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace demo
  vramtrace demo --no-viewer -o demo.vram   # keeps a recording to try other commands on")]
pub struct Arguments {
    /// The recording to write [default: demo.vram in vramtrace's cache folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Use the simulator even if there is a GPU
    #[arg(long)]
    simulate: bool,
    /// Only print the report, even if there is a display
    #[arg(long)]
    no_viewer: bool,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let output = match arguments.output {
        Some(output) => output,
        None => {
            let output = record::private_dir()?.join("demo.vram");
            // An earlier demo is not worth setting aside.
            let _ = std::fs::remove_file(&output);
            output
        }
    };
    let simulated = (arguments.simulate || !has_gpu()).then(Gpus::default);
    let place = match (&simulated, arguments.simulate) {
        (None, _) => "on GPU 0",
        (Some(_), true) => "on the simulator",
        (Some(_), false) => "on the simulator, as there is no GPU here",
    };
    say(format_args!("recording a small inference server with a leak, {place}"));

    let mut workload = Command::new(std::env::current_exe().context("cannot find this program")?);
    workload.arg(WORKLOAD_COMMAND);
    if simulated.is_some() {
        // Hiding the real GPUs is one way to ask for the simulator.
        workload.env_remove("CUDA_VISIBLE_DEVICES");
    }
    let (ending, written) = record::record(workload, &output, simulated.as_ref(), Vec::new())?;
    ensure!(ending.succeeded(), "the demo's server did not finish");
    let snapshot = &written.first().context("the demo was not recorded")?.path;
    let code = report::run(&report::Arguments::of(snapshot.clone()))?;
    say(format_args!("to see more: vramtrace report {} --stacks", shell_word(snapshot)));
    #[cfg(feature = "viewer")]
    if !arguments.no_viewer {
        show(snapshot);
    }
    Ok(code)
}

/// The report has been printed, so a window that cannot open is no failure.
#[cfg(feature = "viewer")]
fn show(snapshot: &std::path::Path) {
    if !vramtrace_viewer::has_display() {
        return say(format_args!("where there is a display: vramtrace view {}", shell_word(snapshot)));
    }
    say("opening the viewer: close its window to exit");
    let options = vramtrace_viewer::Options { files: vec![snapshot.to_owned()], ..Default::default() };
    vramtrace_viewer::open_window(options).unwrap_or_else(say);
}

pub fn run_workload() -> Result<ExitCode> {
    ensure!(has_gpu(), "no GPU: run `vramtrace demo`");
    vramtrace_demo::serve().context("the demo's server failed; `vramtrace demo --simulate` needs no GPU")?;
    Ok(ExitCode::SUCCESS)
}
