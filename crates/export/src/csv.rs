//! A row for each call, or for each sample of a log.

use std::io::Write;

use vramtrace_analysis::walk::Happening;
use vramtrace_format::{Nanos, Telemetry};
use vramtrace_text::ClockWords;
use vramtrace_text::csv::cell;

use crate::export::{Export, ExportError, Sites, call_of};

const CALL_COLUMNS: &str = "event,place,address,bytes,live_bytes,file,line,function,tags,thread,call";
/// As `vramtrace monitor` names them, so that the file can be read again.
const LOG_COLUMNS: &str = "index,used_bytes,utilisation_percent,temperature_celsius,power_watts,processes";

pub fn write(export: &Export<'_>, out: &mut dyn Write) -> Result<(), ExportError> {
    let (clock, source, mut sites) = (export.report.clock, export.report.source.name(), Sites::new(export));
    let when = clock.noun().map_or("elapsed_seconds".to_owned(), |noun| format!("{noun}_number"));
    writeln!(out, "source,{when},{}", if export.report.is_log() { LOG_COLUMNS } else { CALL_COLUMNS })?;
    // A site's cells are the same on many rows.
    let mut site_cells = foldhash::HashMap::default();
    for timed in export.events()? {
        let timed = timed?;
        let Nanos(nanos) = timed.time;
        let (whole, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
        let start = if clock.is_time() {
            format!("{source},{whole}.{fraction:09}")
        } else {
            format!("{source},{whole}")
        };
        match (call_of(&timed), &timed.what) {
            (Some((event, block, call)), _) => {
                let site = site_cells.entry((block.stack, block.tags)).or_insert_with(|| {
                    let site = sites.of(block.stack);
                    let [file, function] =
                        [&site.file, &site.function].map(|text| cell(text.as_deref().unwrap_or_default()));
                    format!("{file},{},{function},{}", known(site.line), cell(&export.tags_text(block.tags)))
                });
                let (place, thread) =
                    (cell(&export.place_name(block.place)), known(Some(call.thread.0).filter(|id| *id > 0)));
                let [size, level] = export.sizes(&timed, block).map(|size| known(size.map(|size| size.0)));
                writeln!(
                    out,
                    "{start},{event},{place},{:#x},{size},{level},{site},{thread},{}",
                    block.device_address().0,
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
