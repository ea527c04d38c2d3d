//! The `vramtrace` command: arguments and printing.

#[cfg(target_os = "linux")]
mod attach;
mod check;
#[cfg(target_os = "linux")]
mod demo;
mod diff;
mod estimate;
mod export;
mod load;
mod manual;
mod parse;
mod plan;
mod progress;
#[cfg(target_os = "linux")]
mod record;
mod report;
#[cfg(target_os = "linux")]
mod self_test;
mod share;
mod terminal;
#[cfg(feature = "viewer")]
mod view;
#[cfg(target_os = "linux")]
mod watch;
mod workload;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXIT_CHECK_FAILED: u8 = 1;
/// Bad usage or unreadable input.
const EXIT_BAD_INPUT: u8 = 2;
const EXIT_NOT_ENOUGH_EVIDENCE: u8 = 3;

/// Finds the lines of a CUDA program that hold its GPU memory.
#[derive(Parser)]
#[command(
    name = "vramtrace",
    version,
    after_help = "Examples:
  vramtrace demo                 # needs no GPU
  vramtrace record -- ./server   # writes run.vram
  vramtrace report run.vram"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Record a small inference loop with a leak, print its report, and open it if there is a display
    #[cfg(target_os = "linux")]
    Demo(demo::Arguments),
    /// Run a program and record its CUDA allocations
    #[cfg(target_os = "linux")]
    Record(record::Arguments),
    /// Record a process that is already running, and leave it as it was
    #[cfg(target_os = "linux")]
    Attach(attach::Arguments),
    /// Show what leaks, who held the peak, and where the rest of the card went
    Report(report::Arguments),
    /// Open a recording in a window: timeline, flame graph, leaks and allocations
    #[cfg(feature = "viewer")]
    View(view::Arguments),
    #[cfg(not(feature = "viewer"))]
    #[command(hide = true)]
    View {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        _ignored: Vec<std::ffi::OsString>,
    },
    /// Compare two recordings, or two moments of one, by site
    Diff(diff::Arguments),
    /// Work out what a model needs, whether it fits a card, and why a run took more
    Estimate(estimate::Arguments),
    /// Predict the peak of a large request from a recording of small ones, and say what fits a card
    Plan(plan::Arguments),
    /// Hold a recording to limits on its peak, its leaks and its growth, for CI
    Check(check::Arguments),
    /// Write a recording as HTML, Markdown, CSV or JSON, or for PyTorch's viewer, pprof or Perfetto
    Export(export::Arguments),
    /// List the GPUs and their processes
    #[cfg(target_os = "linux")]
    Gpus(watch::gpus::Arguments),
    /// Watch the GPUs live, down to a recorded process's lines
    #[cfg(target_os = "linux")]
    Top(watch::top::Arguments),
    /// Log the GPUs, serve Prometheus metrics, and raise alerts
    #[cfg(target_os = "linux")]
    Monitor(watch::monitor::Arguments),
    /// Print the freest GPU, for CUDA_VISIBLE_DEVICES
    #[cfg(target_os = "linux")]
    Pick(watch::pick::Arguments),
    /// Say what is wrong with the GPUs, or prove vramtrace on one
    #[cfg(target_os = "linux")]
    Doctor(watch::doctor::Arguments),
    /// Run a program on simulated GPUs without recording it, as for one that records itself
    #[cfg(target_os = "linux")]
    Simulate(record::SimulateArguments),
    /// Print a shell's completions
    Completions(manual::Completions),
    /// Print the manual page
    #[command(after_help = "Examples:\n  vramtrace man | man -l -")]
    Man,
    /// The program that `demo` records
    #[cfg(target_os = "linux")]
    #[command(hide = true, name = demo::WORKLOAD_COMMAND)]
    DemoWorkload,
    /// The programs that `doctor --self-test` runs
    #[cfg(target_os = "linux")]
    #[command(hide = true, name = self_test::WORKLOAD_COMMAND)]
    SelfTestWorkload(self_test::WorkloadArguments),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        #[cfg(target_os = "linux")]
        Command::Demo(arguments) => demo::run(arguments),
        #[cfg(target_os = "linux")]
        Command::Record(arguments) => record::run(arguments),
        #[cfg(target_os = "linux")]
        Command::Attach(arguments) => attach::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        #[cfg(feature = "viewer")]
        Command::View(arguments) => view::run(arguments),
        #[cfg(not(feature = "viewer"))]
        Command::View { .. } => {
            Err(anyhow::anyhow!("this vramtrace was built without the viewer: use `vramtrace report`"))
        }
        Command::Diff(arguments) => diff::run(&arguments),
        Command::Estimate(arguments) => estimate::run(&arguments),
        Command::Plan(arguments) => plan::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Completions(arguments) => manual::completions(&arguments, &Arguments::command()),
        Command::Man => manual::man(&Arguments::command()),
        Command::Export(arguments) => export::run(&arguments),
        #[cfg(target_os = "linux")]
        Command::Simulate(arguments) => record::simulate(&arguments),
        #[cfg(target_os = "linux")]
        Command::DemoWorkload => demo::run_workload(),
        #[cfg(target_os = "linux")]
        Command::SelfTestWorkload(arguments) => self_test::run_workload(&arguments),
        #[cfg(target_os = "linux")]
        Command::Gpus(arguments) => arguments.gpus.run(|| watch::gpus::run(&arguments)),
        #[cfg(target_os = "linux")]
        Command::Top(arguments) => arguments.gpus.run(|| watch::top::run(&arguments)),
        #[cfg(target_os = "linux")]
        Command::Monitor(arguments) => arguments.gpus.run(|| watch::monitor::run(&arguments)),
        #[cfg(target_os = "linux")]
        Command::Pick(arguments) => arguments.gpus.run(|| watch::pick::run(&arguments)),
        #[cfg(target_os = "linux")]
        Command::Doctor(arguments) => arguments.gpus.run(|| watch::doctor::run(&arguments)),
    };
    outcome.unwrap_or_else(|error| {
        terminal::say(format_args!("{error:#}"));
        ExitCode::from(EXIT_BAD_INPUT)
    })
}
