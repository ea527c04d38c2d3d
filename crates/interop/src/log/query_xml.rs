//! `nvidia-smi -q -x`: one XML document after another, with whatever a script printed between them.

use quick_xml::events::{BytesStart, Event};

use super::LogError;
use super::columns::letters;
use super::lines::Line;
use super::parser::{Output, Parser};
use super::query::{MAX_DEPTH, Section};
use super::stamps::Stamp;
use crate::ImportError;

const ROOT: &str = "nvidiasmilog";
/// Far more than is kept of a name.
const MAX_VALUE_BYTES: usize = 4096;

#[derive(Default)]
pub struct QueryXml {
    stamp: Option<Stamp>,
    section: Option<Section>,
    path: Vec<String>,
    /// The innermost element's text so far, with its entities.
    value: String,
}

pub fn is_banner(text: &str) -> bool {
    text.starts_with('<') && text.contains("<nvidia_smi_log")
}

impl Parser for QueryXml {
    fn take(&mut self, line: &Line, output: &mut Output) -> Result<(), ImportError> {
        if self.path.is_empty() && !is_banner(line.text.trim()) {
            output.pass_over(line);
            return Ok(());
        }
        // Line by line, so that a damaged one costs no more than itself.
        let mut reader = quick_xml::Reader::from_str(&line.text);
        let config = reader.config_mut();
        (config.check_end_names, config.allow_unmatched_ends, config.allow_dangling_amp) =
            (false, true, true);
        loop {
            match reader.read_event() {
                Ok(Event::Start(element)) => self.open(line.number, &element, output)?,
                Ok(Event::End(element)) => self.close(&name_of(element.name().as_ref()), output)?,
                Ok(Event::Text(text)) => self.append(&String::from_utf8_lossy(&text)),
                Ok(Event::GeneralRef(name)) => self.append(&format!("&{};", String::from_utf8_lossy(&name))),
                Ok(Event::Eof) => return Ok(()),
                Ok(_) => {}
                Err(_) => {
                    output.leave_damaged(line);
                    return Ok(());
                }
            }
        }
    }

    fn finish(&mut self, output: &mut Output) -> Result<(), ImportError> {
        output.is_cut |= !self.path.is_empty();
        self.section.take().into_iter().for_each(|section| section.end(false, output));
        Ok(())
    }
}

impl QueryXml {
    fn open(&mut self, line: u64, element: &BytesStart<'_>, output: &mut Output) -> Result<(), LogError> {
        let name = name_of(element.name().as_ref());
        if name == ROOT {
            if !self.path.is_empty() {
                output.leave_unread(line);
            }
            self.section.take().into_iter().for_each(|section| section.end(false, output));
            self.path.clear();
            self.stamp = None;
        } else if name == "gpu" && self.path.len() == 1 {
            let id = element.try_get_attribute("id").ok().flatten().map(|id| id.value).unwrap_or_default();
            self.section = Some(Section::new(line, self.stamp, &String::from_utf8_lossy(&id)));
        } else if self.path.len() == MAX_DEPTH {
            return Err(LogError::TooMany { line, what: "levels", limit: MAX_DEPTH });
        }
        self.path.push(name);
        self.value.clear();
        Ok(())
    }

    fn append(&mut self, text: &str) {
        if self.value.len() < MAX_VALUE_BYTES {
            self.value += text;
        }
    }

    fn close(&mut self, name: &str, output: &mut Output) -> Result<(), LogError> {
        let Some(depth) = self.path.iter().rposition(|open| open == name) else { return Ok(()) };
        let raw = std::mem::take(&mut self.value);
        let value = quick_xml::escape::unescape(raw.trim()).unwrap_or(raw.trim().into());
        match (depth, &mut self.section) {
            (1, None) if name == "timestamp" => self.stamp = Stamp::parse(&value),
            (0 | 1, section) => section.take().into_iter().for_each(|section| section.end(true, output)),
            (_, Some(section)) => section.set(&self.path[2..=depth], &value)?,
            (_, None) => {}
        }
        self.path.truncate(depth);
        Ok(())
    }
}

fn name_of(bytes: &[u8]) -> String {
    letters(&String::from_utf8_lossy(bytes))
}
