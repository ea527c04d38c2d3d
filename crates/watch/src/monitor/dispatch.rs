//! Announces alerts, and runs the user's command for each.

use std::collections::VecDeque;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use vramtrace_format::{Nanos, Source};
use vramtrace_text::words::inert;

use crate::alerts::{Alert, Alerts, Rules};
use crate::{Gpu, Look, rows};

const MAX_RUNNING: usize = 16;
const MAX_WAITING: usize = 256;
/// For commands that are still running when the monitor ends.
const LAST_WAIT: Duration = Duration::from_secs(5);

pub struct Dispatcher {
    alerts: Alerts,
    script: Option<String>,
    say: fn(&str),
    waiting: VecDeque<Command>,
    running: Vec<Child>,
}

impl Dispatcher {
    pub fn new(rules: Rules, script: Option<String>, say: fn(&str)) -> Self {
        Self { alerts: Alerts::new(rules), script, say, waiting: VecDeque::new(), running: Vec::new() }
    }

    pub fn observe(&mut self, time: Nanos, look: &Look) {
        let say = self.say;
        for gpu in &look.gpus {
            self.alerts.blind_spots(gpu).iter().for_each(|sentence| say(sentence));
            for alert in self.alerts.observe(time, gpu) {
                let text = if look.source == Source::Simulator {
                    format!("Simulated {}", alert.text)
                } else {
                    alert.text.clone()
                };
                say(&format!(
                    "{} {} {}: {text}",
                    rows::timestamp(look),
                    if alert.is_firing { "ALERT" } else { "cleared" },
                    alert.kind.name()
                ));
                match self.script.as_deref() {
                    Some(_) if self.waiting.len() >= MAX_WAITING => {
                        say("skipping the --on-alert command: too many earlier runs of it have not ended")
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
        let say = self.say;
        self.running.retain_mut(|child| match child.try_wait() {
            Ok(Some(status)) if !status.success() => {
                say(&format!("the --on-alert command ended with {status}"));
                false
            }
            ended => matches!(ended, Ok(None)),
        });
        while self.running.len() < MAX_RUNNING
            && let Some(mut command) = self.waiting.pop_front()
        {
            self.running.extend(
                command.spawn().map_err(|error| say(&format!("cannot run the --on-alert command: {error}"))),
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
