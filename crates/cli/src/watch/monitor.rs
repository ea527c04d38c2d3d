//! `vramtrace monitor`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use vramtrace_format::{Bytes, Nanos};
use vramtrace_watch::alerts::Rules;
use vramtrace_watch::fields::Field;
use vramtrace_watch::monitor::{LogFormat, LogOptions, Monitor, Options, Schedule};

use super::{ENDING_SIGNALS, GpuOptions, on_signals};
use crate::{parse, terminal};

const MIN_INTERVAL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vramtrace monitor --duration 8h -o night.vram   # for report and view
  vramtrace monitor --interval 200ms --count 50 --fields index,used,power
  vramtrace monitor --listen 0.0.0.0:9400
  vramtrace monitor -o gpus.csv --alert-memory 90% --alert-growth --on-alert ./page-me.sh")]
pub struct Arguments {
    /// The time between samples
    #[arg(short, long, value_name = "TIME", value_parser = interval, default_value = "1s")]
    interval: Duration,
    /// Stop after this many samples
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    duration: Option<Duration>,
    /// Serve Prometheus metrics at /metrics. A port alone listens on 127.0.0.1
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    #[command(flatten)]
    log: LogArguments,
    #[command(flatten)]
    pub gpus: GpuOptions,
    #[command(flatten)]
    alerts: AlertArguments,
}

#[derive(clap::Args)]
struct LogArguments {
    /// The log: a .csv, .jsonl or .vram file [default: standard output, or no log with --listen]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The log's format [default: by the file's extension, or else csv]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The fields to log, separated by commas. `vramtrace gpus --all` shows their names
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    fields: Vec<Field>,
    /// In CSV, write a row for each process instead of each GPU
    #[arg(long, conflicts_with = "fields")]
    processes: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Csv,
    Jsonl,
    Vram,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Alerts")]
struct AlertArguments {
    /// Alert when more than this share of a GPU's memory is used, as in 90%
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    alert_memory: Option<f64>,
    /// Alert when a GPU is hotter than this
    #[arg(long, value_name = "CELSIUS", value_parser = |text: &str| text.trim_end_matches(['C', 'c', '°', ' ']).parse::<u32>())]
    alert_temperature: Option<u32>,
    /// Alert when a GPU's memory use rises steadily for this long [default: 10min]
    #[arg(long, value_name = "TIME", value_parser = parse::duration, num_args = 0..=1, default_missing_value = "10min")]
    alert_growth: Option<Duration>,
    /// Alert when a GPU is idle while it holds this much memory [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size, num_args = 0..=1, default_missing_value = "1GiB")]
    alert_idle: Option<Bytes>,
    /// How long a condition must last before its alert fires, and be gone before the alert clears
    #[arg(long, value_name = "TIME", value_parser = parse::duration, default_value = "30s")]
    hold: Duration,
    /// A shell command to run when an alert fires or clears. The details are in the variables VRAMTRACE_ALERT and VRAMTRACE_ALERT_*
    #[arg(long, value_name = "COMMAND")]
    on_alert: Option<String>,
}

/// Without its sign, a number up to 1 is a share.
fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim().parse::<f64>().ok();
    let scaled =
        number.map(|number| if number <= 1.0 && !text.contains('%') { number * 100.0 } else { number });
    scaled
        .filter(|percent| *percent > 0.0 && *percent < 100.0)
        .ok_or_else(|| "expected a share between 0% and 100%, such as 90%".to_owned())
}

pub fn interval(text: &str) -> Result<Duration, String> {
    Some(parse::duration(text)?)
        .filter(|time| *time >= MIN_INTERVAL)
        .ok_or_else(|| "the interval must be at least 10ms".to_owned())
}

impl Arguments {
    fn options(&self) -> Options {
        let (log, alerts, nanos) = (&self.log, &self.alerts, |time: Duration| Nanos(time.as_nanos() as u64));
        let format = |format| match format {
            Format::Csv => LogFormat::Csv,
            Format::Jsonl => LogFormat::Jsonl,
            Format::Vram => LogFormat::Vram,
        };
        Options {
            schedule: Schedule {
                interval: self.interval,
                max_samples: self.count,
                max_duration: self.duration,
            },
            log: LogOptions {
                output: log.output.clone(),
                format: log.format.map(format),
                fields: log.fields.clone(),
                is_by_process: log.processes,
            },
            listen: self.listen.clone(),
            alerts: Rules {
                memory_percent: alerts.alert_memory,
                temperature_celsius: alerts.alert_temperature,
                growth_window: alerts.alert_growth.map(nanos),
                idle_bytes: alerts.alert_idle,
                hold: nanos(alerts.hold),
            },
            on_alert: alerts.on_alert.clone(),
        }
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut monitor =
        Monitor::start(arguments.gpus.open()?, arguments.options(), |news| terminal::say(news))?;
    let (signalled, stop) = mpsc::channel();
    let mut has_been_asked = false;
    on_signals(ENDING_SIGNALS, move |signal| {
        // A second one ends it even if NVML hangs.
        if std::mem::replace(&mut has_been_asked, true) {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        let _ = signalled.send(());
    })?;

    let outcome = monitor.run(&stop);
    terminal::tell(&monitor.summary());
    monitor.finish();
    Ok(outcome.map(|()| ExitCode::SUCCESS)?)
}
