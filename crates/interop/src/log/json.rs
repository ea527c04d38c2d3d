//! JSON objects one after another, on a line each or indented: gpustat's, and a monitor's.

use serde_json::{Map, Value};
use vramtrace_format::{Bytes, ProcessUse};
use vramtrace_text::words::excerpt;

use super::LogError;
use super::columns::{Column, Meaning};
use super::lines::Line;
use super::parser::{Output, Parser};
use super::rows::{MAX_GPUS, Row, process};
use crate::ImportError;

const MAX_OBJECT_BYTES: usize = 4 << 20;
const GPUSTAT_KEYS: [(Meaning, &str); 8] = [
    (Meaning::Index, "index"),
    (Meaning::Uuid, "uuid"),
    (Meaning::Name, "name"),
    (Meaning::Used, "memory.used"),
    (Meaning::Total, "memory.total"),
    (Meaning::Utilisation, "utilization.gpu"),
    (Meaning::Temperature, "temperature.gpu"),
    (Meaning::Power, "power.draw"),
];

#[derive(Default)]
pub struct Json {
    /// The line on which an object began, and its text so far.
    open: Option<(u64, String)>,
}

pub fn is_known(text: &str) -> bool {
    let is_an_object = text.starts_with('{');
    (is_an_object || text.starts_with('"')) && text.contains("\"query_time\"")
        || is_an_object && text.contains("\"source\"") && text.contains("\"time\"")
}

impl Parser for Json {
    fn take(&mut self, line: &Line, output: &mut Output) -> Result<(), ImportError> {
        // Only an outermost brace is at the start of a line.
        let text = line.text.trim_end();
        if text.starts_with('{') || self.open.is_none() && text.trim_start().starts_with("{\"") {
            let lost = self.open.replace((line.number, String::new()));
            lost.into_iter().for_each(|(first, _)| output.leave_unread(first));
        }
        let Some((first, object)) = &mut self.open else {
            if text.contains('"') {
                output.leave_damaged(line)
            } else {
                output.pass_over(line)
            }
            return Ok(());
        };
        *object += text;
        if object.len() > MAX_OBJECT_BYTES {
            let what = "bytes in one JSON object";
            return Err(LogError::TooMany { line: line.number, what, limit: MAX_OBJECT_BYTES }.into());
        } else if text.starts_with('}') || *first == line.number && text.ends_with('}') {
            match serde_json::from_str::<Map<_, _>>(object) {
                Ok(object) if object.contains_key("gpus") => of_gpustat(*first, &object.into(), output)?,
                Ok(object) if object.contains_key("source") && object.contains_key("time") => {
                    output.push_or_leave(*first, of_a_monitor(*first, &object));
                }
                _ => output.leave_damaged(line),
            }
            self.open = None;
        }
        Ok(())
    }

    fn finish(&mut self, output: &mut Output) -> Result<(), ImportError> {
        output.is_cut |= self.open.is_some();
        if output.has_had_rows || output.is_cut || output.first_error.is_some() {
            Ok(())
        } else {
            Err(ImportError::Foreign)
        }
    }
}

fn of_gpustat(line: u64, object: &Value, output: &mut Output) -> Result<(), LogError> {
    output.is_gpustat = true;
    let shared = [(Meaning::Time, "query_time"), (Meaning::Host, "hostname")]
        .map(|(meaning, key)| (meaning, excerpt(&cell(&object[key]))));
    if elements(&object["gpus"]).count() > MAX_GPUS {
        return Err(LogError::TooMany { line, what: "GPUs", limit: MAX_GPUS });
    }
    for gpu in elements(&object["gpus"]) {
        let own = GPUSTAT_KEYS.map(|(meaning, key)| (meaning, cell(&gpu[key])));
        let fields: Vec<_> = shared.iter().chain(&own).map(|(meaning, value)| (*meaning, &**value)).collect();
        let mut row = Row::of(line, &fields);
        if let Ok(row) = &mut row {
            let listed = elements(&gpu["processes"]).filter_map(|entry| {
                let used = cell(&entry["gpu_memory_usage"]) + "MiB";
                process(&cell(&entry["pid"]), entry["command"].as_str().unwrap_or_default(), &used)
            });
            listed.into_iter().try_for_each(|process| row.list(process))?;
        }
        output.push_or_leave(line, row);
    }
    Ok(())
}

fn of_a_monitor(line: u64, object: &Map<String, Value>) -> Result<Row, LogError> {
    let (columns, cells): (Vec<_>, Vec<_>) = object
        .iter()
        .filter(|(_, value)| !value.is_array())
        .map(|(key, value)| (Column::named(key), cell(value)))
        .unzip();
    let process = |process: &Value| {
        let (name, used) = (process["name"].as_str().map(excerpt), process["used_bytes"].as_u64().map(Bytes));
        Some(ProcessUse { pid: process["pid"].as_u64()?.try_into().ok()?, name, used })
    };
    let mut row = Row::new(line, &columns, &cells, true)?;
    row.processes.extend(object.get("processes").into_iter().flat_map(elements).filter_map(process));
    Ok(row)
}

fn cell(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
