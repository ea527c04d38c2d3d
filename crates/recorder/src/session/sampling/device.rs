//! Takes one sample of one device, and finds out whether anything changed meanwhile.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Instant;

use vramtrace_device::{Gpu, Nvml};
use vramtrace_format::{Bytes, CardMemory, DeviceSample, Note, Place, ProcessMemory};

use super::watch::{Watch, WatchedDevice};
use crate::os;
use crate::session::pipeline::Pipeline;

/// Listing a card's processes stalls the program, so it gets at most one part in this many of the time.
const LISTING_DUTY: u32 = 200;
/// How often to try for two equal readings with no change between them.
const ATTEMPTS: usize = 4;

pub struct DeviceSampler {
    pipeline: &'static Pipeline,
    watch: &'static Watch,
    device: &'static WatchedDevice,
    gpu: Option<Gpu<'static>>,
    may_ask_driver: bool,
    /// The latest listing, and the figures with which it was taken.
    listed: Option<(Figures, ProcessMemory)>,
    next_listing: Instant,
}

/// The figures that are cheap to read.
#[derive(Clone, Copy, Default, PartialEq)]
struct Figures {
    card: Option<CardMemory>,
    /// What the pools have reserved, and their highest high-water mark.
    pools: Option<(Bytes, Bytes)>,
    graphs: Option<Bytes>,
}

impl DeviceSampler {
    pub fn new(
        pipeline: &'static Pipeline,
        watch: &'static Watch,
        device: &'static WatchedDevice,
        nvml: Option<&'static Nvml>,
    ) -> Self {
        let found = nvml.zip(device.description.uuid.as_deref()).map(|(nvml, uuid)| nvml.gpu(uuid));
        let problem = |error| {
            os::lock(&pipeline.definitions.new).nvml_error =
                Some(format!("NVML does not know this device ({error})"))
        };
        let gpu = found.and_then(|found| found.map_err(problem).ok());
        device.driver.keep_loaded();
        let may_ask_driver = device.driver.exempt_this_thread_from_capture();
        Self { pipeline, watch, device, gpu, may_ask_driver, listed: None, next_listing: Instant::now() }
    }

    pub fn sample(&mut self, is_demanded: bool) {
        let watch = self.watch;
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
        self.pipeline.intake.note(|| {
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
        let (watch, device) = (self.watch, self.device);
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
            pid == self.pipeline.process.pid || Path::new(&format!("/proc/self/task/{pid}")).exists()
        };
        let own =
            processes.iter().filter(|process| is_own(process.pid)).filter_map(|process| process.used_bytes);
        own.map(Bytes)
            .reduce(|sum, more| sum + more)
            .map_or(ProcessMemory::Unavailable, ProcessMemory::Measured)
    }
}
