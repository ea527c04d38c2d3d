//! The log. Each sample goes out in one write, so a monitor that is killed leaves whole rows.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use vramtrace_device::Wanted;
use vramtrace_format::{
    Chunk, Definitions, Encoder, End, Event, EventIndex, EventRun, Nanos, Note, Process, Source,
};
use vramtrace_watch::fields::Field;
use vramtrace_watch::{Gpu, Look};

use crate::terminal::{self, say};
use crate::watch::rows::{self, Csv, Object};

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

#[derive(clap::Args)]
pub struct LogOptions {
    /// The log: a .csv, .jsonl or .vram file [default: standard output, unless it listens]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: by the file's name, else csv]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The fields to log, with commas. `vramtrace gpus --all` shows their names
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    fields: Vec<Field>,
    /// In CSV, a row for each process, and not for each GPU
    #[arg(long, conflicts_with = "fields")]
    processes: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Jsonl,
    Vram,
}

enum Target {
    File(PathBuf, File),
    StandardOutput,
    Nowhere,
}

pub struct Sink {
    target: Target,
    format: Format,
    fields: Vec<Field>,
    is_by_process: bool,
    encoder: Encoder,
    /// `None` until the first sample.
    source: Option<Source>,
    events: EventIndex,
}

impl Sink {
    pub fn open(options: &LogOptions, is_serving: bool) -> Result<Self> {
        let path = options.output.as_deref().filter(|path| *path != Path::new("-"));
        let format = options.format.unwrap_or(match path.and_then(|path| path.extension()?.to_str()) {
            Some("vram") => Format::Vram,
            Some("jsonl" | "ndjson" | "json") => Format::Jsonl,
            _ => Format::Csv,
        });
        ensure!(
            format == Format::Csv || !options.processes,
            "--processes is for CSV: the other formats have them anyway"
        );
        ensure!(format != Format::Vram || options.fields.is_empty(), "--fields is for CSV and JSON Lines");
        let target = match path {
            Some(path) => Target::File(
                path.to_owned(),
                create(path).with_context(|| format!("cannot log to {}", path.display()))?,
            ),
            None if format == Format::Vram => bail!("a .vram log needs a file: give -o"),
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
            is_by_process: options.processes,
            encoder: Encoder::default(),
            source: None,
            events: EventIndex(0),
        })
    }

    pub fn wanted(&self) -> Wanted {
        if self.format == Format::Vram || self.is_by_process {
            Wanted::default()
        } else {
            Field::wanted(&self.fields)
        }
    }

    /// False if whoever was reading has had enough.
    pub fn write(&mut self, time: Nanos, look: &Look) -> Result<bool> {
        let is_first = self.source.replace(look.source).is_none();
        let bytes = match self.format {
            _ if matches!(self.target, Target::Nowhere) => return Ok(true),
            Format::Csv => {
                let csv = if self.is_by_process { Csv::Processes } else { Csv::Gpus(&self.fields) };
                [if is_first { csv.header() } else { String::new() }, csv.rows(look)].concat().into_bytes()
            }
            Format::Jsonl => look
                .gpus
                .iter()
                .map(|gpu| self.json_line(look, gpu))
                .collect::<Result<String, _>>()?
                .into_bytes(),
            Format::Vram => self.chunks(time, look, is_first)?,
        };
        self.put(&bytes)
    }

    pub fn finish(&mut self, time: Nanos) -> Result<()> {
        let (Format::Vram, Some(source)) = (self.format, self.source) else { return Ok(()) };
        let mut bytes = Vec::new();
        self.encoder.encode(source, &Chunk::End(End { time, events: self.events }), &mut bytes)?;
        self.put(&bytes).map(drop)
    }

    fn json_line(&self, look: &Look, gpu: &Gpu) -> serde_json::Result<String> {
        let start = vec![("time", rows::timestamp(look).into()), ("source", look.source.name().into())];
        terminal::inert_json_line(&Object([start, Object::of(&self.fields, look, gpu).0].concat()))
    }

    fn chunks(&mut self, time: Nanos, look: &Look, is_first: bool) -> Result<Vec<u8>> {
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

    fn put(&self, bytes: &[u8]) -> Result<bool> {
        let (written, name) = match &self.target {
            Target::File(path, file) => (vramtrace_store::append(file, bytes), path.display().to_string()),
            Target::StandardOutput => (io::stdout().write_all(bytes), "standard output".to_owned()),
            Target::Nowhere => return Ok(true),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
            written => written.map(|()| true).with_context(|| format!("cannot write to {name}")),
        }
    }
}

/// An earlier log is set aside, as an earlier recording is.
fn create(path: &Path) -> io::Result<File> {
    let path = &vramtrace::launch::follow_links(path);
    if let Some(earlier) = vramtrace::launch::set_aside(path)? {
        say(format_args!("the earlier {} is now {}", path.display(), earlier.display()));
    }
    File::options().append(true).create(true).mode(0o644).open(path)
}
