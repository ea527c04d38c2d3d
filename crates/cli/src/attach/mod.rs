//! `vramtrace attach`.

mod request;
#[cfg_attr(not(target_arch = "x86_64"), path = "unsupported.rs")]
mod session;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use vramtrace_recorder::settings;
use vramtrace_text::words::seconds;

pub use request::Request;
pub use session::record;

use crate::terminal::say;
use crate::{EXIT_NOT_ENOUGH_EVIDENCE, load, parse};

#[derive(clap::Args)]
#[command(
    after_help = "The process must use the CUDA driver already, and you must be allowed to trace it. It runs on if attach is killed.

Examples:
  sudo vramtrace attach 4242                              # until Ctrl-C; writes run.vram
  sudo vramtrace attach 4242 --duration 10min -o leak.vram"
)]
pub struct Arguments {
    /// The process's ID, as ps shows it here
    pid: u32,
    /// The recording to write
    #[arg(short, long, value_name = "FILE", default_value = "run.vram")]
    output: PathBuf,
    /// How long to record, as in 30s or 10min [default: until Ctrl-C, or until the process ends]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    duration: Option<Duration>,
    #[command(flatten)]
    options: crate::record::Options,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { pid, output, duration, options } = arguments;
    load::check_symbol_paths(&options.symbols)?;
    let is_signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, is_signalled.clone())?;
    }
    let inherited = [settings::MAX_SIZE_VARIABLE, settings::MAX_MEMORY_VARIABLE, settings::USES_VARIABLE];
    let inherited =
        inherited.into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?.trim().to_owned())));
    // The first of a name counts.
    let request = Request {
        pid: *pid,
        output,
        variables: options.variables().chain(inherited).collect(),
        symbols: options.symbols.clone(),
    };
    let began = std::cell::OnceCell::new();
    let on_start = || {
        began.get_or_init(Instant::now);
        let until =
            duration.map_or("until Ctrl-C".to_owned(), |time| format!("for {}", seconds(time.as_secs_f64())));
        say(format_args!("attached to process {pid}: recording {until}"));
    };
    let is_over = || {
        is_signalled.load(Ordering::Relaxed)
            || began.get().zip(*duration).is_some_and(|(began, time)| began.elapsed() >= time)
    };
    let (written, is_whole) = record(request, on_start, &is_over)?;
    if !is_whole {
        say(
            "the recording has no end, so its figures stop early. Unless a line above gives another cause, the process was killed, executed another program, closed the recorder's file, or has a limit on file sizes",
        );
    } else if !is_over() {
        say(format_args!("process {pid} has ended"));
    }
    crate::record::summarise(&written, false);
    Ok(if is_whole { ExitCode::SUCCESS } else { EXIT_NOT_ENOUGH_EVIDENCE.into() })
}
