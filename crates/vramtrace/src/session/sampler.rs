//! The thread that reads NVML, the pools and host memory.
//!
//! It has no context, so it keeps none alive. It only reads, so it resets no high-water mark. And
//! it runs in the relaxed capture mode, so it breaks no graph capture.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use vramtrace_device::{Gpu, Nvml};
use vramtrace_format::{Bytes, CardMemory, DeviceIndex, DeviceSample, Note, Place, ProcessMemory};

use super::alarm::Alarm;
use super::host::HostMemory;
use super::watch::WatchedDevice;
use super::{Session, lifecycle};
use crate::os;

/// The interval is this share of the run so far, within these bounds.
const SAMPLES_PER_RUN: u32 = 200;
const MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_INTERVAL: Duration = Duration::from_millis(250);
/// Listing processes stalls the program, so it gets at most this share of the time.
const LISTING_DUTY: u32 = 200;
/// The same for the samples that calls wait for, once the first few have been taken.
const DEMANDED_DUTY: u32 = 20;
const FREE_DEMANDS: u32 = 32;
const ATTEMPTS: usize = 4;
/// How long a call may wait for a sample.
const MAX_WAIT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Sampling {
    is_started: AtomicBool,
    is_stopped: AtomicBool,
    alarm: Alarm,
    demands: Mutex<Demands>,
    served: Condvar,
}

#[derive(Default)]
struct Demands {
    made: u32,
    served: u32,
    /// A caller has waited in vain, and the sampler has not been heard from since.
    is_stuck: bool,
    next_allowed: Option<Instant>,
}

impl Sampling {
    pub fn start(&'static self, session: &'static Session) {
        if !self.is_started.swap(true, Ordering::AcqRel) {
            os::before_driver_exits(lifecycle::stop_sampling);
            let ended = || self.is_stopped.store(true, Ordering::Release);
            lifecycle::spawn(session, c"vramtrace-nvml", move || self.run(session), ended);
        }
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

    /// Takes a last sample. The driver must not be called while it is being torn down.
    pub fn stop(&self) {
        os::lock(&self.demands).next_allowed = None;
        self.demand();
        self.is_stopped.store(true, Ordering::Release);
        self.alarm.ring();
    }

    fn run(&self, session: &'static Session) {
        let nvml =
            Nvml::load().map_err(|error| os::lock(&session.definitions).nvml_error = Some(error.to_string()));
        // Shutting NVML down could disturb a program that uses it too.
        let nvml = nvml.ok().map(|nvml| &*Box::leak(Box::new(nvml)));
        let host = HostMemory::find();
        let mut probes = HashMap::<DeviceIndex, Probe>::default();
        while !self.is_stopped.load(Ordering::Acquire) && !session.is_closed() {
            let (made, is_demanded) = {
                let demands = os::lock(&self.demands);
                (demands.made, demands.made > demands.served)
            };
            for device in session.watch.devices() {
                probes
                    .entry(device.index)
                    .or_insert_with(|| Probe::new(session, device, nvml))
                    .sample(is_demanded);
            }
            if let Some(sample) = session.own_memory.sample(&host) {
                session.note(|| Note::HostSample(sample));
            }
            let mut demands = os::lock(&self.demands);
            (demands.served, demands.is_stuck) = (made, false);
            drop(demands);
            self.served.notify_all();
            self.alarm.sleep((session.began.elapsed() / SAMPLES_PER_RUN).clamp(MIN_INTERVAL, MAX_INTERVAL));
        }
    }
}

/// Samples one device.
struct Probe {
    session: &'static Session,
    device: &'static WatchedDevice,
    gpu: Option<Gpu<'static>>,
    may_ask_driver: bool,
    /// The latest listing, and the figures with which it was taken.
    listed: Option<(Figures, ProcessMemory)>,
    next_listing: Instant,
}

/// What is cheap to read.
#[derive(Clone, Copy, Default, PartialEq)]
struct Figures {
    card: Option<CardMemory>,
    /// What they have reserved, and their highest mark.
    pools: Option<(Bytes, Bytes)>,
    graphs: Option<Bytes>,
}

impl Probe {
    fn new(session: &'static Session, device: &'static WatchedDevice, nvml: Option<&'static Nvml>) -> Self {
        let found = nvml.zip(device.description.uuid.as_deref()).map(|(nvml, uuid)| nvml.gpu(uuid));
        let problem = |error| {
            os::lock(&session.definitions).nvml_error =
                Some(format!("NVML does not know this device ({error})"))
        };
        let gpu = found.and_then(|found| found.map_err(problem).ok());
        device.driver.keep_loaded();
        let may_ask_driver = device.driver.exempt_this_thread_from_capture();
        Self { session, device, gpu, may_ask_driver, listed: None, next_listing: Instant::now() }
    }

