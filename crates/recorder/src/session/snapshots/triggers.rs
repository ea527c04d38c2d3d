//! The thread that takes snapshots by itself: at a signal, at a threshold, and when memory runs out.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use vramtrace_format::{Bytes, DeviceIndex, Place};
use vramtrace_store::write::{SnapshotReason, write_automatic_snapshot};

use super::contents::take_snapshot;
use crate::os::{self, Worker};
use crate::session::alarm::Alarm;
use crate::session::pipeline::Pipeline;
use crate::session::plan::Plan;
use crate::session::sampling::Sampler;
use crate::session::threads;
use crate::settings::{Settings, Trigger};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// This is short, because a person who sends a signal expects a snapshot for it.
const MIN_SIGNAL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a failed allocation, or the exit, waits for a snapshot.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// A threshold fires again only once the level has been below this share of it.
const REARM_SHARE: f64 = 0.95;

#[derive(Default)]
pub struct Triggers {
    /// One for each reason.
    state: Mutex<[Requests; SnapshotReason::ALL.len()]>,
    worker: Worker,
    alarm: Alarm,
}

#[derive(Clone, Copy, Default)]
struct Requests {
    last_granted: Option<Instant>,
    is_pending: bool,
}

/// Installs the handlers that `settings` ask for.
pub fn listen_for_signals(settings: &Settings) {
    for (trigger, number, name) in
        [(Trigger::Sigusr1, libc::SIGUSR1, "SIGUSR1"), (Trigger::Sigusr2, libc::SIGUSR2, "SIGUSR2")]
    {
        if settings.triggers.contains(&trigger) && !os::listen_for(number) {
            os::say(format_args!("no snapshots on {name}: the program handles that signal itself"));
        }
    }
}

impl Triggers {
    pub fn start(&'static self, plan: &'static Plan, pipeline: &'static Pipeline, sampler: &'static Sampler) {
        let settings = &plan.settings;
        if let Some(path) = settings.output.as_ref().filter(|_| !settings.triggers.is_empty()) {
            threads::spawn(
                &self.worker,
                &pipeline.intake,
                c"vramtrace-snap",
                move || self.run(plan, pipeline, sampler, path),
                || {},
            );
        }
    }

    pub fn is_running(&self) -> bool {
        self.worker.is_running()
    }

    /// Waits for the snapshot, because the program may abort as soon as its call returns.
    pub fn out_of_memory(&self, settings: &Settings) {
        if settings.triggers.contains(&Trigger::OutOfMemory)
            && self.request(SnapshotReason::OutOfMemory, settings.snapshot_interval)
        {
            self.finish();
        }
    }

    /// Waits, within bounds and for no lock, for the snapshots that are due.
    pub fn finish(&self) {
        self.alarm.ring();
        let is_idle = || self.state.try_lock().is_ok_and(|state| state.iter().all(|due| !due.is_pending));
        os::poll_until(MAX_WAIT, || !self.worker.is_running() || is_idle());
    }

    /// False if the last snapshot for this reason is too recent.
    fn request(&self, reason: SnapshotReason, interval: Duration) -> bool {
        let requests = &mut os::lock(&self.state)[reason as usize];
        let is_allowed = requests.last_granted.is_none_or(|last| last.elapsed() >= interval);
        if is_allowed {
            *requests = Requests { last_granted: Some(Instant::now()), is_pending: true };
        }
        is_allowed
    }

    fn run(&self, plan: &Plan, pipeline: &Pipeline, sampler: &Sampler, path: &Path) {
        let (mut fired, mut was_signalled) = (HashSet::default(), false);
        let mut firsts: [Option<PathBuf>; SnapshotReason::ALL.len()] = Default::default();
        while !pipeline.intake.is_closed() {
            self.alarm.sleep(POLL_INTERVAL);
            if !os::memory_suffices() {
                return;
            }
            was_signalled |= os::take_signal();
            was_signalled = was_signalled && !self.request(SnapshotReason::Signal, MIN_SIGNAL_INTERVAL);
            self.check_thresholds(plan, pipeline, sampler, &mut fired);
            for reason in SnapshotReason::ALL
                .into_iter()
                .filter(|reason| os::lock(&self.state)[*reason as usize].is_pending)
            {
                let protected: Vec<_> = firsts.iter().flatten().cloned().collect();
                let taken = take_snapshot(pipeline, sampler, reason.word(), |contents| {
                    let written = write_automatic_snapshot(contents, path, reason, plan.cap(), &protected)?;
                    os::say(format_args!("wrote the snapshot {written:?}"));
                    firsts[reason as usize].get_or_insert_with(|| written.clone());
                    Ok(written)
                });
                if let Err(error) = taken {
                    os::say(format_args!("cannot write a snapshot beside {path:?}: {error}"));
                }
                os::lock(&self.state)[reason as usize].is_pending = false;
            }
        }
    }

    /// `fired` holds the thresholds that have not been re-armed since.
    fn check_thresholds(
        &self,
        plan: &Plan,
        pipeline: &Pipeline,
        sampler: &Sampler,
        fired: &mut HashSet<(DeviceIndex, Trigger)>,
    ) {
        let settings = &plan.settings;
        // After a late start, frees may be missed, so the level could rise and never fall.
        for device in sampler.watch.devices().filter(|_| !plan.start.is_late()) {
            let place = Place::Device(device.index);
            let Ok((allocated, card)) = pipeline.query(|observer, tally| {
                let sample = tally.find_place(place).and_then(|place| place.latest_sample());
                (observer.poll(place, tally), sample.and_then(|sample| sample.card))
            }) else {
                return;
            };
            let in_use = card.map_or(allocated, |card| allocated.max(card.used + card.reserved));
            let capacity =
                card.map(|card| card.total).or(device.description.capacity).unwrap_or(Bytes(u64::MAX));
            for trigger in &settings.triggers {
                let (level, threshold) = match *trigger {
                    Trigger::AllocatedBytes(bytes) => (allocated.0 as f64, bytes as f64),
                    Trigger::CardPercent(percent) => {
                        (in_use.0 as f64, capacity.0 as f64 * f64::from(percent) / 100.0)
                    }
                    _ => continue,
                };
                let key = (device.index, *trigger);
                if level < threshold * REARM_SHARE {
                    fired.remove(&key);
                } else if level >= threshold
                    && !fired.contains(&key)
                    && self.request(SnapshotReason::Threshold, settings.snapshot_interval)
                {
                    fired.insert(key);
                }
            }
        }
    }
}
