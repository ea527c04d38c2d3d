//! The user's own estimate, from a TOML or JSON file.

use serde_json::{Map, Value};
use vramtrace_format::{Bytes, Tag};
use vramtrace_text::words;

use crate::{Component, Expectation, Part, Problem, Subject};

const TOTAL: &str = "total";
const MAX_PARTS: usize = 256;
const MAX_BYTES: Bytes = Bytes(1 << 50);
/// A smaller number without a unit was meant as GB or MB.
const MIN_BARE_BYTES: u64 = 1024;

pub fn from_toml(text: &str) -> Result<Map<String, Value>, Problem> {
    toml::from_str(text).map_err(|error| {
        let line =
            error.span().and_then(|span| text.get(..span.start)).map(|before| before.split('\n').count());
        let place = line.map_or(String::new(), |line| format!(" on line {line}"));
        Problem::Syntax {
            language: "TOML",
            cause: format!("{}{place}. A line looks like: weights = \"3.2 GB\"", error.message().trim_end()),
        }
    })
}

pub fn expectation(keys: &Map<String, Value>) -> Result<Expectation, Problem> {
    let mut expectation = Expectation::default();
    for (key, value) in keys.iter().filter(|(_, value)| !value.is_null()) {
        if key == TOTAL {
            expectation.total = Some(size(key, value)?);
        } else if let Value::Object(values) = value {
            for (name, value) in values.iter().filter(|(_, value)| !value.is_null()) {
                add(
                    &mut expectation,
                    Subject::Tag(Tag::new(key, name)),
                    size(&format!("{key}.{name}"), value)?,
                )?;
            }
        } else {
            let subject = match key.split_once('=') {
                Some((key, value)) => Subject::Tag(Tag::new(key.trim(), value.trim())),
                None => Component::named(key).map_or(Subject::Value(key.clone()), Subject::Component),
            };
            add(&mut expectation, subject, size(key, value)?)?;
        }
    }
    expectation.parts.sort_by_key(|part| part.subject.component().ok_or(()));
    if expectation == Expectation::default() { Err(Problem::Empty) } else { Ok(expectation) }
}

fn add(expectation: &mut Expectation, subject: Subject, bytes: Bytes) -> Result<(), Problem> {
    if expectation.parts.len() >= MAX_PARTS {
        return Err(Problem::bad_value("the number of parts", "larger", format!("at most {MAX_PARTS}")));
    }
    if expectation.parts.iter().any(|part| part.subject == subject) {
        return Err(Problem::bad_value(&subject.to_string(), "there twice", "given once"));
    }
    expectation.parts.push(Part { subject, bytes, blocks: None });
    Ok(())
}

fn size(key: &str, value: &Value) -> Result<Bytes, Problem> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let lacks_unit = text.trim().parse().is_ok_and(|bare: f64| bare > 0.0 && bare < MIN_BARE_BYTES as f64);
    words::parse_bytes(&text).filter(|bytes| *bytes <= MAX_BYTES && !lacks_unit).ok_or_else(|| {
        Problem::bad_value(key, value, "a size with its unit, such as \"1.5 GiB\", up to 1 PiB")
    })
}
