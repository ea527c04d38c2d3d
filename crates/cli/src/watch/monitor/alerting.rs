//! Prints alerts, and runs the user's command for each.

use std::collections::VecDeque;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use vramtrace_format::{Bytes, Nanos, Source};
use vramtrace_text::words::inert;
use vramtrace_watch::alerts::{Alert, Alerts, Rules};
use vramtrace_watch::{Gpu, Look};

use crate::parse;
use crate::terminal::say;
use crate::watch::rows;

const MAX_RUNNING: usize = 16;
const MAX_WAITING: usize = 256;
/// A climb is judged on the quarters of a window's later part.
const MIN_SAMPLES_PER_WINDOW: u32 = 10;
/// For commands that are still running when the monitor ends.
const LAST_WAIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "Alerts")]
pub struct AlertOptions {
    /// When more than this share of a GPU's memory is used, as in 90%
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    alert_memory: Option<f64>,
    /// When a GPU is hotter than this
    #[arg(long, value_name = "CELSIUS", value_parser = |text: &str| text.trim_end_matches(['C', 'c', '°', ' ']).parse::<u32>())]
    alert_temperature: Option<u32>,
    /// When memory climbs steadily, judged over this long [default: 10min]
    #[arg(long, value_name = "TIME", value_parser = parse::duration, num_args = 0..=1, default_missing_value = "10min")]
    alert_growth: Option<Duration>,
    /// When a GPU is idle while it holds this much [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size, num_args = 0..=1, default_missing_value = "1GiB")]
    alert_idle: Option<Bytes>,
    /// How long a condition must last to fire an alert, and be gone to clear it
    #[arg(long, value_name = "TIME", value_parser = parse::duration, default_value = "30s")]
    hold: Duration,
    /// A shell command for each alert. It finds the values in VRAMTRACE_ALERT and VRAMTRACE_ALERT_*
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

pub struct Alerting<'a> {
    alerts: Alerts,
    script: Option<&'a str>,
    waiting: VecDeque<Command>,
    running: Vec<Child>,
}

impl<'a> Alerting<'a> {
    pub fn new(options: &'a AlertOptions, interval: Duration) -> Result<Self> {
        ensure!(
            options.alert_growth.is_none_or(|window| window >= interval * MIN_SAMPLES_PER_WINDOW),
            "--alert-growth needs a time of at least {MIN_SAMPLES_PER_WINDOW} intervals"
        );
        let nanos = |time: Duration| Nanos(time.as_nanos() as u64);
        let rules = Rules {
            memory_percent: options.alert_memory,
            temperature_celsius: options.alert_temperature,
            growth_window: options.alert_growth.map(nanos),
            idle_bytes: options.alert_idle,
            hold: nanos(options.hold),
        };
        Ok(Self {
            alerts: Alerts::new(rules),
            script: options.on_alert.as_deref(),
            waiting: VecDeque::new(),
            running: Vec::new(),
        })
    }

    pub fn observe(&mut self, time: Nanos, look: &Look) {
        for gpu in &look.gpus {
            self.alerts.blind_spots(gpu).iter().for_each(say);
            for alert in self.alerts.observe(time, gpu) {
                let text = if look.source == Source::Simulator {
                    format!("Simulated {}", alert.text)
                } else {
                    alert.text.clone()
                };
                say(format_args!(
                    "{} {} {}: {text}",
                    rows::timestamp(look),
                    if alert.is_firing { "ALERT" } else { "cleared" },
                    alert.kind.name()
                ));
                match self.script {
                    Some(_) if self.waiting.len() >= MAX_WAITING => {
                        say("the alert's command is not run: too many earlier ones have not ended")
                    }
                    script => self
                        .waiting
                        .extend(script.map(|script| command(script, &Alert { text, ..alert }, look, gpu))),
                }
            }
        }
        self.tend();
    }

    pub fn finish(mut self) {
        let began = Instant::now();
        while !self.running.is_empty() && began.elapsed() < LAST_WAIT {
            std::thread::sleep(Duration::from_millis(20));
            self.tend();
        }
    }

    /// Never waits: a slow command must not hold up sampling.
    fn tend(&mut self) {
        self.running.retain_mut(|child| match child.try_wait() {
            Ok(Some(status)) if !status.success() => {
                say(format_args!("an alert's command ended with {status}"));
                false
            }
            ended => matches!(ended, Ok(None)),
        });
        while self.running.len() < MAX_RUNNING
            && let Some(mut command) = self.waiting.pop_front()
        {
            self.running.extend(
                command.spawn().map_err(|error| say(format_args!("cannot run an alert's command: {error}"))),
            );
        }
    }
}

/// The script is as the user wrote it. Nothing that was read goes anywhere but its environment.
fn command(script: &str, alert: &Alert, look: &Look, gpu: &Gpu) -> Command {
    let number = |value: Option<f64>| value.map(|value| ((value * 10.0).round() / 10.0).to_string());
    let largest = gpu.processes().first();
    let variables = [
        ("", Some(alert.kind.name().to_owned())),
        ("_STATE", Some(if alert.is_firing { "firing" } else { "cleared" }.to_owned())),
        ("_MESSAGE", Some(alert.text.clone())),
        ("_TIME", Some(rows::timestamp(look))),
        ("_SOURCE", Some(look.source.name().to_owned())),
        ("_GPU", Some(gpu.status.index.to_string())),
        ("_UUID", gpu.status.uuid.clone()),
        ("_VALUE", number(alert.value)),
        ("_LIMIT", number(alert.limit)),
        ("_SECONDS_LEFT", number(alert.seconds_left)),
        ("_PID", largest.and_then(|process| Some(process.identity.as_ref()?.pid.to_string()))),
        ("_PROCESS", largest.and_then(|process| process.name().map(str::to_owned))),
    ];
    let mut command = Command::new("sh");
    // Standard output may be the log.
    command.args(["-c", script]).stdin(Stdio::null()).stdout(std::io::stderr());
    command.envs(
        variables
            .map(|(suffix, value)| (format!("VRAMTRACE_ALERT{suffix}"), inert(value.unwrap_or_default()))),
    );
    command
}
