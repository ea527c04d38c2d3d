//! `vramtrace plan`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use vramtrace_analysis::plan::{self, Measurements, Question, Refusal, Sizes};
use vramtrace_estimate::Card;
use vramtrace_render::sentences::plan::refusal;
use vramtrace_render::{Planned, json, text};

use crate::load::{self, Loaded, Passes, ReadOptions};
use crate::{EXIT_NOT_ENOUGH_EVIDENCE, parse, progress, terminal};

const MAX_SIZE: u64 = 1 << 40;

#[derive(clap::Args)]
#[command(
    after_help = "A size is a tag on a step whose value is a number, as in vramtrace::tag(\"tokens\", n).step(\"request\"). \
Record at least four. It exits with 3 if they are too few, or the fit is bad.

Examples:
  vramtrace plan run.vram --at tokens=8192 --card rtx4090
  vramtrace plan run.vram --at batch=64 --at tokens=512
  vramtrace plan tokens=128:a.vram tokens=256:b.vram tokens=512:c.vram tokens=1k:d.vram --card l4"
)]
pub struct Arguments {
    /// A recording whose steps have sizes. Or several of one request each, with their sizes in front
    #[arg(required = true, value_name = "[NAME=N,...:]FILE")]
    files: Vec<OsString>,
    /// The size to predict the peak at. It can be given twice [default: the largest recorded]
    #[arg(long, value_name = "NAME=N", value_parser = sizes)]
    at: Vec<Sizes>,
    /// Say which sizes fit: a card such as rtx4090 or h100, or its size
    #[arg(long, value_name = "CARD")]
    card: Option<Card>,
    /// The step that is one request [default: the outermost that has sizes]
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Lines to show in each list
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    #[command(flatten)]
    reading: ReadOptions,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { reading, step, .. } = arguments;
    let files: Vec<_> = arguments.files.iter().map(sized_file).collect::<Result<_>>()?;
    load::refuse_stdin_twice(files.iter().map(|(_, file)| file))?;
    let names = |sizes: &Option<Sizes>| sizes.as_ref().map(|sizes| Vec::from_iter(sizes.keys().cloned()));
    ensure!(
        files.iter().all(|(sizes, _)| names(sizes) == names(&files[0].0)),
        "give every file the same sizes in front, as in tokens=256:a.vram, or give none any"
    );
    ensure!(step.is_none() || files[0].0.is_none(), "--step is for recordings whose steps have sizes");

    let (mut measurements, mut source) = (Measurements::default(), None);
    for (sizes, file) in &files {
        let input = reading.input(file, Passes::Several)?;
        let Loaded { recording, report, symbol_notes } = reading.load(&input, &[])?;
        symbol_notes.iter().for_each(terminal::say);
        source = source.max(Some(report.source));
        let mut measuring = match measurements.measure(
            (&recording, &report),
            &reading.rules(),
            sizes.as_ref(),
            step.as_deref(),
        ) {
            Ok(measuring) => measuring,
            Err(why) => return refuse(&why, &format!("{}: ", file.display())),
        };
        input
            .feed(progress::of_reading(file), |item| measuring.feed(item))
            .with_context(|| file.display().to_string())?;
        measuring.finish();
    }
    let mut at = Sizes::new();
    for (name, value) in arguments.at.iter().flatten() {
        anyhow::ensure!(at.insert(name.clone(), *value).is_none(), "--at gives {name} twice");
    }
    let planned = match plan::plan(&measurements, &Question { at: &at, card: arguments.card }) {
        Ok(plans) => Planned { source: source.context("there is no recording")?, plans },
        Err(why) => return refuse(&why, ""),
    };
    let output = if arguments.json {
        json::pretty(&json::plan(&planned))?
    } else {
        text::plan(&planned, arguments.top)
    };
    terminal::print(&output).context("cannot write the plan")?;
    Ok(ExitCode::SUCCESS)
}

fn refuse(why: &Refusal, subject: &str) -> Result<ExitCode> {
    if why.is_for_a_bad_question() {
        bail!("{subject}{}", refusal(why));
    }
    terminal::say(format_args!("no prediction: {subject}{}", refusal(why)));
    Ok(EXIT_NOT_ENOUGH_EVIDENCE.into())
}

/// A file that exists is taken whole, whatever is in its name.
fn sized_file(argument: &OsString) -> Result<(Option<Sizes>, PathBuf)> {
    let parts =
        argument.to_str().filter(|text| !Path::new(text).exists()).and_then(|text| text.split_once(':'));
    match parts.filter(|(front, _)| front.contains('=')) {
        Some((front, file)) => {
            Ok((Some(sizes(front).map_err(|error| anyhow!("{front}: {error}"))?), file.into()))
        }
        None => Ok((None, argument.into())),
    }
}

/// `tokens=8k`, or `batch=4,tokens=8,192`.
fn sizes(text: &str) -> Result<Sizes, String> {
    let pieces: Vec<_> = text.split(',').collect();
    let pair = |pieces: &[&str]| {
        let pair = pieces.join(",");
        let named = pair.split_once('=').filter(|(name, _)| !name.trim().is_empty());
        let (name, value) = named.ok_or("expected a name and a number, as in tokens=8192")?;
        Ok((name.trim().to_owned(), parse::number(value, MAX_SIZE)?))
    };
    pieces.chunk_by(|_, next| !next.contains('=')).map(pair).collect()
}
