//! Samples the GPUs at an interval, and hands each sample to the log, the alerts and the server.

mod dispatch;
mod log;
mod server;
mod summary;

use std::io;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use vramtrace_device::Wanted;
use vramtrace_format::Nanos;

pub use log::{LogError, LogFormat, LogOptions};

use crate::Machine;
use crate::alerts::Rules;
use dispatch::Dispatcher;
use log::Log;
use server::Server;
use summary::Summary;

/// Growth is judged by comparing parts of its window, and each part needs samples.
const MIN_SAMPLES_PER_WINDOW: u32 = 10;

pub struct Options {
    pub schedule: Schedule,
    pub log: LogOptions,
    /// Where to serve Prometheus metrics. A port alone is on loopback.
    pub listen: Option<String>,
    pub alerts: Rules,
    /// A shell command to run for each alert.
    pub on_alert: Option<String>,
}

pub struct Schedule {
    pub interval: Duration,
    pub max_samples: Option<u64>,
    pub max_duration: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the time for --alert-growth must be at least {MIN_SAMPLES_PER_WINDOW} times --interval")]
    GrowthWindowTooShort,
    #[error("cannot listen on {0}")]
    Listen(String, #[source] io::Error),
    #[error(transparent)]
    Log(#[from] LogError),
}

pub struct Monitor {
    machine: Machine,
    schedule: Schedule,
    log: Log,
    server: Option<Server>,
    dispatcher: Dispatcher,
    summary: Summary,
}

impl Monitor {
    /// Opens the port and the log. Alerts and other news for the user go to `say`, a line at a time.
    pub fn start(machine: Machine, options: Options, say: fn(&str)) -> Result<Self, StartError> {
        let Options { schedule, log, listen, alerts, on_alert } = options;
        let shortest_window = schedule.interval * MIN_SAMPLES_PER_WINDOW;
        if alerts.growth_window.is_some_and(|window| Duration::from_nanos(window.0) < shortest_window) {
            return Err(StartError::GrowthWindowTooShort);
        }
        let serve = |address: String| {
            Server::start(&address, schedule.interval).map_err(|cause| StartError::Listen(address, cause))
        };
        let server = listen.map(serve).transpose()?;
        server.iter().for_each(|server| say(&format!("serving http://{}/metrics", server.address)));
        let log = Log::open(&log, server.is_some(), say)?;
        let dispatcher = Dispatcher::new(alerts, on_alert, say);
        Ok(Self { machine, schedule, log, server, dispatcher, summary: Summary::default() })
    }

    /// Samples until the schedule ends, `stop` gets a message, or the log can take no more.
    pub fn run(&mut self, stop: &Receiver<()>) -> Result<(), LogError> {
        let Self { machine, schedule, log, server, dispatcher, summary } = self;
        let wanted =
            Wanted { processes: true, activity: server.is_some() || log.wanted().activity, ..log.wanted() };
        let (began, mut due) = (Instant::now(), Duration::ZERO);
        loop {
            let (time, look) = (Nanos(began.elapsed().as_nanos() as u64), machine.look(wanted));
            summary.add(time, &look);
            dispatcher.observe(time, &look);
            let has_reader = log.write(time, &look)?;
            server.iter().for_each(|server| server.publish(look.clone()));
            // Samples that there was no time for are left out, and not taken in a rush.
            due = (due + schedule.interval).max(began.elapsed());
            let is_done = schedule.max_samples == Some(summary.samples)
                || schedule.max_duration.is_some_and(|limit| due > limit);
            if !has_reader || is_done || stop.recv_timeout(due.saturating_sub(began.elapsed())).is_ok() {
                return log.finish(time);
            }
        }
    }

    /// The minimum, mean and maximum of each GPU and process so far, as text.
    pub fn summary(&self) -> String {
        self.summary.text()
    }

    /// Gives the alerts' commands a few seconds to end.
    pub fn finish(self) {
        self.dispatcher.finish();
    }
}
