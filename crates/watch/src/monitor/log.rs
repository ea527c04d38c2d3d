//! The log. Each sample goes out in one write, so a monitor that is killed leaves whole rows.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use vramtrace_device::Wanted;
use vramtrace_format::{
    Chunk, Definitions, EncodeError, Encoder, End, Event, EventIndex, EventRun, Nanos, Note, Process, Source,
};
use vramtrace_text::words::inert_json;

use crate::fields::Field;
use crate::rows::{self, Csv, Object};
use crate::{Gpu, Look};

const USUAL_FIELDS: [&str; 17] = [
    "index",
    "uuid",
    "used",
    "reserved",
    "total",
    "utilisation",
    "memory_utilisation",
    "temperature",
    "power",
    "sm_clock",
    "throttle_reasons",
    "sm_activity",
    "sm_occupancy",
    "memory_bandwidth",
    "mig_instances",
    "processes",
    "error",
];

pub struct LogOptions {
    /// `None` or `-` for standard output.
    pub output: Option<PathBuf>,
    /// `None` to go by the file's name.
    pub format: Option<LogFormat>,
    /// Empty for the usual ones.
    pub fields: Vec<Field>,
    /// A row for each process, and not for each GPU.
    pub is_by_process: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LogFormat {
    Csv,
    Jsonl,
    Vram,
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("--processes is only for CSV: the other formats always list the processes")]
    ProcessesNeedCsv,
    #[error("--fields is only for CSV and JSON Lines: a .vram log always has the same fields")]
    FieldsInVram,
    #[error("a .vram log cannot go to standard output: name a file with -o")]
    VramNeedsFile,
    #[error("cannot log to {}", .0.display())]
    Create(PathBuf, #[source] io::Error),
    #[error("cannot write to {0}")]
    Write(String, #[source] io::Error),
    #[error(transparent)]
    Encode(#[from] EncodeError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

enum Target {
    File(PathBuf, File),
    StandardOutput,
    Nowhere,
}

pub struct Log {
    target: Target,
    format: LogFormat,
    fields: Vec<Field>,
    is_by_process: bool,
    encoder: Encoder,
    /// `None` until the first sample.
    source: Option<Source>,
    events: EventIndex,
}

impl Log {
    pub fn open(options: &LogOptions, is_serving: bool, say: fn(&str)) -> Result<Self, LogError> {
        let path = options.output.as_deref().filter(|path| *path != Path::new("-"));
        let format = options.format.unwrap_or(match path.and_then(|path| path.extension()?.to_str()) {
            Some("vram") => LogFormat::Vram,
            Some("jsonl" | "ndjson" | "json") => LogFormat::Jsonl,
            _ => LogFormat::Csv,
        });
        if format != LogFormat::Csv && options.is_by_process {
            return Err(LogError::ProcessesNeedCsv);
        }
        if format == LogFormat::Vram && !options.fields.is_empty() {
            return Err(LogError::FieldsInVram);
        }
        let target = match path {
            Some(path) => {
                let file = create(path, say).map_err(|cause| LogError::Create(path.to_owned(), cause))?;
                Target::File(path.to_owned(), file)
            }
            None if format == LogFormat::Vram => return Err(LogError::VramNeedsFile),
            None if is_serving && options.output.is_none() && options.format.is_none() => Target::Nowhere,
            None => Target::StandardOutput,
        };
        let fields = if options.fields.is_empty() {
            Field::named(USUAL_FIELDS).to_vec()
        } else {
            options.fields.clone()
        };
        Ok(Self {
            target,
            format,
            fields,
            is_by_process: options.is_by_process,
            encoder: Encoder::default(),
            source: None,
            events: EventIndex(0),
        })
    }

    pub fn wanted(&self) -> Wanted {
        if self.format == LogFormat::Vram || self.is_by_process {
            Wanted::default()
        } else {
            Field::wanted(&self.fields)
        }
    }

    /// False if whoever was reading has had enough.
    pub fn write(&mut self, time: Nanos, look: &Look) -> Result<bool, LogError> {
        let is_first = self.source.replace(look.source).is_none();
        let bytes = match self.format {
            _ if matches!(self.target, Target::Nowhere) => return Ok(true),
            LogFormat::Csv => {
                let csv = if self.is_by_process { Csv::Processes } else { Csv::Gpus(&self.fields) };
                [if is_first { csv.header() } else { String::new() }, csv.rows(look)].concat().into_bytes()
            }
            LogFormat::Jsonl => look
                .gpus
                .iter()
                .map(|gpu| self.json_line(look, gpu))
                .collect::<Result<String, _>>()?
                .into_bytes(),
            LogFormat::Vram => self.chunks(time, look, is_first)?,
        };
        self.put(&bytes)
    }

    pub fn finish(&mut self, time: Nanos) -> Result<(), LogError> {
        let (LogFormat::Vram, Some(source)) = (self.format, self.source) else { return Ok(()) };
        let mut bytes = Vec::new();
        self.encoder.encode(source, &Chunk::End(End { time, events: self.events }), &mut bytes)?;
        self.put(&bytes).map(drop)
    }

    fn json_line(&self, look: &Look, gpu: &Gpu) -> serde_json::Result<String> {
        let start = vec![("time", rows::timestamp(look).into()), ("source", look.source.name().into())];
        let row = Object([start, Object::of(&self.fields, look, gpu).0].concat());
        Ok(inert_json(serde_json::to_string(&row)?) + "\n")
    }

    fn chunks(&mut self, time: Nanos, look: &Look, is_first: bool) -> Result<Vec<u8>, LogError> {
        let (mut bytes, mut chunks) = (Vec::new(), Vec::new());
        if is_first {
            bytes.extend(vramtrace_format::file_header());
            chunks.push(Chunk::Process(Process {
                pid: std::process::id(),
                program: Some("vramtrace monitor".to_owned()),
                started_unix_ns: look
                    .time
                    .duration_since(std::time::UNIX_EPOCH)
                    .map_or(0, |since| since.as_nanos() as u64),
                recorder_version: env!("CARGO_PKG_VERSION").to_owned(),
                max_size: None,
            }));
            chunks.push(Chunk::Definitions(Definitions {
                devices: look.gpus.iter().map(Gpu::description).collect(),
                ..Definitions::default()
            }));
        }
        let events = look
            .gpus
            .iter()
            .map(|gpu| Event::Note(time, Box::new(Note::Telemetry(gpu.telemetry()))))
            .collect();
        chunks.push(Chunk::Events(EventRun { first: self.events, events }));
        self.events += EventIndex(look.gpus.len() as u64);
        chunks.iter().try_for_each(|chunk| self.encoder.encode(look.source, chunk, &mut bytes))?;
        Ok(bytes)
    }

    fn put(&self, bytes: &[u8]) -> Result<bool, LogError> {
        let (written, name) = match &self.target {
            Target::File(path, file) => {
                (vramtrace_store::write::append(file, bytes), path.display().to_string())
            }
            Target::StandardOutput => (io::stdout().write_all(bytes), "standard output".to_owned()),
            Target::Nowhere => return Ok(true),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
            written => written.map(|()| true).map_err(|cause| LogError::Write(name, cause)),
        }
    }
}

/// An earlier log is set aside, as an earlier recording is.
fn create(path: &Path, say: fn(&str)) -> io::Result<File> {
    let path = &vramtrace_store::write::follow_links(path);
    if let Some(earlier) = vramtrace_store::write::set_aside(path)? {
        say(&format!("the earlier {} is now {}", path.display(), earlier.display()));
    }
    File::options().append(true).create(true).mode(0o644).open(path)
}
