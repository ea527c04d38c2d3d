//! Stream-ordered memory pools, which take memory from the card in steps and keep it when freed.

use super::layout::{CHUNK_BYTES, Layout};
use super::order::FreedBlock;
use super::{Device, Handle, Location, Simulator, Stream};
use crate::error::{Error, Result};

pub struct Pool {
    pub location: Location,
    /// Idle memory beyond this goes back to the card at a synchronisation.
    pub release_threshold: u64,
    pub used: u64,
    pub used_high: u64,
    pub reserved: u64,
    pub reserved_high: u64,
    /// Empty for memory that the host addresses.
    layout: Layout,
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
            layout: Layout::default(),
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
        self.drop_if_finished(handle);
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
        self.complete_pools(&[handle]);
        self.shrink(handle, keep);
    }

    pub(super) fn trim_pools_to_threshold(&mut self, device: Device) {
        for handle in self.pools_on(device) {
            self.shrink(handle, self.pools[&handle].release_threshold);
        }
    }

    pub(super) fn pools_on(&self, device: Device) -> Vec<Handle> {
        let pools = self.pools.iter().filter(|(_, pool)| pool.location == Location::Device(device));
        pools.map(|(handle, _)| *handle).collect()
    }

    /// A chunk with no block in it can back any address, so the pool grows only when all are pinned.
    pub(super) fn place_in_pool(
        &mut self,
        handle: Handle,
        device: Device,
        size: u64,
        stream: Stream,
    ) -> Option<u64> {
        self.complete_stream(stream);
        let (pool, gpu) = (self.pools.get_mut(&handle)?, &mut self.gpus[device.0]);
        if size > self.machine.capacity(gpu.card) {
            return None;
        }
        let address = pool.layout.place(size, &mut gpu.pool_addresses)?;
        if !self.machine.reserve(gpu.card, pool.layout.pinned().saturating_sub(pool.reserved)) {
            pool.layout.vacate(address, size);
            return None;
        }
        Some(address)
    }

    /// For a block that has been given its place.
    pub(super) fn add_to_pool(&mut self, handle: Handle, size: u64) {
        let Some(pool) = self.pools.get_mut(&handle) else { return };
        pool.used += size;
        pool.reserved = pool.reserved.max(pool.needed());
        pool.used_high = pool.used_high.max(pool.used);
        pool.reserved_high = pool.reserved_high.max(pool.reserved);
    }

    /// `address` is `None` for a block that the host addresses, and `stream` for a free that has none.
    pub(super) fn return_to_pool(
        &mut self,
        handle: Handle,
        address: Option<u64>,
        size: u64,
        stream: Option<Stream>,
    ) {
        let Some(pool) = self.pools.get_mut(&handle) else { return };
        pool.used -= size;
        match (address.map(|address| FreedBlock { pool: handle, address, size }), stream) {
            (Some(block), Some(stream)) => self.order.hold(stream, block),
            (Some(block), None) => self.vacate(block),
            (None, _) => {}
        }
        self.drop_if_finished(handle);
    }

    pub(super) fn vacate(&mut self, FreedBlock { pool, address, size }: FreedBlock) {
        self.pools.entry(pool).and_modify(|pool| pool.layout.vacate(address, size));
    }

    fn shrink(&mut self, handle: Handle, keep: u64) {
        let Some(pool) = self.pools.get_mut(&handle) else { return };
        let kept = keep.min(pool.reserved).next_multiple_of(CHUNK_BYTES).max(pool.needed());
        let released = std::mem::replace(&mut pool.reserved, kept) - kept;
        if let Location::Device(device) = pool.location {
            self.machine.release(self.card(device), released);
        }
    }

    fn drop_if_finished(&mut self, handle: Handle) {
        if self.pools.get(&handle).is_some_and(|pool| pool.destroyed && pool.used == 0) {
            self.trim_pool(handle, 0);
            if let Some(Pool { location: Location::Device(device), layout, .. }) = self.pools.remove(&handle)
            {
                layout.give_back_addresses(&mut self.gpus[device.0].pool_addresses);
            }
        }
    }
}

impl Pool {
    fn needed(&self) -> u64 {
        self.layout.pinned().max(self.used.next_multiple_of(CHUNK_BYTES))
    }
}
