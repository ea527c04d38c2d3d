//! A look as CSV and as JSON, with the chosen fields in their order.

use serde::{Serialize, Serializer};
use serde_json::Value;
use vramtrace_text::csv::cell;

use crate::fields::{self, Field};
use crate::{Gpu, Look};

const PROCESS_COLUMNS: [&str; 7] = ["pid", "used_bytes", "kind", "user", "name", "command", "container"];

/// A JSON object whose keys keep their order.
pub struct Object(pub Vec<(&'static str, Value)>);

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl Object {
    pub fn of(fields: &[Field], look: &Look, gpu: &Gpu) -> Self {
        Self(fields.iter().map(|field| (field.name(), field.value(look, gpu))).collect())
    }
}

/// In UTC, to the millisecond.
pub fn timestamp(look: &Look) -> String {
    humantime::format_rfc3339_millis(look.time.max(std::time::UNIX_EPOCH)).to_string()
}

/// A row for each GPU or for each process. Every row says when it was read, and whether from a GPU.
#[derive(Clone, Copy)]
pub enum Csv<'a> {
    Gpus(&'a [Field]),
    Processes,
}

impl Csv<'_> {
    pub fn header(self) -> String {
        let columns: Vec<_> = match self {
            Self::Gpus(fields) => fields.iter().map(|field| field.name()).collect(),
            Self::Processes => ["index", "uuid"].into_iter().chain(PROCESS_COLUMNS).collect(),
        };
        format!("time,source,{}\n", columns.join(","))
    }

    pub fn rows(self, look: &Look) -> String {
        let start = format!("{},{}", timestamp(look), look.source.name());
        let row = |cells: Vec<String>| {
            format!("{start},{}\n", cells.iter().map(|text| cell(text)).collect::<Vec<_>>().join(","))
        };
        let of_gpu = |gpu: &Gpu| match self {
            Self::Gpus(fields) => row(fields.iter().map(|field| field.plain(look, gpu)).collect()),
            Self::Processes => {
                let place = [gpu.status.index.to_string(), gpu.status.uuid.clone().unwrap_or_default()];
                let cells = |process: Value| {
                    place
                        .iter()
                        .cloned()
                        .chain(PROCESS_COLUMNS.map(|column| fields::bare(&process[column])))
                        .collect()
                };
                gpu.processes().iter().map(fields::process).map(cells).map(row).collect()
            }
        };
        look.gpus.iter().map(of_gpu).collect()
    }
}
