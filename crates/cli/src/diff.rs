//! `vramtrace diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use vramtrace_analysis::Moment;
use vramtrace_analysis::diff::{self, NotComparable};
use vramtrace_render::{Diffed, json, text};

use crate::load::{Passes, ReadOptions};
use crate::{EXIT_NOT_ENOUGH_EVIDENCE, parse, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace diff before.vram after.vram          # their peaks, and their ends
  vramtrace diff run.vram --from 10s --to 60s    # two moments of one run
  vramtrace diff run.vram --from 'loaded#1' --to 'loaded#last'   # two marks")]
pub struct Arguments {
    /// The snapshot to compare from
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The snapshot to compare to [default: A]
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
    let both = |moment: &Moment| [moment.clone(), moment.clone()];
    let moments = match (&arguments.from, &arguments.to, &arguments.after) {
        (None, None, _) => vec![both(&Moment::Peak), both(&Moment::End)],
        (Some(from), None, None) => vec![[from.clone(), Moment::End]],
        (Some(from), Some(to), _) => vec![[from.clone(), to.clone()]],
        (Some(moment), None, Some(_)) | (None, Some(moment), _) => vec![both(moment)],
    };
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
    let undecided = |why: &str| {
        terminal::say(why);
        Ok(ExitCode::from(EXIT_NOT_ENOUGH_EVIDENCE))
    };
    let comparisons = match diff::compare(reports, &moments) {
        Ok(comparisons) => comparisons,
        Err(NotComparable::UnknownHolders { side }) => {
            let file = files[side].display();
            return undecided(&format!(
                "{file}: calls may be missing from this recording, so its holders are unknown"
            ));
        }
        Err(NotComparable::UnknownMoments) => {
            return undecided("no GPU's memory is known at both of those moments");
        }
        Err(NotComparable::NothingRecorded) => {
            bail!("no CUDA allocation was recorded, so there is nothing to compare")
        }
        Err(NotComparable::LogAndRecording) => {
            bail!("one file is a log of whole GPUs and the other is not, so they cannot be compared")
        }
    };
    let diffed = Diffed { files, reports, comparisons: &comparisons };
    let output =
        if arguments.json { json::pretty(&json::diff(&diffed))? } else { text::diff(&diffed, arguments.top) };
    terminal::print(&output).context("cannot write the comparison")?;
    Ok(ExitCode::SUCCESS)
}
