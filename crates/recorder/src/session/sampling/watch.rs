//! What the hooks tell the sampler: which devices and pools there are, and when they are changing.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use std::sync::{OnceLock, PoisonError, RwLock, RwLockReadGuard};

use foldhash::HashMap;
use vramtrace_format::{Device, DeviceIndex, Place};

use super::changes::{Changes, Changing};
use super::kernels::Kernels;
use crate::driver::Driver;

/// Devices beyond this ordinal are recorded, and neither described nor sampled.
const MAX_DEVICES: usize = 64;

pub struct Watch {
    pub kernels: Kernels,
    /// Boxed, as a session is built on the stack of a thread of the program's, which may be small.
    devices: Box<[OnceLock<WatchedDevice>]>,
    pools: RwLock<HashMap<usize, Pool>>,
    /// Calls that change what the process has on a card, other than through a pool.
    changes: Changes,
    captures: AtomicU32,
    uses_graphs: AtomicBool,
    has_lost_a_pool: AtomicBool,
}

pub struct WatchedDevice {
    pub index: DeviceIndex,
    pub description: Device,
    pub driver: &'static Driver,
    /// The sampler asks about the device's pools only once the program has used one.
    pub uses_pools: AtomicBool,
    /// The references to the primary context, as far as the hooks have seen.
    pub primary_retains: AtomicI32,
}

#[derive(Clone, Copy)]
pub struct Pool {
    pub place: Place,
    /// The sampler finds default pools by itself.
    pub was_created: bool,
    pub is_managed: bool,
}

impl WatchedDevice {
    pub fn new(description: Device, driver: &'static Driver) -> Self {
        Self {
            index: description.index,
            description,
            driver,
            uses_pools: false.into(),
            primary_retains: 0.into(),
        }
    }
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            kernels: Kernels::default(),
            devices: (0..MAX_DEVICES).map(|_| OnceLock::new()).collect(),
            pools: RwLock::default(),
            changes: Changes::default(),
            captures: AtomicU32::new(0),
            uses_graphs: AtomicBool::new(false),
            has_lost_a_pool: AtomicBool::new(false),
        }
    }
}

impl Watch {
    #[inline]
    pub fn device(&self, index: DeviceIndex) -> Option<&OnceLock<WatchedDevice>> {
        self.devices.get(index.0 as usize)
    }

    pub fn devices(&self) -> impl Iterator<Item = &WatchedDevice> {
        self.devices.iter().filter_map(OnceLock::get)
    }

    /// No pool in the map is destroyed while the guard is held.
    pub fn pools(&self) -> RwLockReadGuard<'_, HashMap<usize, Pool>> {
        self.pools.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the previous entry.
    pub fn set_pool(&self, handle: usize, pool: Option<Pool>) -> Option<Pool> {
        let mut pools = self.pools.write().unwrap_or_else(PoisonError::into_inner);
        match pool {
            Some(pool) => pools.insert(handle, pool),
            None => pools.remove(&handle).inspect(|_| self.has_lost_a_pool.store(true, Release)),
        }
    }

    pub fn has_lost_a_pool(&self) -> bool {
        self.has_lost_a_pool.load(Acquire)
    }

    #[inline]
    pub fn changing(&self) -> Changing<'_> {
        self.changes.begin()
    }

    pub fn quiet_mark(&self) -> Option<u64> {
        self.changes.quiet_mark()
    }

    #[inline]
    pub fn may_be_capturing(&self) -> bool {
        self.captures.load(Acquire) > 0
    }

    pub fn capture_begins(&self) {
        self.captures.fetch_add(1, AcqRel);
    }

    pub fn capture_ended(&self) {
        // A capture may have begun before the recording did.
        let _ = self.captures.fetch_update(AcqRel, Acquire, |count| count.checked_sub(1));
    }

    pub fn uses_graphs(&self) -> bool {
        self.uses_graphs.load(Acquire)
    }

    pub fn graph_was_made(&self) {
        self.uses_graphs.store(true, Release);
    }
}
