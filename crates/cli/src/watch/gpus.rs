//! `vramtrace gpus`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use vramtrace_analysis::caveats;
use vramtrace_device::Wanted;
use vramtrace_format::{Bytes, Source};
use vramtrace_render::Page;
use vramtrace_text::columns;
use vramtrace_text::words::bytes;
use vramtrace_watch::fields::{Field, Unit};
use vramtrace_watch::{Gpu, Look};

use super::GpuOptions;
use super::rows::{self, Csv, Object};

use crate::terminal;

const SCHEMA: u32 = 1;
/// GPM compares two readings that are over 100 ms apart.
const GPM_PAUSE: Duration = Duration::from_millis(110);
const NAME_WIDTH: usize = 22;
const COMMAND_WIDTH: usize = 44;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace gpus
  vramtrace gpus --all --devices 0
  vramtrace gpus --csv --fields index,used,temperature
  vramtrace gpus --csv --processes")]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// The fields to print, with commas. --all shows their names
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    fields: Vec<Field>,
    /// Print every field, one on each line
    #[arg(short, long, conflicts_with = "fields")]
    all: bool,
    /// A row for each process, and not for each GPU
    #[arg(long, requires = "csv", conflicts_with = "fields")]
    processes: bool,
    #[command(flatten)]
    pub gpus: GpuOptions,
}

#[derive(Serialize)]
struct Document {
    schema: u32,
    source: Source,
    time: String,
    devices: Vec<Object>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let fields = if arguments.fields.is_empty() { Field::all().collect() } else { arguments.fields.clone() };
    let is_compact = arguments.fields.is_empty() && !(arguments.json || arguments.csv || arguments.all);
    let wanted = if is_compact || arguments.processes {
        Wanted { processes: true, ..Wanted::default() }
    } else {
        Field::wanted(&fields)
    };
    let mut machine = arguments.gpus.open()?;
    if wanted.activity {
        machine.look(Wanted { activity: true, ..Wanted::default() });
        std::thread::sleep(GPM_PAUSE);
    }
    let look = machine.look(wanted);
    let output = if arguments.json {
        let devices = look.gpus.iter().map(|gpu| Object::of(&fields, &look, gpu)).collect();
        terminal::inert_json(&Document {
            schema: SCHEMA,
            source: look.source,
            time: rows::timestamp(&look),
            devices,
        })?
    } else if arguments.csv {
        let csv = if arguments.processes { Csv::Processes } else { Csv::Gpus(&fields) };
        csv.header() + &csv.rows(&look)
    } else {
        let mut page = Page::default();
        page.line(heading(&look));
        match (is_compact, arguments.all) {
            (true, _) => compact(&mut page, &look),
            (_, true) => look.gpus.iter().for_each(|gpu| in_full(&mut page, &look, gpu)),
            _ => chosen(&mut page, &look, &fields),
        }
        page.into_text()
    };
    terminal::print(&output).context("cannot write the list")?;
    Ok(ExitCode::SUCCESS)
}

pub fn heading(look: &Look) -> String {
    let [driver, cuda] = [look.driver_version.clone(), look.cuda_version_text()]
        .map(|version| version.unwrap_or("unknown".to_owned()));
    match look.source {
        Source::Simulator => caveats::SIMULATED_GPUS.to_owned(),
        _ => format!("Driver {driver}, CUDA {cuda}"),
    }
}

fn compact(page: &mut Page, look: &Look) {
    let figures = Field::named(["used", "total", "utilisation", "temperature", "power"]);
    let row = |gpu: &Gpu| {
        let name = columns::clipped(
            gpu.status.name.as_deref().unwrap_or("unknown").trim_start_matches("NVIDIA "),
            NAME_WIDTH,
        );
        [gpu.status.index.to_string(), name]
            .into_iter()
            .chain(figures.map(|field| field.spelled(look, gpu)))
            .collect()
    };
    let titles = ["GPU", "Name", "Used", "Total", "Busy", "Temp", "Power"].map(str::to_owned).to_vec();
    let lines = columns::table_lines(
        &[titles].into_iter().chain(look.gpus.iter().map(row)).collect::<Vec<_>>(),
        |column| column != 1,
    );
    page.line(&lines[0]);
    for (gpu, line) in look.gpus.iter().zip(&lines[1..]) {
        page.line(line);
        details(page, gpu, COMMAND_WIDTH);
    }
}

fn in_full(page: &mut Page, look: &Look, gpu: &Gpu) {
    page.gap();
    page.table(
        &Field::all()
            .map(|field| vec![field.name().to_owned(), field.spelled(look, gpu)])
            .collect::<Vec<_>>(),
        |_| false,
    );
    details(page, gpu, usize::MAX);
}

fn chosen(page: &mut Page, look: &Look, fields: &[Field]) {
    let titles = fields.iter().map(|field| field.name().to_owned()).collect();
    let rows = look.gpus.iter().map(|gpu| fields.iter().map(|field| field.spelled(look, gpu)).collect());
    page.table(&[titles].into_iter().chain(rows).collect::<Vec<_>>(), |column| {
        !matches!(fields[column].unit(), Unit::Plain | Unit::Trouble)
    });
}

/// What is wrong with it, its instances and its processes.
fn details(page: &mut Page, gpu: &Gpu, command_width: usize) {
    let size = |size: Option<Bytes>| size.map_or("unknown".to_owned(), bytes);
    match (&gpu.status.trouble, gpu.status.throttle.filter(|throttle| throttle.is_harmful())) {
        (Some(trouble), _) => page.line(format_args!("     It cannot be read: {trouble}.")),
        (None, Some(throttle)) => {
            page.line(format_args!("     It is slowed down: {}.", throttle.names().join(", ")))
        }
        (None, None) => {}
    }
    if gpu.processes.is_none() && gpu.status.trouble.is_none() {
        page.line("     Its processes are unknown.");
    }
    for instance in &gpu.status.instances {
        let [used, total] =
            [instance.memory.map(|own| own.used_bytes), instance.memory.map(|own| own.total_bytes)]
                .map(|own| size(own.map(Bytes)));
        page.line(format_args!(
            "     {}: {used} of {total}",
            instance.uuid.as_deref().unwrap_or("A MIG instance")
        ));
    }
    for process in gpu.processes() {
        let (user, command) = process.user_and_command();
        page.line(format_args!(
            "{:>12}  {:<8} {:>11}  {}",
            process.pid,
            columns::clipped(user, 8),
            size(process.used),
            columns::clipped(command, command_width)
        ));
    }
}
