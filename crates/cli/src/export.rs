//! `vramtrace export`.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use vramtrace_analysis::walk::Span;
use vramtrace_analysis::{Recording, caveats};
use vramtrace_format::{DeviceIndex, Nanos, Place, Source};
use vramtrace_interop::export::{Export, ExportError, Format, Profile};
use vramtrace_text::ClockWords;

use crate::load::{self, Loaded, ReadOptions};
use crate::parse::{self, Moment};
use crate::terminal::say;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace export run.vram --to pytorch -o run.pickle     # for pytorch.org/memory_viz
  vramtrace export run.vram --to pprof -o peak.pb.gz       # go tool pprof -http : peak.pb.gz
  vramtrace export run.vram --to pprof --profile growth -o leaks.pb.gz
  vramtrace export run.vram --to perfetto --from 10s --until 12s -o run.pftrace
  vramtrace export snapshot.pickle --to csv -o - | head")]
pub struct Arguments {
    /// A snapshot, a PyTorch snapshot or a log
    file: PathBuf,
    #[arg(long, value_enum, value_name = "FORMAT")]
    to: Target,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What a pprof profile shows [default: peak]
    #[arg(long, value_enum)]
    profile: Option<Kind>,
    /// Where to begin: peak, a mark, or a time such as 1.5s
    #[arg(long, value_name = "MOMENT", value_parser = parse::moment)]
    from: Option<Moment>,
    /// Where to stop
    #[arg(long, value_name = "MOMENT", value_parser = parse::moment)]
    until: Option<Moment>,
    /// Only this GPU
    #[arg(long, value_name = "INDEX")]
    device: Option<u32>,
    #[command(flatten)]
    reading: ReadOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Target {
    Pytorch,
    Pprof,
    Perfetto,
    Csv,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Peak,
    End,
    Growth,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { file, output, .. } = arguments;
    let format = arguments.format()?;
    let is_regular = fs::metadata(file).with_context(|| file.display().to_string())?.is_file();
    ensure!(is_regular, "{}: it is read twice, so it has to be a regular file", file.display());
    check_output(output, file, format)?;
    let moments: Vec<_> = arguments.from.iter().chain(&arguments.until).filter_map(Moment::when).collect();
    let loaded = load::load(file, &arguments.reading, &moments)?;
    let (Loaded { recording, report, symbol_notes }, device) = (&loaded, arguments.device.map(DeviceIndex));
    if let Some(index) = device {
        let is_known = report.gpus().any(|gpu| gpu.index == device)
            || report.logs.iter().any(|gpu| gpu.device.index == index);
        ensure!(is_known, "{} has nothing of GPU {}", file.display(), index.0);
    }
    let time = |moment: &Option<Moment>| {
        moment.as_ref().map(|moment| time_of(moment, recording, device)).transpose()
    };
    let span = Span {
        from: time(&arguments.from)?.unwrap_or(Span::WHOLE.from),
        to: time(&arguments.until)?.unwrap_or(Span::WHOLE.to),
    };
    ensure!(span.from <= span.to, "--from is after --until");
    if let Some(first) = recording.detail_from.filter(|first| span.to < *first) {
        bail!("the events before {} have rolled off", report.clock.moment(first.as_seconds()));
    }

    let export = Export {
        recording,
        report,
        rules: &arguments.reading.rules(),
        span,
        device,
        open: &|| load::open(file, &arguments.reading),
    };
    match write_to(output, |out| export.write(format, out)) {
        Err(ExportError::Write(error)) if error.kind() == ErrorKind::BrokenPipe => {
            return Ok(ExitCode::SUCCESS);
        }
        Err(error @ ExportError::Write(_)) => bail!("{}: {error}", output.display()),
        written => written.with_context(|| file.display().to_string())?,
    }
    let flaws = report.flaws.iter().map(|flaw| format!("INCOMPLETE: {}", caveats::flaw(flaw, report)));
    let simulated = (report.source == Source::Simulator).then(|| caveats::simulated(report).to_owned());
    let rolled_off = recording.detail_from.filter(|first| span.from < *first).map(|first| {
        format!("the single events before {} have rolled off", report.clock.moment(first.as_seconds()))
    });
    simulated
        .into_iter()
        .chain(flaws)
        .chain(rolled_off)
        .chain(report.notes.iter().chain(symbol_notes).cloned())
        .for_each(say);
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn format(&self) -> Result<Format> {
        ensure!(self.to == Target::Pprof || self.profile.is_none(), "--profile is for --to pprof");
        Ok(match (self.to, self.profile) {
            (Target::Pprof, None | Some(Kind::Peak)) => Format::Pprof(Profile::Peak),
            (Target::Pprof, Some(Kind::End)) => Format::Pprof(Profile::End),
            (Target::Pprof, Some(Kind::Growth)) => Format::Pprof(Profile::Growth),
            (Target::Pytorch, _) => Format::PyTorch,
            (Target::Perfetto, _) => Format::Perfetto,
            (Target::Csv, _) => Format::Csv,
            (Target::Json, _) => Format::Json,
        })
    }
}

/// The peak is that of the GPU with the highest.
fn time_of(moment: &Moment, recording: &Recording, device: Option<DeviceIndex>) -> Result<Nanos> {
    let is_wanted = |index: DeviceIndex| device.is_none_or(|wanted| wanted == index);
    match moment {
        Moment::End => Ok(recording.duration),
        Moment::At(when) => recording
            .moments
            .iter()
            .find(|(found, _)| found == when)
            .map(|(_, state)| state.time)
            .context("no such moment"),
        Moment::Peak => {
            let places = recording
                .summary
                .places
                .iter()
                .filter(|place| matches!(place.place, Place::Device(index) if is_wanted(index)));
            let logged =
                recording.logs.iter().filter(|(index, _)| is_wanted(**index)).filter_map(|(_, log)| {
                    Some((
                        log.peak()?,
                        Nanos((log.spread(log.memory_track())?.maximum_seconds * 1e9).round() as u64),
                    ))
                });
            let highest = places.map(|place| (place.peak.bytes, place.peak_time)).chain(logged).max();
            highest.map(|(_, time)| time).context("it has no peak")
        }
    }
}

fn check_output(output: &Path, input: &Path, format: Format) -> Result<()> {
    if output == Path::new("-") {
        let is_text = matches!(format, Format::Csv | Format::Json);
        ensure!(
            is_text || !io::stdout().is_terminal(),
            "that format is binary: give -o a file, or redirect the output"
        );
    } else if output.is_file() {
        let mut beginning = Vec::new();
        let is_snapshot = File::open(output)
            .and_then(|file| file.take(64).read_to_end(&mut beginning))
            .is_ok_and(|length| length > 0 && vramtrace_interop::is_snapshot(&beginning));
        ensure!(
            !is_snapshot && output.canonicalize()? != input.canonicalize()?,
            "-o would overwrite the recording {}",
            output.display()
        );
    }
    Ok(())
}

/// A file appears whole or not at all.
fn write_to(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<(), ExportError>,
) -> Result<(), ExportError> {
    if path == Path::new("-") {
        return write(&mut BufWriter::new(io::stdout().lock()));
    } else if path.exists() && !path.is_file() {
        return write(&mut BufWriter::new(File::options().write(true).open(path)?));
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::metadata(folder)?;
    let partial = tempfile::Builder::new().prefix(".vramtrace-").make_in(folder, create)?;
    write(&mut BufWriter::new(partial.as_file()))?;
    Ok(partial.persist(path).map(drop).map_err(|failure| failure.error)?)
}

fn create(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o644);
    options.write(true).create_new(true).open(path)
}
