//! A row for each call, or for each sample of a log.

use std::io::Write;

use vramtrace_analysis::walk::{Happening, Step};
use vramtrace_format::{Bytes, Nanos, Telemetry};
use vramtrace_text::ClockWords;
use vramtrace_text::words;

use super::{Export, ExportError, Sites, call_of};

const CALL_COLUMNS: &str = "event,place,address,bytes,live_bytes,file,line,function,tags,thread,call";
/// As `vramtrace monitor` names them, so that the file can be read again.
const LOG_COLUMNS: &str = "index,used_bytes,utilisation_percent,temperature_celsius,power_watts,processes";

pub(super) fn write(export: &Export<'_>, out: &mut dyn Write) -> Result<(), ExportError> {
    let (clock, source, mut sites) = (export.report.clock, export.report.source.name(), Sites::new(export));
    let when = clock.noun().map_or("elapsed_seconds".to_owned(), |noun| format!("{noun}_number"));
    writeln!(out, "source,{when},{}", if export.is_log() { LOG_COLUMNS } else { CALL_COLUMNS })?;
    // A site's cells are the same on many rows.
    let mut site_cells = foldhash::HashMap::default();
    for step in export.steps()? {
        let step = step?;
        let Step { time: Nanos(nanos), level: Bytes(level), .. } = step;
        let (whole, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
        let start = if clock.is_time() {
            format!("{source},{whole}.{fraction:09}")
        } else {
            format!("{source},{whole}")
        };
        match (call_of(&step), &step.what) {
            (Some((event, block, call)), _) => {
                let site = site_cells.entry((block.stack, block.tags)).or_insert_with(|| {
                    let site = sites.of(block.stack);
                    let [file, function] =
                        [&site.file, &site.function].map(|text| cell(text.as_deref().unwrap_or_default()));
                    format!("{file},{},{function},{}", known(site.line), cell(&export.tags_text(block.tags)))
                });
                let (place, thread) =
                    (cell(&export.place_name(block.place)), known(Some(call.thread.0).filter(|id| *id > 0)));
                writeln!(
                    out,
                    "{start},{event},{place},{:#x},{},{level},{site},{thread},{}",
                    block.address.0,
                    block.size.0,
                    call.api.name()
                )?;
            }
            (_, Happening::Mark(name)) => writeln!(out, "{start},mark,,,,,,,,{},,", cell(name))?,
            (_, Happening::Telemetry(sample)) => writeln!(out, "{start},{}", sample_cells(sample))?,
            _ => {}
        }
    }
    Ok(())
}

fn sample_cells(sample: &Telemetry) -> String {
    let processes: Vec<_> = sample
        .processes
        .iter()
        .map(|process| format!("{}:{}", process.pid, known(process.used.map(|used| used.0))))
        .collect();
    let cells = [
        sample.device.0.to_string(),
        known(sample.used_bytes().map(|used| used.0)),
        known(sample.utilisation_percent),
        known(sample.temperature_celsius),
        known(sample.power_milliwatts.map(|milliwatts| f64::from(milliwatts) / 1000.0)),
        cell(&processes.join(";")),
    ];
    cells.join(",")
}

fn known(number: Option<impl ToString>) -> String {
    number.map_or(String::new(), |number| number.to_string())
}

/// On one line, and never a formula, even to a spreadsheet that splits at semicolons.
pub fn cell(text: &str) -> String {
    let defused = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    let text = words::inert(text).split(';').map(defused).collect::<Vec<_>>().join(";");
    if text.contains([',', '"', ';']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_text() {
        assert_eq!(
            ["=1+1", "-bash", "a,\"b\"\n", "x; @SUM(1)", "12.5"].map(cell),
            ["'=1+1", "'-bash", r#""a,""b""\n""#, "\"x;' @SUM(1)\"", "12.5"]
        );
    }
}
