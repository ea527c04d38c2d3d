//! Virtual memory management: physical handles, which last while anything maps or refers to them.

use std::collections::{BTreeMap, HashMap};

use super::contents::Contents;
use super::ranges::Ranges;
use super::{Bytes, Handle, Location, Simulator};
use crate::error::{Error, Result};

pub const GRANULARITY: u64 = 2 << 20;

pub struct VirtualMemory {
    addresses: Ranges,
    physical: HashMap<Handle, Physical>,
    /// The handle that is mapped, whole, at each address.
    mappings: BTreeMap<u64, Handle>,
}

struct Physical {
    size: u64,
    location: Location,
    references: u32,
    mapped_at: u32,
    contents: Contents,
}

impl VirtualMemory {
    pub fn new(addresses: Ranges) -> Self {
        Self { addresses, physical: HashMap::new(), mappings: BTreeMap::new() }
    }

    pub fn reserve_addresses(&mut self, size: u64) -> Result<u64> {
        self.addresses.take(whole_pages(size)?).ok_or(Error::OutOfMemory)
    }

    pub fn free_addresses(&mut self, address: u64, size: u64) -> Result {
        if self.mappings.range(address..address.saturating_add(whole_pages(size)?)).next().is_some() {
            return Err(Error::InvalidValue);
        }
        self.addresses.give_back(address, size);
        Ok(())
    }

    pub fn map(&mut self, address: u64, size: u64, handle: Handle) -> Result {
        let is_vacant = self.mapping_at(address).is_err() && address.is_multiple_of(GRANULARITY);
        let physical = self
            .physical
            .get_mut(&handle)
            .filter(|physical| physical.size == size && physical.references > 0 && is_vacant);
        physical.ok_or(Error::InvalidValue)?.mapped_at += 1;
        self.mappings.insert(address, handle);
        Ok(())
    }

    /// Takes any address inside a mapping.
    pub fn retain(&mut self, address: u64) -> Result<Handle> {
        let (_, handle) = self.mapping_at(address)?;
        self.physical.entry(handle).and_modify(|physical| physical.references += 1);
        Ok(handle)
    }

    pub fn bytes_on(&self, location: Location) -> u64 {
        self.physical
            .values()
            .filter(|physical| physical.location == location)
            .map(|physical| physical.size)
            .sum()
    }

    pub(super) fn bytes_at(&mut self, address: u64, length: usize) -> Result<Bytes<'_>> {
        let (start, handle) = self.mapping_at(address)?;
        let offset = address - start;
        let physical = self
            .physical
            .get_mut(&handle)
            .filter(|physical| offset.saturating_add(length as u64) <= physical.size);
        Ok(Bytes::Device {
            contents: &mut physical.ok_or(Error::InvalidValue)?.contents,
            offset: offset as usize,
        })
    }

    pub(super) fn location_of(&self, address: u64) -> Result<Location> {
        self.mapping_at(address).map(|(_, handle)| self.physical[&handle].location)
    }

    pub(super) fn rest_of_mapping(&self, address: u64) -> Result<u64> {
        self.mapping_at(address).map(|(start, handle)| start + self.physical[&handle].size - address)
    }

    fn mapping_at(&self, address: u64) -> Result<(u64, Handle)> {
        let mapping = self.mappings.range(..=address).next_back().map(|(start, handle)| (*start, *handle));
        mapping
            .filter(|(start, handle)| address - start < self.physical[handle].size)
            .ok_or(Error::InvalidValue)
    }
}

impl Simulator {
    pub fn create_physical(&mut self, size: u64, location: Location) -> Result<Handle> {
        whole_pages(size)?;
        if let Location::Device(device) = location
            && !self.machine.reserve(self.card(device), size)
        {
            self.account(location).failed_allocations += 1;
            return Err(Error::OutOfMemory);
        }
        self.account(location).allocate(size);
        let handle = self.new_handle();
        self.virtual_memory.physical.insert(
            handle,
            Physical { size, location, references: 1, mapped_at: 0, contents: Contents::default() },
        );
        Ok(handle)
    }

    pub fn release_physical(&mut self, handle: Handle) -> Result {
        let physical = self.virtual_memory.physical.get_mut(&handle).ok_or(Error::InvalidValue)?;
        physical.references = physical.references.checked_sub(1).ok_or(Error::InvalidValue)?;
        self.free_if_unused(handle);
        Ok(())
    }

    /// The range may span several mappings, but only whole ones.
    pub fn unmap(&mut self, address: u64, size: u64) -> Result {
        let memory = &self.virtual_memory;
        let covered = memory.mappings.range(address..address.saturating_add(size));
        let covered: Vec<_> = covered.map(|(start, handle)| (*start, *handle)).collect();
        let ends = covered.last().map(|(start, handle)| start + memory.physical[handle].size);
        if !memory.mappings.contains_key(&address) || ends != address.checked_add(size) {
            return Err(Error::InvalidValue);
        }
        for (start, handle) in covered {
            self.virtual_memory.mappings.remove(&start);
            self.virtual_memory.physical.entry(handle).and_modify(|physical| physical.mapped_at -= 1);
            self.free_if_unused(handle);
        }
        Ok(())
    }

    fn free_if_unused(&mut self, handle: Handle) {
        if let Physical { references: 0, mapped_at: 0, size, location, .. } =
            self.virtual_memory.physical[&handle]
        {
            self.virtual_memory.physical.remove(&handle);
            self.account(location).free(size);
            if let Location::Device(device) = location {
                self.machine.release(self.card(device), size);
            }
        }
    }
}

fn whole_pages(size: u64) -> Result<u64> {
    if size > 0 && size.is_multiple_of(GRANULARITY) { Ok(size) } else { Err(Error::InvalidValue) }
}
