//! A recording beside its baseline.

use vramtrace_analysis::diff::{Compared, SiteChange, StepChange};
use vramtrace_text::words::{bytes, signed_bytes};

use super::blocks::{Block, Cell, table};
use crate::Diffed;
use crate::sentences::{caveats, moments, phrases};

pub fn blocks<'a>(diffed: &'a Diffed<'_>, rows: usize) -> Vec<Block<'a>> {
    let name = diffed.files[0].file_name().unwrap_or_default().display();
    let mut blocks = vec![Block::Section(format!("Compared with {name}"))];
    blocks.extend(
        caveats::warnings(diffed.reports[0])
            .map(|warning| Block::Warning(format!("The baseline is {warning}"))),
    );
    for Compared { heap, moments: [_, moment], comparison } in diffed.comparisons {
        blocks.push(Block::Heading(format!(
            "{}, {}: {} → {} ({})",
            phrases::heading(heap),
            moments::name(moment, diffed.reports[1].clock),
            bytes(comparison.before_bytes),
            bytes(comparison.after_bytes),
            signed_bytes(comparison.change_bytes)
        )));
        let row = |change: &'a SiteChange| {
            let [before, after] = [change.before, change.after].map(|held| Cell::Size(Some(held.bytes)));
            vec![Cell::Site(&change.site, &[]), before, after, Cell::Change(Some(change.change_bytes))]
        };
        blocks.extend(table(
            None,
            &["Line", "Before", "After", "Change"],
            comparison.sites.iter().map(row),
            rows,
        ));
    }
    let step = |change: &StepChange| {
        let [before, after] = change.sides.map(|side| Cell::Size(side.map(|side| side.highest)));
        vec![
            Cell::Text(format!("{}, {}", change.name, phrases::heading(&change.heap))),
            before,
            after,
            Cell::Change(change.change_bytes()),
        ]
    };
    let heading = Some("Highest peak of each step".to_owned());
    blocks.extend(table(
        heading,
        &["Step", "Before", "After", "Change"],
        diffed.steps.iter().map(step),
        rows,
    ));
    blocks
}
