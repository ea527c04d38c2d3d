//! A small timeline in block characters.

use vramtrace_analysis::Report;
use vramtrace_format::Bytes;
use vramtrace_text::ClockWords;
use vramtrace_text::words;

use crate::Page;

pub const COLUMNS: usize = 64;
const ROWS: u64 = 5;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// `highs` has a level for each of the `COLUMNS`.
pub fn draw(page: &mut Page, highs: Vec<Bytes>, peak: Bytes, report: &Report) {
    let heights: Vec<_> = highs.into_iter().map(|level| eighths(level, peak, ROWS)).collect();
    for row in (0..ROWS).rev() {
        let cells: String =
            heights.iter().map(|height| EIGHTHS[height.saturating_sub(8 * row).min(8) as usize]).collect();
        let (label, axis) =
            if row == ROWS - 1 { (words::bytes(peak), '┤') } else { (String::new(), '│') };
        page.line(format_args!("{label:>13} {axis}{cells}"));
    }
    page.line(format_args!("{:>13} └{}", 0, "─".repeat(COLUMNS)));
    let offset = report.clock.offset();
    let start = if offset.0 == 0 { "0".to_owned() } else { words::seconds(offset.as_seconds()) };
    page.line(format_args!(
        "{:15}{start}{:>width$}",
        "",
        report.clock.moment(report.duration_seconds),
        width = COLUMNS - start.chars().count()
    ));
}

/// One row, with a gap where the level is unknown.
pub fn strip(highs: &[Option<Bytes>], peak: Bytes) -> String {
    highs
        .iter()
        .map(|high| EIGHTHS[high.map_or(0, |level| eighths(level, peak, 1).clamp(1, 8)) as usize])
        .collect()
}

/// Rounded up, so that a little memory is not drawn as none.
fn eighths(level: Bytes, peak: Bytes, rows: u64) -> u64 {
    (u128::from(level.0) * u128::from(8 * rows)).div_ceil(peak.0.max(1).into()) as u64
}
