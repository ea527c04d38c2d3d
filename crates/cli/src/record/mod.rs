//! `vramtrace record` and `vramtrace simulate`.

mod child;
mod dry_run;
mod environment;
mod libraries;
mod options;
mod outputs;
mod simulation;
mod unix;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use vramtrace_format::{Definitions, Source};
use vramtrace_recorder::launch;
use vramtrace_store::write::append_definitions;

pub use child::Ending;
#[cfg(target_arch = "x86_64")]
pub use libraries::PRELOAD;
pub use libraries::private_dir;
pub use options::Options;
pub use outputs::{Outputs, Written};
pub use simulation::Gpus;
pub use unix::signal_own_group;

use crate::load;
use crate::terminal::{say, shell_word};
use libraries::Libraries;
use simulation::Simulation;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace record -o run.vram -- ./server --port 8080
  vramtrace record --max-size 256MiB -- ./server   # to leave on for weeks
  vramtrace record --uses -- ./server             # to lower the peak
  vramtrace record -- cargo run --release
  vramtrace record --simulate --card rtx4090 -- ./server   # a dry run: would it fit?")]
#[command(mut_group("simulated_gpus", |group| group.requires("simulate")))]
pub struct Arguments {
    /// The recording to write. Further processes that use CUDA add their process ID to the name
    #[arg(short, long, value_name = "FILE", default_value = "run.vram")]
    output: PathBuf,
    #[command(flatten)]
    options: Options,
    /// Run on simulated GPUs. Kernels do not run
    #[arg(long)]
    simulate: bool,
    #[command(flatten)]
    gpus: Gpus,
    #[command(flatten)]
    program: Program,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace simulate -- ./server
  vramtrace simulate --card l4 -- cargo test")]
pub struct SimulateArguments {
    #[command(flatten)]
    gpus: Gpus,
    #[command(flatten)]
    program: Program,
}

#[derive(clap::Args)]
struct Program {
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    words: Vec<OsString>,
}

impl Program {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let mut command = arguments.program.command();
    command.envs(arguments.options.variables());
    load::check_symbol_paths(&arguments.options.symbols)?;
    let gpus = arguments.simulate.then_some(&arguments.gpus);
    let (ending, written) = record(command, &arguments.output, gpus, arguments.options.symbols)?;
    if written.is_empty() && ending.has_survivors() {
        say(format_args!(
            "nothing is recorded yet, but the program left processes running: they will record to {}",
            arguments.output.display()
        ));
    } else if !matches!(ending, Ending::NotStarted(_)) {
        summarise(&written, arguments.simulate);
        arguments.gpus.card.inspect(|card| dry_run::tell(*card, &written, &ending));
    }
    Ok(ending.pass_on())
}

pub fn simulate(arguments: &SimulateArguments) -> Result<ExitCode> {
    run_simulated(arguments.program.command(), &arguments.gpus)
}

pub fn run_simulated(mut command: Command, gpus: &Gpus) -> Result<ExitCode> {
    let simulation = Simulation::prepare(gpus, &Libraries::unpack()?, &mut command)?;
    let ending = child::run(command, || {})?;
    drop(simulation);
    Ok(ending.pass_on())
}

/// Runs `command` to its end, on simulated `gpus` if there are any.
pub fn record(
    mut command: Command,
    output: &Path,
    gpus: Option<&Gpus>,
    symbol_paths: Vec<PathBuf>,
) -> Result<(Ending, Vec<Written>)> {
    launch::check_variables()?;
    let libraries = Libraries::unpack()?;
    let simulation = gpus.map(|gpus| Simulation::prepare(gpus, &libraries, &mut command)).transpose()?;
    let outputs = Outputs::prepare(output, symbol_paths, None)?;
    environment::add_recorder(&mut command, &libraries.preload(), outputs.absolute_path());
    let mut outputs = Some(outputs);
    let mut following = None;
    // Only now is the thread started, so that it inherits the blocked signals.
    let ending = child::run(command, || following = outputs.take().map(Outputs::follow))?;
    let outputs = following.and_then(outputs::Following::stop).or(outputs);
    let written = outputs.map(|outputs| outputs.finish(ending.has_survivors())).unwrap_or_default();
    for Written { path, recording } in &written {
        let Some((source, process)) = recording else { continue };
        let unserved = simulation.as_ref().map(|simulation| simulation.unserved_functions(process.pid));
        let failures = Definitions {
            unserved_functions: unserved.unwrap_or_default(),
            exit_code: ending.failure_code(),
            fatal_signal: ending.fatal_signal(),
            ..Definitions::default()
        };
        if !failures.is_empty()
            && let Err(error) = append_definitions(path, *source, failures)
        {
            say(format_args!("cannot store in {} that the program failed: {error}", path.display()));
        }
    }
    Ok((ending, written))
}

pub fn summarise(written: &[Written], wanted_simulator: bool) {
    if written.is_empty() {
        say(
            "nothing was recorded. Unless a line above gives another cause, no process created a CUDA context \
             or allocated through the driver",
        );
        return say(
            "(vramtrace cannot record a setuid program, or one whose environment is cleared, as sudo does)",
        );
    }
    for Written { path, recording } in written {
        match recording {
            Some((source, process)) => {
                let label =
                    if *source == Source::Simulator { "on the simulator" } else { "on the CUDA driver" };
                say(format_args!(
                    "recorded process {} {label}: vramtrace report {}",
                    process.pid,
                    shell_word(path)
                ));
                if wanted_simulator && *source != Source::Simulator {
                    say(
                        "that process loaded a CUDA driver under another file name, so it did not use the simulator",
                    );
                }
            }
            None if !path.exists() => {
                say(format_args!("{} was deleted, so the recording is lost", path.display()))
            }
            None if path.is_file() => say(format_args!("{} holds no recording", path.display())),
            None => {
                say(format_args!("{} is not a regular file, so names were not added to it", path.display()))
            }
        }
    }
}
