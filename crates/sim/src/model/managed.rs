//! Where managed memory is. It starts on the host, and a launch brings it to the card, where it stays
//! for as long as nothing else needs the room.

use std::collections::{HashMap, HashSet};

use super::{Device, Handle, Location, Simulator};

#[derive(Default)]
pub struct ManagedMemory {
    /// The device and the size of each block, by its address.
    on_host: HashMap<u64, (Device, u64)>,
    wanted_on_card: HashMap<u64, (Device, u64)>,
    pools: HashSet<Handle>,
    default_pool: Option<Handle>,
}

impl Simulator {
    /// Like a pool on the host, it reserves nothing on a card.
    pub fn create_managed_pool(&mut self) -> Handle {
        let pool = self.create_pool(Location::Host);
        self.managed.pools.insert(pool);
        pool
    }

    /// One serves for every preferred location.
    pub fn default_managed_pool(&mut self) -> Handle {
        let pool = self.managed.default_pool.unwrap_or_else(|| self.create_managed_pool());
        *self.managed.default_pool.insert(pool)
    }

    pub(super) fn is_managed_pool(&self, pool: Handle) -> bool {
        self.managed.pools.contains(&pool)
    }

    pub(super) fn add_managed(&mut self, address: u64, size: u64, device: Device) {
        self.managed.on_host.insert(address, (device, size));
    }

    /// Does nothing for any other kind of block.
    pub(super) fn remove_managed(&mut self, address: u64) {
        if self.managed.on_host.remove(&address).is_none()
            && let Some((device, size)) = self.managed.wanted_on_card.remove(&address)
        {
            self.machine.change_managed(self.card(device), |bytes| bytes - size);
        }
    }

    /// Kernels do not run, so each is taken to touch all of its device's managed memory.
    pub(super) fn touch_managed(&mut self, device: Device) {
        let touched: Vec<_> = self.managed.on_host.extract_if(|_, (own, _)| *own == device).collect();
        if let Some(size) = touched.iter().map(|(_, (_, size))| *size).reduce(u64::saturating_add) {
            self.managed.wanted_on_card.extend(touched);
            self.machine.change_managed(self.card(device), |bytes| bytes + size);
        }
    }
}
