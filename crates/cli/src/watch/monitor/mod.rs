//! `vramtrace monitor`.

mod alerting;
mod server;
mod sink;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use vramtrace_analysis::LogReport;
use vramtrace_analysis::log::DeviceLog;
use vramtrace_device::Wanted;
use vramtrace_format::Nanos;
use vramtrace_render::Page;
use vramtrace_text::words::{counted, seconds};
use vramtrace_watch::Look;

use super::{ENDING_SIGNALS, GpuOptions, gpus, on_signals};
use crate::{parse, report, terminal};
use alerting::{AlertOptions, Alerting};
use server::Server;
use sink::{LogOptions, Sink};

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
    /// Serve Prometheus metrics at /metrics. A port alone is on loopback
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    #[command(flatten)]
    log: LogOptions,
    #[command(flatten)]
    pub gpus: GpuOptions,
    #[command(flatten)]
    alerts: AlertOptions,
}

pub fn interval(text: &str) -> Result<Duration, String> {
    Some(parse::duration(text)?)
        .filter(|time| *time >= MIN_INTERVAL)
        .ok_or_else(|| "it must be at least 10ms".to_owned())
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut machine = arguments.gpus.open()?;
    let mut alerting = Alerting::new(&arguments.alerts, arguments.interval)?;
    let server =
        arguments.listen.as_ref().map(|address| Server::start(address, arguments.interval)).transpose()?;
    let mut sink = Sink::open(&arguments.log, server.is_some())?;
    let wanted =
        Wanted { processes: true, activity: server.is_some() || sink.wanted().activity, ..sink.wanted() };
    let (signalled, stop) = mpsc::channel();
    let mut has_been_asked = false;
    on_signals(ENDING_SIGNALS, move |signal| {
        // A second one ends it even if NVML hangs.
        if std::mem::replace(&mut has_been_asked, true) {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        let _ = signalled.send(());
    })?;

    let (began, mut summary, mut due) = (Instant::now(), Summary::default(), Duration::ZERO);
    let outcome = loop {
        let (time, look) = (Nanos(began.elapsed().as_nanos() as u64), machine.look(wanted));
        summary.add(time, &look);
        alerting.observe(time, &look);
        let written = sink.write(time, &look);
        server.iter().for_each(|server| server.publish(look.clone()));
        // Samples that there was no time for are left out, and not taken in a rush.
        due = (due + arguments.interval).max(began.elapsed());
        let is_done =
            arguments.count == Some(summary.samples) || arguments.duration.is_some_and(|limit| due > limit);
        if !matches!(written, Ok(true))
            || is_done
            || stop.recv_timeout(due.saturating_sub(began.elapsed())).is_ok()
        {
            break written.and_then(|_| sink.finish(time));
        }
    };
    terminal::tell(&summary.into_text());
    alerting.finish();
    outcome.map(|()| ExitCode::SUCCESS)
}

#[derive(Default)]
struct Summary {
    heading: String,
    samples: u64,
    time: Nanos,
    gpus: BTreeMap<u32, LogReport>,
}

impl Summary {
    fn add(&mut self, time: Nanos, look: &Look) {
        if self.samples == 0 {
            self.heading = gpus::heading(look);
        }
        (self.samples, self.time) = (self.samples + 1, time);
        for gpu in &look.gpus {
            let new = || LogReport {
                device: gpu.description(),
                log: DeviceLog::default(),
                clock: Default::default(),
            };
            self.gpus.entry(gpu.status.index).or_insert_with(new).log.add_figures(time, &gpu.telemetry());
        }
    }

    fn into_text(self) -> String {
        let mut page = Page::default();
        page.line(self.heading);
        page.line(format_args!("{} in {}", counted(self.samples, "sample"), seconds(self.time.as_seconds())));
        self.gpus.values().for_each(|gpu| report::log::summary(&mut page, gpu, usize::MAX));
        page.into_text()
    }
}
