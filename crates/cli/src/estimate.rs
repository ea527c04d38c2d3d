//! `vramtrace estimate`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use vramtrace_analysis::against::Against;
use vramtrace_estimate::{Card, Estimated, Expectation, Input};
use vramtrace_render::{EstimatedAgainst, json, text};

use crate::load::{Loaded, ReadOptions};
use crate::workload::WorkloadOptions;
use crate::{EXIT_NOT_ENOUGH_EVIDENCE, parse, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace estimate config.json --tokens 8192 --card rtx4090
  vramtrace estimate model.gguf --tokens 32k --attention fused --prefill-chunk 512
  vramtrace estimate ./Llama-3.1-8B --tokens 512 --against run.vram
  vramtrace estimate mine.toml --against run.vram   # lines such as: weights = \"3.2 GB\"
  vramtrace estimate 4.2GB --against run.vram
  vramtrace estimate --against run.vram             # what the program gave vramtrace::estimate")]
pub struct Arguments {
    /// A config.json, a model's folder, a .safetensors or .gguf file, or your own estimate
    #[arg(required_unless_present = "against")]
    model: Option<PathBuf>,
    /// Say whether it fits: a card such as rtx4090 or h100, or its size
    #[arg(long, visible_alias = "gpu-memory", value_name = "CARD")]
    card: Option<Card>,
    /// Set the estimate beside a recording's peak, and name the lines that make up the excess
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Print JSON, with every line
    #[arg(long)]
    json: bool,
    /// Lines to show for each component
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    #[command(flatten)]
    reading: ReadOptions,
    #[command(flatten)]
    workload: WorkloadOptions,
}

/// What MODEL comes to.
pub fn of_argument(model: &Path, options: &WorkloadOptions, card: Option<Card>) -> Result<Estimated> {
    let as_size = model.to_str().filter(|_| !model.exists()).and_then(|text| parse::size(text).ok());
    let input = match as_size {
        Some(total) => Input::Own(Expectation { total: Some(total), ..Expectation::default() }),
        None if model.extension().is_some_and(|end| end == "vram") => {
            bail!("{} is a recording: put it after --against", model.display())
        }
        None => Input::open(model)?,
    };
    match input {
        Input::Own(expectation) => own(expectation, options, card),
        Input::Model(model) => Ok(Estimated::of_model(&model, &options.workload(), card)?),
    }
}

fn own(expectation: Expectation, options: &WorkloadOptions, card: Option<Card>) -> Result<Estimated> {
    ensure!(
        *options == WorkloadOptions::default() && card.is_none(),
        "--card, --tokens and the like need a model, and this is your own estimate"
    );
    Ok(expectation.into())
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { model, against, workload, card, reading, .. } = arguments;
    let given = model.as_ref().map(|model| of_argument(model, workload, *card)).transpose()?;
    let loaded = against.as_ref().map(|file| reading.load_file(file)).transpose()?;
    let estimated = match given {
        Some(given) => given,
        None => {
            let stored = loaded
                .as_ref()
                .and_then(|loaded| Expectation::of_program(&loaded.recording.summary.estimates));
            let stored = stored.context(
                "the recording holds no estimate: name a model, or call vramtrace::estimate in the program",
            )?;
            own(stored, workload, *card)?
        }
    };
    let compared =
        against.as_deref().zip(loaded.as_ref()).map(|(file, Loaded { recording, report, symbol_notes })| {
            symbol_notes.iter().for_each(terminal::say);
            let devices = Against::each_gpu(recording, report, &reading.rules(), &estimated.expectation);
            EstimatedAgainst { file, report, devices }
        });
    let output = match arguments.json {
        true => json::pretty(&json::estimate(&estimated, compared.as_ref()))?,
        false => text::estimate(model.as_deref(), &estimated, compared.as_ref(), arguments.top),
    };
    terminal::print(&output).context("cannot write the estimate")?;
    match compared.filter(|compared| compared.devices.is_empty()) {
        None => Ok(ExitCode::SUCCESS),
        Some(EstimatedAgainst { file, .. }) => {
            terminal::say(format_args!("{} has no known peak on a GPU to compare with", file.display()));
            Ok(EXIT_NOT_ENOUGH_EVIDENCE.into())
        }
    }
}
