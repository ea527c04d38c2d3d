//! Prints the result of a run on a simulated card: its peak, or the line at which it ran out of memory.

use vramtrace_analysis::DryRun;
use vramtrace_estimate::Card;
use vramtrace_format::Source;
use vramtrace_render::text::{self, DryRunOf};

use super::Ending;
use super::outputs::Written;
use crate::load::{Loaded, ReadOptions};
use crate::terminal::{self, say};

pub fn tell(card: Card, written: &[Written], ending: &Ending) {
    let simulated = written.iter().filter(|file| matches!(file.recording, Some((Source::Simulator, _))));
    for Written { path, .. } in simulated {
        let Loaded { report, symbol_notes, .. } = &match ReadOptions::default().load_file(path) {
            Ok(loaded) => loaded,
            Err(error) => return say(format_args!("{error:#}")),
        };
        let gpus =
            report.gpus().map(|gpu| (&gpu.heap.name, DryRun::new(card, gpu, report, ending.succeeded())));
        let is_alone = written.len() == 1;
        terminal::tell(&text::dry_run(&DryRunOf {
            card,
            file: path,
            report,
            gpus: gpus.collect(),
            is_alone,
            symbol_notes,
        }));
    }
}
