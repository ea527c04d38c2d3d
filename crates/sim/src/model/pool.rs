//! Stream-ordered memory pools, which take memory from the card in steps and keep it when freed.

use super::heap::ALIGNMENT;
use super::{Device, Handle, Location, Simulator};
use crate::error::{Error, Result};

pub const GROWTH_STEP: u64 = 32 << 20;

pub struct Pool {
    pub location: Location,
    /// Idle memory beyond this goes back to the card at a synchronisation.
    pub release_threshold: u64,
    pub used: u64,
    pub used_high: u64,
    pub reserved: u64,
    pub reserved_high: u64,
    /// `used`, with each block's alignment.
    occupied: u64,
    /// It goes when its last block does.
    destroyed: bool,
}

impl Simulator {
    pub fn create_pool(&mut self, location: Location) -> Handle {
        let handle = self.new_handle();
        let pool = Pool {
            location,
            release_threshold: 0,
            used: 0,
            used_high: 0,
            reserved: 0,
            reserved_high: 0,
            occupied: 0,
            destroyed: false,
        };
        self.pools.insert(handle, pool);
        handle
    }

    pub fn destroy_pool(&mut self, handle: Handle) -> Result {
        if self.gpus.iter().any(|gpu| gpu.default_pool == handle) {
            return Err(Error::InvalidValue);
        }
        self.pool(handle)?.destroyed = true;
        for gpu in self.gpus.iter_mut().filter(|gpu| gpu.current_pool == handle) {
            gpu.current_pool = gpu.default_pool;
        }
        self.return_to_pool(handle, 0);
        Ok(())
    }

    pub fn pool(&mut self, handle: Handle) -> Result<&mut Pool> {
        self.pools.get_mut(&handle).filter(|pool| !pool.destroyed).ok_or(Error::InvalidValue)
    }

    pub fn default_pool(&self, device: Device) -> Handle {
        self.gpus[device.0].default_pool
    }

    pub fn current_pool(&self, device: Device) -> Handle {
        self.gpus[device.0].current_pool
    }

    pub fn set_current_pool(&mut self, device: Device, handle: Handle) -> Result {
        if self.pool(handle)?.location != Location::Device(device) {
            return Err(Error::InvalidValue);
        }
        self.gpus[device.0].current_pool = handle;
        Ok(())
    }

    /// Gives idle memory back to the card, down to `keep` reserved bytes.
    pub fn trim_pool(&mut self, handle: Handle, keep: u64) {
        let Some(pool) = self.pools.get_mut(&handle) else { return };
        let kept = keep.min(pool.reserved).max(pool.occupied).next_multiple_of(GROWTH_STEP);
        let released = std::mem::replace(&mut pool.reserved, kept) - kept;
        if let Location::Device(device) = pool.location {
            self.machine.release(self.card(device), released);
        }
    }

    pub(super) fn trim_pools_to_threshold(&mut self, device: Device) {
        let pools = self.pools.iter().filter(|(_, pool)| pool.location == Location::Device(device));
        for (handle, threshold) in
            pools.map(|(handle, pool)| (*handle, pool.release_threshold)).collect::<Vec<_>>()
        {
            self.trim_pool(handle, threshold);
        }
    }

    pub(super) fn take_from_pool(&mut self, handle: Handle, size: u64) -> Result {
        let pool = self.pools.get_mut(&handle).ok_or(Error::InvalidValue)?;
        let occupied =
            size.checked_next_multiple_of(ALIGNMENT).and_then(|size| size.checked_add(pool.occupied));
        let needed = occupied.and_then(|bytes| bytes.checked_next_multiple_of(GROWTH_STEP));
        let (occupied, needed) = occupied.zip(needed).ok_or(Error::OutOfMemory)?;
        let growth = needed.saturating_sub(pool.reserved);
        if let Location::Device(device) = pool.location
            && !self.machine.reserve(self.gpus[device.0].card, growth)
        {
            return Err(Error::OutOfMemory);
        }
        pool.occupied = occupied;
        pool.used += size;
        pool.reserved += growth;
        pool.used_high = pool.used_high.max(pool.used);
        pool.reserved_high = pool.reserved_high.max(pool.reserved);
        Ok(())
    }

    pub(super) fn return_to_pool(&mut self, handle: Handle, size: u64) {
        let Some(pool) = self.pools.get_mut(&handle) else { return };
        pool.occupied -= size.next_multiple_of(ALIGNMENT);
        pool.used -= size;
        if pool.destroyed && pool.used == 0 {
            self.trim_pool(handle, 0);
            self.pools.remove(&handle);
        }
    }
}
