//! Takes one sample of one device, and finds out whether anything changed meanwhile.

use std::sync::atomic::Ordering;

use vramtrace_device::{Gpu, Nvml};
use vramtrace_format::{Bytes, CardMemory, DeviceSample, Nanos, Note, Place};

use super::listing::{Lister, Listing};
use super::watch::{Watch, WatchedDevice};
use crate::driver::Pools;
use crate::os;
use crate::session::pipeline::Pipeline;

/// How often to try for two equal readings with no change between them.
const ATTEMPTS: usize = 4;

pub struct DeviceSampler {
    pipeline: &'static Pipeline,
    watch: &'static Watch,
    device: &'static WatchedDevice,
    gpu: Option<Gpu<'static>>,
    may_ask_driver: bool,
    /// The latest listing, and what it was taken with.
    listed: Option<(Look, Listing)>,
    lister: Lister,
}

/// The figures that are cheap to read.
#[derive(Clone, Copy, Default, PartialEq)]
struct Figures {
    card: Option<CardMemory>,
    pools: Option<Pools>,
    managed_pools: Bytes,
    graphs: Option<Bytes>,
    kernels: u64,
}

/// Figures, and the quiet mark at which they held still, if they did.
#[derive(Clone, Copy, PartialEq)]
struct Look {
    figures: Figures,
    mark: Option<u64>,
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
        Self {
            pipeline,
            watch,
            device,
            gpu,
            may_ask_driver,
            listed: None,
            lister: Lister::new(pipeline.process.pid),
        }
    }

    pub fn sample(&mut self, is_demanded: bool) {
        let (mut look, began) = (self.look(), self.pipeline.intake.now());
        // The caller may stop waiting before a slow listing is done, and its moment would go unread.
        if is_demanded && self.lister.is_slow() {
            self.note(look, Listing::default(), Nanos(0));
        }
        let listing = match self.listed {
            _ if look.mark.is_none() => None,
            // If the card's total has not moved, no process's share is likely to have. But this process's own
            // calls count: freeing a block that another has imported leaves the total as it was.
            Some((listed_with, listing))
                if listed_with == look && look.figures.card.is_some() && !is_demanded =>
            {
                Some(listing)
            }
            _ if is_demanded || self.lister.is_due() => self.list(&mut look, is_demanded),
            _ => None,
        };
        let waited = if is_demanded { self.pipeline.intake.now() - began } else { Nanos(0) };
        self.note(look, listing.unwrap_or_default(), waited);
    }

    fn note(&self, Look { figures, mark }: Look, listing: Listing, waited: Nanos) {
        let watch = self.watch;
        self.pipeline.intake.note(|| {
            Note::DeviceSample(DeviceSample {
                device: self.device.index,
                card: figures.card,
                process: listing.own,
                all_listed: listing.all,
                pools_reserved: figures.pools.map(|pools| pools.reserved),
                pool_high_water: figures.pools.map_or(Bytes(0), |pools| pools.high_water),
                pool_threshold: figures.pools.and_then(|pools| pools.threshold),
                may_miss_a_pool: watch.has_lost_a_pool(),
                managed_pools_reserved: figures.managed_pools,
                graphs_reserved: figures.graphs,
                kernels_launched: Some(figures.kernels),
                waited,
                contexts: 0,
                green_contexts: 0,
                joined_pools_used: self
                    .pipeline
                    .start
                    .is_joined()
                    .then(|| figures.pools.unwrap_or_default().used),
                // Checked last, when the sample already has its place among the events.
                is_steady: mark.is_some() && watch.quiet_mark() == mark,
            })
        });
    }

    fn look(&self) -> Look {
        let mut figures = Figures::default();
        for _ in 0..ATTEMPTS {
            let (mark, before) = (self.watch.quiet_mark(), self.figures());
            figures = self.figures();
            if mark.is_some() && figures == before && self.watch.quiet_mark() == mark {
                return Look { figures, mark };
            }
        }
        Look { figures, mark: None }
    }

    /// A listing takes long, so `look` is taken again after it. That one is evidence even where the listing
    /// does not fit it, and is dropped.
    fn list(&mut self, look: &mut Look, is_demanded: bool) -> Option<Listing> {
        let listing = self.lister.list(self.gpu.as_ref());
        let before = std::mem::replace(look, self.look());
        let is_unmoved = look.figures == before.figures;
        let fits = match self.lister.agrees_with(&listing, look.figures.card) {
            Some(true) => true,
            Some(false) => is_unmoved && is_demanded,
            None => is_unmoved,
        };
        let own = |look: &Look| (look.mark, Figures { card: None, ..look.figures });
        let listing = (fits && own(look) == own(&before)).then_some(listing);
        self.lister.tried(listing.is_some());
        self.listed = listing.filter(|_| is_unmoved).map(|listing| (*look, listing));
        listing
    }

    fn figures(&self) -> Figures {
        let (watch, device) = (self.watch, self.device);
        let pools = match (device.uses_pools.load(Ordering::Acquire), self.may_ask_driver) {
            (false, _) => Some(Default::default()),
            (true, false) => None,
            (true, true) => {
                let pools = watch.pools();
                let created = pools.iter().filter(|(_, pool)| {
                    pool.was_created && !pool.is_managed && pool.place == Place::Device(device.index)
                });
                device.driver.pools(
                    device.index,
                    created.map(|(handle, _)| *handle),
                    self.pipeline.start.is_joined(),
                )
            }
        };
        let managed_pools = match self.may_ask_driver {
            true => {
                let pools = watch.pools();
                let managed = pools.iter().filter(|(_, pool)| pool.is_managed);
                managed.filter_map(|(handle, _)| device.driver.pool_reserved(*handle)).sum()
            }
            false => Bytes(0),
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
        Figures { card, pools, managed_pools, graphs, kernels: watch.kernels.count() }
    }
}
