//! The list of GPUs that `vramtrace gpus` prints.

mod text;

use std::time::Duration;

use serde::Serialize;
use vramtrace_device::Wanted;
use vramtrace_format::Source;

use crate::fields::Field;
use crate::rows::{self, Csv, Object};
use crate::{Look, Machine};

const SCHEMA: u32 = 1;
/// NVML works out a GPU's activity from two readings that are over 100 ms apart.
const ACTIVITY_PAUSE: Duration = Duration::from_millis(110);

pub enum Layout {
    /// A row of the usual figures for each GPU, with its processes below.
    Overview,
    /// A line for each field.
    EveryField,
    Table(Vec<Field>),
    Csv(Vec<Field>),
    ProcessCsv,
    Json(Vec<Field>),
}

#[derive(Serialize)]
struct Document {
    schema: u32,
    source: Source,
    time: String,
    devices: Vec<Object>,
}

/// Reads only what `layout` shows, as some fields are slow to read.
pub fn read(machine: &mut Machine, layout: &Layout) -> serde_json::Result<String> {
    let wanted = match layout {
        Layout::Overview | Layout::ProcessCsv => Wanted { processes: true, ..Wanted::default() },
        Layout::EveryField => Field::wanted(&Field::all().collect::<Vec<_>>()),
        Layout::Table(fields) | Layout::Csv(fields) | Layout::Json(fields) => Field::wanted(fields),
    };
    if wanted.activity {
        machine.look(Wanted { activity: true, ..Wanted::default() });
        std::thread::sleep(ACTIVITY_PAUSE);
    }
    let look = machine.look(wanted);
    let with_header = |csv: Csv<'_>| csv.header() + &csv.rows(&look);
    Ok(match layout {
        Layout::Overview => text::overview(&look),
        Layout::EveryField => text::every_field(&look),
        Layout::Table(fields) => text::table(&look, fields),
        Layout::Csv(fields) => with_header(Csv::Gpus(fields)),
        Layout::ProcessCsv => with_header(Csv::Processes),
        Layout::Json(fields) => json(&look, fields)?,
    })
}

fn json(look: &Look, fields: &[Field]) -> serde_json::Result<String> {
    let devices = look.gpus.iter().map(|gpu| Object::of(fields, look, gpu)).collect();
    let document = Document { schema: SCHEMA, source: look.source, time: rows::timestamp(look), devices };
    vramtrace_render::json::pretty(&document)
}
