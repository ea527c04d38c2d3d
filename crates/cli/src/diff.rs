//! `vramtrace diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use vramtrace_analysis::{Moment, diff};
use vramtrace_render::sentences::caveats::not_comparable;
use vramtrace_render::{Diffed, json, text};

use crate::load::{Passes, ReadOptions};
use crate::{EXIT_NOT_ENOUGH_EVIDENCE, parse, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace diff before.vram after.vram          # their peaks, ends and steps
  vramtrace diff run.vram --from 10s --to 60s    # two moments of one run
  vramtrace diff run.vram --from 'loaded#1' --to 'loaded#last'   # two marks")]
pub struct Arguments {
    /// The recording to compare from, or - for standard input
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The recording to compare to [default: A]
    #[arg(value_name = "B")]
    after: Option<PathBuf>,
    /// The moment in A: start, peak, end, a mark, or a time such as 1.5s
    #[arg(long, value_name = "MOMENT", value_parser = parse::moment, required_unless_present = "after")]
    from: Option<Moment>,
    /// The moment in B [default: the same as in A, or the end if there is one file]
    #[arg(long, value_name = "MOMENT", value_parser = parse::moment)]
    to: Option<Moment>,
    /// Print JSON, with every site
    #[arg(long)]
    json: bool,
    /// Sites to show in each list
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    #[command(flatten)]
    reading: ReadOptions,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let moments =
        diff::moments_to_compare(arguments.from.clone(), arguments.to.clone(), arguments.after.is_some());
    let files = [&*arguments.before, arguments.after.as_ref().unwrap_or(&arguments.before)];
    let report = |sides: &[usize]| {
        let wanted = moments.iter().flat_map(|pair| sides.iter().filter_map(|side| pair[*side].when()));
        let input = arguments.reading.input(files[sides[0]], Passes::One)?;
        let loaded = arguments.reading.load(&input, &Vec::from_iter(wanted.cloned()))?;
        loaded.symbol_notes.iter().for_each(terminal::say);
        anyhow::Ok(loaded.report)
    };
    // A file that is still being written is read once, so that both sides see the same.
    let (before, after) = match files[0] == files[1] {
        true => (report(&[0, 1])?, None),
        false => (report(&[0])?, Some(report(&[1])?)),
    };
    let reports = [&before, after.as_ref().unwrap_or(&before)];
    let comparisons = match diff::compare(reports, &moments) {
        Ok(comparisons) => comparisons,
        Err(why) if why.is_for_lack_of_evidence() => {
            terminal::say(not_comparable(why, files));
            return Ok(ExitCode::from(EXIT_NOT_ENOUGH_EVIDENCE));
        }
        Err(why) => bail!(not_comparable(why, files)),
    };
    let steps = if after.is_some() { diff::of_steps(reports) } else { Vec::new() };
    let diffed = Diffed { files, reports, comparisons: &comparisons, steps: &steps };
    let output =
        if arguments.json { json::pretty(&json::diff(&diffed))? } else { text::diff(&diffed, arguments.top) };
    terminal::print(&output).context("cannot write the comparison")?;
    Ok(ExitCode::SUCCESS)
}