    fn sample(&mut self, is_demanded: bool) {
        let watch = &self.session.watch;
        let (mut mark, mut figures, mut is_steady) = (None, Figures::default(), false);
        for _ in 0..ATTEMPTS {
            mark = watch.quiet_mark();
            let before = self.figures();
            figures = self.figures();
            is_steady = mark.is_some() && figures == before && watch.quiet_mark() == mark;
            if is_steady {
                break;
            }
        }
        let process = match self.listed {
            _ if !is_steady => ProcessMemory::NotRead,
            // If the card's total has not moved, no process's share is likely to have.
            Some((listed_with, process))
                if listed_with == figures && figures.card.is_some() && !is_demanded =>
            {
                process
            }
            _ if is_demanded || Instant::now() >= self.next_listing => {
                let process = self.list();
                is_steady = self.figures() == figures;
                self.listed = is_steady.then_some((figures, process));
                process
            }
            _ => ProcessMemory::NotRead,
        };
        self.session.note(|| {
            Note::DeviceSample(DeviceSample {
                device: self.device.index,
                card: figures.card,
                process,
                pools_reserved: figures.pools.map(|(reserved, _)| reserved),
                pool_high_water: figures.pools.map_or(Bytes(0), |(_, high)| high),
                may_miss_a_pool: watch.has_lost_a_pool(),
                graphs_reserved: figures.graphs,
                contexts: 0,
                // Checked last, when the sample already has its place among the events.
                is_steady: is_steady && watch.quiet_mark() == mark,
            })
        });
    }

    fn figures(&self) -> Figures {
        let (watch, device) = (&self.session.watch, self.device);
        let pools = match (device.uses_pools.load(Ordering::Acquire), self.may_ask_driver) {
            (false, _) => Some(Default::default()),
            (true, false) => None,
            (true, true) => {
                let pools = watch.pools();
                let created = pools
                    .iter()
                    .filter(|(_, pool)| pool.was_created && pool.place == Place::Device(device.index));
                device.driver.pools_reserved(device.index, created.map(|(handle, _)| *handle))
            }
        };
        let graphs = match (watch.uses_graphs(), self.may_ask_driver) {
            (false, _) => Some(Bytes(0)),
            (true, may_ask) => may_ask.then(|| device.driver.graphs_reserved(device.index)).flatten(),
        };
        let card = self.gpu.as_ref().and_then(|gpu| gpu.memory().ok()).map(|memory| CardMemory {
            used: Bytes(memory.used_bytes),
            reserved: Bytes(memory.reserved_bytes),
            total: Bytes(memory.total_bytes),
        });
        Figures { card, pools, graphs }
    }

    fn list(&mut self) -> ProcessMemory {
        let started = Instant::now();
        let processes = self.gpu.as_ref().and_then(|gpu| gpu.compute_processes().ok()).unwrap_or_default();
        self.next_listing = started + started.elapsed() * LISTING_DUTY;
        // Some drivers list a process under the ID of the thread that made its context.
        let is_own = |pid: u32| {
            pid == self.session.process.pid || Path::new(&format!("/proc/self/task/{pid}")).exists()
        };
        let own =
            processes.iter().filter(|process| is_own(process.pid)).filter_map(|process| process.used_bytes);
        own.map(Bytes)
            .reduce(|sum, more| sum + more)
            .map_or(ProcessMemory::Unavailable, ProcessMemory::Measured)
    }
}
