//! A small timeline in block characters.

use vramtrace_format::Bytes;
use vramtrace_format::words;

use crate::page::Page;

pub const COLUMNS: usize = 64;
const ROWS: u64 = 5;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// `highs` has a level for each of the `COLUMNS`.
pub fn draw(page: &mut Page, highs: Vec<Bytes>, peak: Bytes, duration_seconds: f64) {
    // Rounded up, so that a little memory is not drawn as none.
    let height =
        |level: Bytes| (u128::from(level.0) * u128::from(8 * ROWS)).div_ceil(peak.0.max(1).into()) as u64;
    let heights: Vec<_> = highs.into_iter().map(height).collect();
    for row in (0..ROWS).rev() {
        let cells: String =
            heights.iter().map(|height| EIGHTHS[height.saturating_sub(8 * row).min(8) as usize]).collect();
        let (label, axis) =
            if row == ROWS - 1 { (words::bytes(peak), '┤') } else { (String::new(), '│') };
        page.line(format_args!("{label:>13} {axis}{cells}"));
    }
    page.line(format_args!("{:>13} └{}", 0, "─".repeat(COLUMNS)));
    page.line(format_args!("{:>16}{:>width$}", 0, words::seconds(duration_seconds), width = COLUMNS - 1));
}
