//! The thread that reads NVML, the pools and host memory.
//!
//! The thread has no CUDA context, so it keeps none alive. It only reads, so it resets no high-water
//! mark. And it runs in the relaxed capture mode, so it breaks no graph capture.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use vramtrace_device::Nvml;
use vramtrace_format::{DeviceIndex, Note};

use super::device::DeviceSampler;
use super::host::{HostMemory, OwnMemory};
use super::watch::Watch;
use crate::os::{self, LeakedSlot, Worker};
use crate::session::alarm::Alarm;
use crate::session::pipeline::Pipeline;
use crate::session::threads;

/// The interval between samples is the length of the run so far divided by this, within the bounds below.
const SAMPLES_PER_RUN: u32 = 200;
const MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_INTERVAL: Duration = Duration::from_millis(250);
/// After the first `FREE_DEMANDS`, samples that calls wait for get at most one part in this many of the time.
const DEMANDED_DUTY: u32 = 20;
const FREE_DEMANDS: u32 = 32;
/// This many refused allocations get their sample whatever other calls have had.
const FREE_REFUSALS: u32 = 8;
/// How long a call may wait for a sample.
const MAX_WAIT: Duration = Duration::from_millis(250);
/// NVML takes a while to start, and a short program would have no reading at all. So until the first
/// reading, the exit also waits out this much time from the start of sampling.
const MAX_START_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Sampler {
    pub watch: Watch,
    pub own_memory: OwnMemory,
    is_started: AtomicBool,
    started_at: OnceLock<Instant>,
    has_sampled: AtomicBool,
    /// The next sample is the last.
    is_stopping: AtomicBool,
    is_stopped: AtomicBool,
    worker: Worker,
    alarm: Alarm,
    demands: Mutex<Demands>,
    served: Condvar,
}

#[derive(Default)]
struct Demands {
    made: u32,
    served: u32,
    refusals: u32,
    /// A caller has timed out, and the sampler has not finished a sample since.
    is_stuck: bool,
    next_allowed: Option<Instant>,
}

impl Sampler {
    /// False if the thread had been started before.
    pub fn start(&'static self, pipeline: &'static Pipeline) -> bool {
        let is_first = !self.is_started.swap(true, Ordering::AcqRel);
        if is_first {
            let _undisturbed = os::Undisturbed::new();
            self.started_at.get_or_init(Instant::now);
            let ended = || self.is_stopped.store(true, Ordering::Release);
            threads::spawn(
                &self.worker,
                &pipeline.intake,
                c"vramtrace-nvml",
                move || self.run(pipeline),
                ended,
            );
        }
        is_first
    }

    pub fn is_running(&self) -> bool {
        self.worker.is_running()
    }

    /// As [`Self::demand`], for an allocation that found no room, whose report needs the card as it is now.
    pub fn demand_for_refusal(&self) {
        let mut demands = os::lock(&self.demands);
        if demands.refusals < FREE_REFUSALS {
            demands.refusals += 1;
            (demands.next_allowed, demands.is_stuck) = (None, false);
        }
        drop(demands);
        self.demand();
    }

    /// Has every device sampled before the caller goes on, within a bounded wait.
    pub fn demand(&self) {
        if !self.is_started.load(Ordering::Acquire) || self.is_stopped.load(Ordering::Acquire) {
            return;
        }
        let (mut demands, asked) = (os::lock(&self.demands), Instant::now());
        if demands.is_stuck || demands.next_allowed.is_some_and(|allowed| asked < allowed) {
            return;
        }
        demands.made += 1;
        let number = demands.made;
        self.alarm.ring();
        let waited = self.served.wait_timeout_while(demands, MAX_WAIT, |demands| demands.served < number);
        let (mut demands, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
        demands.is_stuck = outcome.timed_out();
        demands.next_allowed = (number >= FREE_DEMANDS).then(|| asked + asked.elapsed() * DEMANDED_DUTY);
    }

    /// Has a last sample taken, without taking a lock. The driver must not be called while it is being torn
    /// down.
    pub fn stop(&self) {
        let Some(started_at) = self.started_at.get() else { return };
        if self.is_stopping.swap(true, Ordering::AcqRel) {
            return;
        }
        self.alarm.ring();
        let is_starting = !self.has_sampled.load(Ordering::Acquire);
        let to_start = MAX_START_TIME.saturating_sub(started_at.elapsed());
        os::poll_until(if is_starting { to_start.max(MAX_WAIT) } else { MAX_WAIT }, || {
            !self.worker.is_running()
        });
        self.is_stopped.store(true, Ordering::Release);
    }

    fn goes_on(&self, pipeline: &Pipeline) -> bool {
        !self.is_stopped.load(Ordering::Acquire) && !pipeline.intake.is_closed() && os::memory_suffices()
    }

    fn run(&'static self, pipeline: &'static Pipeline) {
        // A failure to load NVML is for good.
        while !os::has_free_descriptor() && self.goes_on(pipeline) {
            self.alarm.sleep(MIN_INTERVAL);
        }
        if !self.goes_on(pipeline) {
            return;
        }
        let nvml =
            load_nvml().map_err(|error| os::lock(&pipeline.definitions.new).nvml_error = Some(error)).ok();
        let mut host = HostMemory::find();
        let mut devices = HashMap::<DeviceIndex, DeviceSampler>::default();
        while self.goes_on(pipeline) {
            let is_last = self.is_stopping.load(Ordering::Acquire);
            let (made, is_demanded) = {
                let demands = os::lock(&self.demands);
                (demands.made, demands.made > demands.served)
            };
            for device in self.watch.devices() {
                devices
                    .entry(device.index)
                    .or_insert_with(|| DeviceSampler::new(pipeline, &self.watch, device, nvml))
                    .sample(is_demanded || is_last);
            }
            if let Some(sample) = self.own_memory.sample(&mut host) {
                pipeline.intake.note(|| Note::HostSample(sample));
            }
            let mut demands = os::lock(&self.demands);
            (demands.served, demands.is_stuck) = (made, false);
            drop(demands);
            self.served.notify_all();
            self.has_sampled.store(true, Ordering::Release);
            if is_last {
                return;
            }
            let run_so_far = Duration::from_nanos(pipeline.intake.now().0);
            self.alarm.sleep((run_so_far / SAMPLES_PER_RUN).clamp(MIN_INTERVAL, MAX_INTERVAL));
        }
    }
}

/// Once for each process. Shutting NVML down could disturb a program that uses it too.
fn load_nvml() -> Result<&'static Nvml, String> {
    static LOADED: LeakedSlot<(u32, Nvml)> = LeakedSlot::empty();
    if let Some((_, nvml)) = LOADED.get().filter(|(pid, _)| *pid == std::process::id()) {
        return Ok(nvml);
    }
    let loaded =
        &*Box::leak(Box::new((std::process::id(), Nvml::load().map_err(|error| error.to_string())?)));
    LOADED.set(Some(loaded));
    Ok(&loaded.1)
}
