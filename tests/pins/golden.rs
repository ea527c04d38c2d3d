//! Compares JSON with what release 1 gave. All of that must still be there, and more may be.

use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{BINARY_VARIABLE, repository};

/// Lets a missing golden file be written, from the binary that `BINARY_VARIABLE` names.
const WRITE_VARIABLE: &str = "VRAMTRACE_PINS_WRITE";

/// Fields for people, which may be reworded. Only their type is pinned.
const SENTENCES: [&str; 3] = ["text", "next_step", "remark"];
const LISTS_OF_SENTENCES: [&str; 5] = ["details", "notes", "assumptions", "advice", "unused_suppressions"];

/// These stand in a golden file for any value of their type.
const ANY_TEXT: &str = "<text>";
const ANY_TEXTS: &str = "<list of text>";
const ANY_NUMBER: &str = "<number>";
const ANYTHING: &str = "<anything>";

const LINE_WIDTH: usize = 400;

/// Holds `actual` to `golden/NAME.json`. The values of the `varying` fields differ from run to run.
#[track_caller]
pub fn assert_golden(name: &str, actual: &Value, varying: &[&str]) {
    let path = repository().join(format!("tests/pins/golden/{name}.json"));
    if !path.exists() && env::var_os(WRITE_VARIABLE).is_some() {
        assert!(env::var_os(BINARY_VARIABLE).is_some(), "{BINARY_VARIABLE} must name a release's binary");
        fs::write(&path, layout(&masked(actual, varying), "") + "\n").unwrap();
    }
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let broken = differences(&serde_json::from_str(&text).unwrap(), actual, "");
    assert!(broken.is_empty(), "golden/{name}.json no longer holds:\n{}", broken.join("\n"));
}

/// A line for each value of `golden` that `actual` has lost or changed.
pub fn differences(golden: &Value, actual: &Value, path: &str) -> Vec<String> {
    let holds = match (golden, actual) {
        (Value::Object(golden), Value::Object(actual)) => {
            let of_field = |(key, golden)| match actual.get(key) {
                Some(actual) => differences(golden, actual, &format!("{path}/{key}")),
                None => vec![format!("{path}/{key} is gone")],
            };
            return golden.iter().flat_map(of_field).collect();
        }
        (Value::Array(golden), Value::Array(actual)) if golden.len() == actual.len() => {
            let of_item = |index| differences(&golden[index], &actual[index], &format!("{path}/{index}"));
            return (0..golden.len()).flat_map(of_item).collect();
        }
        (Value::Array(golden), Value::Array(actual)) => {
            return vec![format!("{path} had {} items, and has {}", golden.len(), actual.len())];
        }
        _ if golden == ANYTHING => true,
        _ if golden == ANY_TEXT => actual.is_string(),
        _ if golden == ANY_TEXTS => actual.as_array().is_some_and(|all| all.iter().all(Value::is_string)),
        _ if golden == ANY_NUMBER => actual.is_number(),
        // The order of a sum may move a fraction's last digits.
        _ if golden.is_f64() && actual.is_f64() => {
            let [golden, actual] = [golden, actual].map(|number| number.as_f64().unwrap());
            (golden - actual).abs() <= golden.abs() * 1e-9
        }
        _ => golden == actual,
    };
    Vec::from_iter((!holds).then(|| format!("{path} was {golden}, and is {actual}")))
}

fn masked(value: &Value, varying: &[&str]) -> Value {
    let field = |key: &str, value: &Value| match value {
        Value::String(_) if SENTENCES.contains(&key) || varying.contains(&key) => json!(ANY_TEXT),
        Value::Array(_) if LISTS_OF_SENTENCES.contains(&key) => json!(ANY_TEXTS),
        Value::Number(_) if varying.contains(&key) => json!(ANY_NUMBER),
        _ => masked(value, varying),
    };
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key, field(key, value))).collect(),
        Value::Array(items) => items.iter().map(|item| masked(item, varying)).collect(),
        _ => value.clone(),
    }
}

/// Pins that the named fields are there, and neither their type nor their value.
pub fn unpin(value: &mut Value, fields: &[&str]) {
    match value {
        Value::Object(all) => all.iter_mut().for_each(|(key, value)| {
            if fields.contains(&&**key) { *value = json!(ANYTHING) } else { unpin(value, fields) }
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| unpin(item, fields)),
        _ => {}
    }
}

/// JSON with a line for each small part, which keeps the files short and their changes readable.
fn layout(value: &Value, indent: &str) -> String {
    let (whole, inner) = (value.to_string(), format!("{indent} "));
    let (open, parts, close): (_, Vec<_>, _) = match value {
        _ if whole.len() <= LINE_WIDTH => return whole,
        Value::Array(items) => ('[', items.iter().map(|item| layout(item, &inner)).collect(), ']'),
        Value::Object(fields) => {
            let field = |(key, value): (&String, _)| format!("{}:{}", json!(key), layout(value, &inner));
            ('{', fields.iter().map(field).collect(), '}')
        }
        _ => return whole,
    };
    let mut lines: Vec<String> = Vec::new();
    for part in parts {
        match lines.last_mut() {
            Some(line) if line.len() + part.len() < LINE_WIDTH / 3 => *line += &format!(",{part}"),
            _ => lines.push(part),
        }
    }
    format!("{open}\n{inner}{}\n{indent}{close}", lines.join(&format!(",\n{inner}")))
}

#[test]
fn only_additions_and_new_wording_pass() {
    let release = json!({"bytes": 1, "rate": 0.5, "unknown": null, "text": "a", "notes": [], "sites": [1]});
    let count_after = |key: &str, value: Option<Value>| {
        let mut changed = release.as_object().unwrap().clone();
        changed.remove(key);
        changed.extend(value.map(|value| (key.to_owned(), value)));
        differences(&masked(&release, &[]), &changed.into(), "").len()
    };
    for (key, value) in [("new", json!(1)), ("text", json!("b")), ("notes", json!(["c"]))] {
        assert_eq!(count_after(key, Some(value)), 0, "{key}");
    }
    let breaks = json!([
        ["bytes", 2],
        ["bytes", 1.0],
        ["bytes", "1"],
        ["rate", 0.5001],
        ["unknown", 0],
        ["text", null],
        ["notes", [1]],
        ["sites", []],
        ["sites", [1, 2]],
        ["sites", [2]],
        ["unknown"],
        ["text"]
    ]);
    for change in breaks.as_array().unwrap() {
        assert_eq!(count_after(change[0].as_str().unwrap(), change.get(1).cloned()), 1, "{change}");
    }
}
