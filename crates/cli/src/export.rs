//! `vramtrace export`.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use vramtrace_analysis::Moment;
use vramtrace_export::{Export, ExportError, Format, Profile};
use vramtrace_format::DeviceIndex;
use vramtrace_render::document;
use vramtrace_render::sentences::caveats;
use vramtrace_store::read::holds_snapshot;

use crate::load::{Loaded, Passes, ReadOptions};
use crate::share::Sharing;
use crate::terminal::say;
use crate::{parse, progress};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace export run.vram --to html -o run.html          # one page that opens offline
  vramtrace export run.vram --to markdown --baseline main.vram -o -
  vramtrace export run.vram --to pytorch -o run.pickle     # for pytorch.org/memory_viz
  vramtrace export run.vram --to pprof -o peak.pb.gz       # go tool pprof -http : peak.pb.gz
  vramtrace export run.vram --to pprof --profile growth -o leaks.pb.gz
  vramtrace export run.vram --to perfetto --from 10s --until 12s -o run.pftrace
  vramtrace export snapshot.pickle --to csv -o - | head")]
pub struct Arguments {
    /// A recording, a PyTorch snapshot or a log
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
    /// An earlier recording to compare with, in HTML or Markdown
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Leave the text of source lines out of HTML or Markdown
    #[arg(long)]
    no_source: bool,
    #[command(flatten)]
    reading: ReadOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Target {
    Html,
    Markdown,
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
    for input in [file].into_iter().chain(&arguments.baseline) {
        check_output(output, input, format)?;
    }
    let Some(format) = format else { return arguments.share() };
    let moments: Vec<_> =
        arguments.from.iter().chain(&arguments.until).filter_map(Moment::when).cloned().collect();
    let input = arguments.reading.input(file, Passes::Several)?;
    let loaded = arguments.reading.load(&input, &moments)?;
    let (Loaded { recording, report, symbol_notes }, device) = (&loaded, arguments.device.map(DeviceIndex));
    let span = vramtrace_export::span_between(recording, report, device, [&arguments.from, &arguments.until])
        .with_context(|| file.display().to_string())?;
    let export = Export {
        recording,
        report,
        rules: &arguments.reading.rules(),
        span,
        device,
        open: &|| input.items(progress::of_reading(file)),
    };
    match write_to(output, |out| export.write(format, out)) {
        Err(ExportError::Write(error)) if error.kind() == ErrorKind::BrokenPipe => {
            return Ok(ExitCode::SUCCESS);
        }
        Err(error @ ExportError::Write(_)) => bail!("{}: {error}", output.display()),
        written => written.with_context(|| file.display().to_string())?,
    }
    caveats::warnings(report)
        .chain(export.rolled_off().map(|why| why.to_string()))
        .chain(caveats::notes(report).iter().chain(symbol_notes).cloned())
        .for_each(say);
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    /// `None` for a document.
    fn format(&self) -> Result<Option<Format>> {
        ensure!(self.to == Target::Pprof || self.profile.is_none(), "--profile is for --to pprof");
        let format = match (self.to, self.profile) {
            (Target::Html | Target::Markdown, _) => {
                ensure!(
                    self.from.is_none() && self.until.is_none(),
                    "HTML and Markdown cover the whole run: leave out --from and --until"
                );
                return Ok(None);
            }
            (Target::Pprof, None | Some(Kind::Peak)) => Format::Pprof(Profile::Peak),
            (Target::Pprof, Some(Kind::End)) => Format::Pprof(Profile::End),
            (Target::Pprof, Some(Kind::Growth)) => Format::Pprof(Profile::Growth),
            (Target::Pytorch, _) => Format::PyTorch,
            (Target::Perfetto, _) => Format::Perfetto,
            (Target::Csv, _) => Format::Csv,
            (Target::Json, _) => Format::Json,
        };
        ensure!(
            self.baseline.is_none() && !self.no_source,
            "--baseline and --no-source are for --to html and --to markdown"
        );
        Ok(Some(format))
    }

    fn share(&self) -> Result<ExitCode> {
        let (baseline, device) = (self.baseline.as_deref(), self.device.map(DeviceIndex));
        let sharing = Sharing {
            file: &self.file,
            baseline,
            device,
            has_source: !self.no_source,
            reading: &self.reading,
        };
        let text =
            sharing.document(if self.to == Target::Html { document::html } else { document::markdown })?;
        match write_to(&self.output, |out| Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)) {
            Err(ExportError::Write(error)) if error.kind() == ErrorKind::BrokenPipe => {}
            written => written.with_context(|| self.output.display().to_string())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn check_output(output: &Path, input: &Path, format: Option<Format>) -> Result<()> {
    if output == Path::new("-") {
        let is_text = matches!(format, None | Some(Format::Csv | Format::Json));
        ensure!(
            is_text || !io::stdout().is_terminal(),
            "that format is binary: give -o a file, or redirect the output"
        );
    } else if output.is_file() {
        ensure!(
            !holds_snapshot(output) && Some(output.canonicalize()?) != input.canonicalize().ok(),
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
