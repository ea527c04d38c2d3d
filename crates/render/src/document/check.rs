//! The outcome of each check, for a pull request.

use vramtrace_analysis::check::{Culprit, Status};
use vramtrace_format::Source;

use super::blocks::{Block, Cell, table};
use crate::sentences::caveats;
use crate::sentences::check::{reason, suppression};
use crate::{Checked, Label};

pub fn blocks<'a>(checked: &'a Checked<'_>, rows: usize, has_source: bool) -> Vec<Block<'a>> {
    let mut blocks = vec![Block::Title(format!("vramtrace check: {}", checked.status.label()))];
    for file in &checked.files {
        blocks.push(Block::Section(file.file.display().to_string()));
        blocks.extend(
            (file.source == Source::Simulator).then(|| Block::Warning(caveats::SIMULATED.to_owned())),
        );
        for outcome in &file.outcomes {
            blocks.push(Block::Text(format!(
                "{}: {}",
                outcome.status.label(),
                reason(&outcome.reason, file.clock)
            )));
            let lines = if outcome.status == Status::Suppressed { &[] } else { &*outcome.lines };
            let row = |line: &'a Culprit| {
                let site = if has_source {
                    Cell::Site(&line.site, &[])
                } else {
                    Cell::Text(line.site.label().to_string())
                };
                vec![site, Cell::Size(line.bytes)]
            };
            blocks.extend(table(None, &["Line", "Size"], lines.iter().map(row), rows));
        }
    }
    let unused = checked
        .unused_suppressions
        .iter()
        .map(|unused| format!("A suppression matched nothing: {}", suppression(*unused)));
    blocks.extend(unused.map(Block::Text));
    blocks
}
