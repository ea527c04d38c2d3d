//! `vramtrace report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use vramtrace_analysis::against::Against;
use vramtrace_analysis::walk::{Span, Walk};
use vramtrace_analysis::{Moment, job};
use vramtrace_estimate::Expectation;
use vramtrace_render::{Reported, json, text};

use crate::load::{self, Loaded, Passes, ReadOptions};
use crate::{parse, progress, terminal};

const DEFAULT_TOP: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace report run.vram
  vramtrace report run.vram --at 90s                    # holders and ledger at that time
  vramtrace report run.vram --own candle-transformers   # sites inside the model's code
  vramtrace report run.vram --fold gpu_helpers.rs       # sites above your own wrapper
  vramtrace report run.vram --symbols ./server.debug
  vramtrace report rank*.pickle                         # PyTorch's, as one job
  vramtrace report gpu.csv --columns timestamp,memory.used")]
pub struct Arguments {
    /// Recordings, PyTorch snapshots or logs of nvidia-smi, or - for standard input. Several that overlap in time are one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON, with every site
    #[arg(long)]
    json: bool,
    /// Sites to show in each list
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP)]
    top: usize,
    /// Show the largest stack of each site
    #[arg(long, conflicts_with = "json")]
    stacks: bool,
    /// Also show the holders and the ledger at a moment: peak, end, a mark, or a time such as 1.5s
    #[arg(long, value_name = "MOMENT", value_parser = parse::moment)]
    at: Option<Moment>,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Arguments {
    /// The plain report of one file.
    #[cfg(target_os = "linux")]
    pub fn of(file: PathBuf) -> Self {
        Self {
            files: vec![file],
            json: false,
            top: DEFAULT_TOP,
            stacks: false,
            at: None,
            reading: ReadOptions::default(),
        }
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { files, reading, at, .. } = arguments;
    load::refuse_stdin_twice(files)?;
    let passes = if files.len() > 1 { Passes::Several } else { Passes::One };
    let inputs: Vec<_> = files.iter().map(|file| reading.input(file, passes)).collect::<Result<_>>()?;
    let when = at.as_ref().and_then(Moment::when);
    let ranks = job::ranks(inputs.len(), when, |rank, when| load::replay(&inputs[rank], when))?;
    if let Some(Err((rank, missing))) = when.map(|when| job::require(&ranks, when)) {
        return Err(load::lacks(&inputs[rank], &missing));
    }

    let (mut recordings, mut reported) = (Vec::new(), Vec::new());
    for (file, job::Rank { recording, offset }) in files.iter().zip(ranks) {
        let Loaded { recording, report, symbol_notes } = reading.analyse(recording);
        let estimates = Expectation::of_program(&recording.summary.estimates)
            .map_or(Vec::new(), |own| Against::each_gpu(&recording, &report, &reading.rules(), &own));
        reported.push(Reported { file, report, offset, symbol_notes, estimates });
        recordings.push(recording);
    }
    let in_job = reported.iter().enumerate().filter(|(_, each)| each.offset.is_some());
    let walk = |rank: usize| {
        let items = inputs[rank].items(progress::of_reading(&files[rank]));
        items.map(|items| Walk::new(&recordings[rank], items, Span::WHOLE))
    };
    let job_gpus = job::shared_gpus(&Vec::from_iter(in_job.map(|(rank, each)| (rank, &each.report))), walk)
        .context("cannot read the job's files a second time")?;
    drop(recordings);

    let output = if arguments.json {
        reported.iter().flat_map(|each| &each.symbol_notes).for_each(terminal::say);
        json::pretty(&json::report(&reported, &job_gpus, at.as_ref()))?
    } else {
        text::report(
            &reported,
            &job_gpus,
            text::Options { top: arguments.top, stacks: arguments.stacks, at: at.as_ref() },
        )
    };
    terminal::print(&output).context("cannot write the report")?;
    Ok(ExitCode::SUCCESS)
}
