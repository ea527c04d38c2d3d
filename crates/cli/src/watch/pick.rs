//! `vramtrace pick`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vramtrace_format::{Bytes, Source};
use vramtrace_render::sentences::caveats;
use vramtrace_watch::pick::Request;

use super::GpuOptions;
use crate::terminal::{self, say};
use crate::{EXIT_CHECK_FAILED, parse};

const INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(
    after_help = "If too few GPUs are free, pick prints nothing and exits with 1. It does not reserve the GPUs that it prints.

Examples:
  CUDA_VISIBLE_DEVICES=$(vramtrace pick) ./server
  gpus=$(vramtrace pick --count 2 --free 40GiB --wait 2h) && CUDA_VISIBLE_DEVICES=$gpus ./train"
)]
pub struct Arguments {
    /// How many GPUs to pick
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// The memory that each GPU must have free
    #[arg(long, visible_alias = "min-free", value_name = "SIZE", value_parser = parse::size)]
    free: Option<Bytes>,
    /// Wait until enough GPUs are free: for at most TIME, or else for ever
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    wait: Option<Option<Duration>>,
    #[command(flatten)]
    pub gpus: GpuOptions,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let request = Request { count: arguments.count.into(), free: arguments.free };
    let (mut machine, began, mut has_waited) = (arguments.gpus.open()?, Instant::now(), false);
    loop {
        let look = machine.look_with_processes();
        if look.source == Source::Simulator && !has_waited {
            say(caveats::SIMULATED_GPUS);
        }
        let shortfall = match request.choose(&look) {
            Ok(uuids) => {
                terminal::print(&format!("{}\n", uuids.join(","))).context("cannot write the choice")?;
                return Ok(ExitCode::SUCCESS);
            }
            Err(shortfall) => shortfall,
        };
        let has_time = arguments.wait.is_some_and(|limit| limit.is_none_or(|limit| began.elapsed() < limit));
        if shortfall.is_permanent || !has_time {
            say(format_args!("cannot find {request}. {shortfall}"));
            return Ok(EXIT_CHECK_FAILED.into());
        }
        if !std::mem::replace(&mut has_waited, true) {
            say(format_args!("waiting for {request}. {shortfall}"));
        }
        std::thread::sleep(INTERVAL);
    }
}
