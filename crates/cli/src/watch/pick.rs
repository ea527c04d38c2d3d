//! `vramtrace pick`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vramtrace_analysis::caveats;
use vramtrace_device::Wanted;
use vramtrace_format::{Bytes, Source};
use vramtrace_text::words::{bytes, counted};
use vramtrace_watch::pick::{self, Candidate};

use super::GpuOptions;
use crate::terminal::{self, say};
use crate::{EXIT_CHECK_FAILED, parse};

const INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "It prints nothing, and exits with 1, if there are not enough. It reserves nothing.

Examples:
  CUDA_VISIBLE_DEVICES=$(vramtrace pick) ./server
  gpus=$(vramtrace pick --count 2 --free 40GiB --wait 2h) && CUDA_VISIBLE_DEVICES=$gpus ./train")]
pub struct Arguments {
    /// How many GPUs
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// The memory that each must have free
    #[arg(long, visible_alias = "min-free", value_name = "SIZE", value_parser = parse::size)]
    free: Option<Bytes>,
    /// Wait for them: for that long, or for ever
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    wait: Option<Option<Duration>>,
    #[command(flatten)]
    pub gpus: GpuOptions,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (mut machine, count, began) = (arguments.gpus.open()?, usize::from(arguments.count), Instant::now());
    let room = arguments.free.map_or(String::new(), |free| format!(" with {} free", bytes(free)));
    let (wanted, mut has_waited) = (format!("{}{room}", counted(count as u64, "GPU")), false);
    loop {
        let look = machine.look(Wanted { processes: true, ..Wanted::default() });
        if look.source == Source::Simulator && !has_waited {
            say(caveats::SIMULATED_GPUS);
        }
        let all = pick::candidates(&look);
        let enough: Vec<_> =
            all.iter().filter(|gpu| gpu.free >= arguments.free).take(count).map(|gpu| &*gpu.uuid).collect();
        if enough.len() == count {
            terminal::print(&format!("{}\n", enough.join(","))).context("cannot write the choice")?;
            return Ok(ExitCode::SUCCESS);
        }
        let is_large_enough = |gpu: &&vramtrace_watch::Gpu| {
            let largest = gpu.memories().iter().map(|own| Bytes(own.used_bytes + own.free_bytes())).max();
            largest.is_none() || largest >= arguments.free
        };
        let is_hopeless = look.gpus.iter().filter(is_large_enough).count() < count;
        let has_time = arguments.wait.is_some_and(|limit| limit.is_none_or(|limit| began.elapsed() < limit));
        if is_hopeless || !has_time {
            let never = if is_hopeless { ", and cannot be on this machine" } else { "" };
            say(format_args!(
                "there {} not {wanted}{never}{}",
                if count == 1 { "is" } else { "are" },
                freest(&all)
            ));
            return Ok(EXIT_CHECK_FAILED.into());
        }
        if !std::mem::replace(&mut has_waited, true) {
            say(format_args!("waiting for {wanted}{}", freest(&all)));
        }
        std::thread::sleep(INTERVAL);
    }
}

fn freest(all: &[Candidate]) -> String {
    all.first().map_or(String::new(), |gpu| {
        format!(" (the freest has {})", gpu.free.map_or("an unknown amount".to_owned(), bytes))
    })
}
