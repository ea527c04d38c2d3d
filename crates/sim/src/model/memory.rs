//! Allocations of every kind, and finding the bytes behind a pointer.

use std::ffi::CStr;

use memmap2::{MmapMut, MmapOptions};

use super::books::Account;
use super::contents::Contents;
use super::heap::ALIGNMENT;
use super::{Device, Handle, Resource, Simulator, Stream};
use crate::error::{Error, Result};

const GLOBAL_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Device(Device),
    Host,
}

pub struct Allocation {
    size: u64,
    location: Location,
    owner: Owner,
    storage: Storage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// It goes when the context does.
    Context(Handle),
    Pool(Handle),
    Graph,
    /// Another process. The mapping goes when this context does.
    Exporter(Handle),
}

enum Storage {
    Device(Contents),
    /// Pinned and managed memory, which the host can dereference. Kept only to be unmapped.
    Mapped {
        _pages: MmapMut,
    },
}

/// What a pointer in a copy refers to.
pub enum Bytes<'a> {
    Device { contents: &'a mut Contents, offset: usize },
    Host(*mut u8),
}

impl Simulator {
    pub fn allocate_plain(&mut self, size: u64) -> Result<u64> {
        self.forbid_during_capture()?;
        let (device, context) = (self.current_device()?, self.current_handle());
        let gpu = &mut self.gpus[device.0];
        let address = gpu.heap.allocate(nonzero(size)?, |bytes| self.machine.reserve(gpu.card, bytes));
        let placed = address.map(|address| (address, Storage::Device(Contents::default())));
        self.enter(placed, size, Location::Device(device), Owner::Context(context))
    }

    pub fn allocate_managed(&mut self, size: u64) -> Result<u64> {
        let (device, owner) = (self.current_device()?, Owner::Context(self.current_handle()));
        self.enter_managed(nonzero(size)?, device, owner)
    }

    pub fn allocate_pinned(&mut self, size: u64) -> Result<u64> {
        let owner = Owner::Context(self.current_context()?);
        if size == 0 { Ok(0) } else { self.enter(map(size), size, Location::Host, owner) }
    }

    pub fn allocate_from_pool(&mut self, pool: Handle, size: u64, stream: Stream) -> Result<u64> {
        let location = self.pool(pool)?.location;
        if size == 0 {
            return Ok(0);
        } else if self.is_managed_pool(pool) {
            let address = self.enter_managed(size, self.stream_device(stream)?, Owner::Pool(pool));
            return address.inspect(|_| self.add_to_pool(pool, size));
        }
        let placed = match location {
            Location::Device(device) => {
                let address = self.place_in_pool(pool, device, size, stream);
                address.map(|address| (address, Storage::Device(Contents::default())))
            }
            Location::Host => map(size),
        };
        if placed.is_some() {
            self.add_to_pool(pool, size);
        }
        self.enter(placed, size, location, Owner::Pool(pool))
    }

    pub fn create_array(&mut self, size: u64) -> Result<Handle> {
        let address = self.allocate_plain(size)?;
        let array = self.create(Resource::Array)?;
        self.arrays.insert(array, address);
        Ok(array)
    }

    pub fn destroy_array(&mut self, array: Handle) -> Result {
        self.destroy(Resource::Array, array)?;
        self.arrays.remove(&array).into_iter().for_each(|address| self.release(address));
        Ok(())
    }

    pub(super) fn allocate_for_graph(&mut self, address: u64, size: u64, device: Device) -> Result {
        self.gpus[device.0].graph_memory.used += size;
        self.enter(
            Some((address, Storage::Device(Contents::default()))),
            size,
            Location::Device(device),
            Owner::Graph,
        )
        .map(drop)
    }

    pub(super) fn allocate_import(&mut self, size: u64) -> Result<u64> {
        let (device, owner) = (self.current_device()?, Owner::Exporter(self.current_handle()));
        let address =
            size.checked_next_multiple_of(ALIGNMENT).and_then(|length| self.import_addresses.take(length));
        let address = address.ok_or(Error::OutOfMemory)?;
        let storage = Storage::Device(Contents::default());
        self.allocations
            .insert(address, Allocation { size, location: Location::Device(device), owner, storage });
        Ok(address)
    }

    /// The address and the size of a module's variable. The module's image is not read, so each has the same size.
    pub fn global(&mut self, module: Handle, name: &CStr) -> Result<(u64, u64)> {
        self.owner(Resource::Module, module)?;
        let key = (module, name.to_owned());
        // Like an import, it takes nothing from the card and goes with its context.
        let address = match self.globals.get(&key) {
            Some(address) => *address,
            None => self.allocate_import(GLOBAL_BYTES)?,
        };
        self.globals.insert(key, address);
        Ok((address, GLOBAL_BYTES))
    }

    /// The requested bytes of a device's plain allocations and arrays.
    pub(super) fn plain_bytes(&self, device: Device) -> u64 {
        let is_plain = |allocation: &&Allocation| {
            matches!(allocation, Allocation { owner: Owner::Context(_), storage: Storage::Device(_), .. })
        };
        let on_device =
            self.allocations.values().filter(|allocation| allocation.location == Location::Device(device));
        on_device.filter(is_plain).map(|allocation| allocation.size).sum()
    }

    /// `cuMemFree` and `cuMemFreeAsync` each accept the other's pointers.
    pub fn free_device(&mut self, address: u64) -> Result {
        self.free_if(address, None, |allocation| !allocation.is_pinned())
    }

    pub fn free_on_stream(&mut self, address: u64, stream: Stream) -> Result {
        self.free_if(address, Some(stream), |allocation| !allocation.is_pinned())
    }

    pub fn free_pinned(&mut self, address: u64) -> Result {
        self.free_if(address, None, Allocation::is_pinned)
    }

    pub fn location_of(&self, address: u64) -> Result<Location> {
        if super::VIRTUAL_ADDRESSES.contains(&address) {
            return self.virtual_memory.location_of(address);
        }
        self.extent_of(address).map(|(start, _)| self.allocations[&start].location)
    }

    /// The start and the size of the allocation that holds `address`.
    pub fn extent_of(&self, address: u64) -> Result<(u64, u64)> {
        let (start, allocation) =
            self.allocations.range(..=address).next_back().ok_or(Error::InvalidValue)?;
        (address - start < allocation.size).then_some((*start, allocation.size)).ok_or(Error::InvalidValue)
    }

    /// How many of the `length` bytes at `address` one call of `bytes_at` can give. Only mapped memory comes in pieces.
    pub fn piece_at(&self, address: u64, length: usize) -> usize {
        self.virtual_memory.rest_of_mapping(address).map_or(length, |rest| length.min(rest as usize))
    }

    /// The `length` bytes at `address`, which must lie within one allocation.
    pub fn bytes_at(&mut self, address: u64, length: usize) -> Result<Bytes<'_>> {
        if super::VIRTUAL_ADDRESSES.contains(&address) {
            return self.virtual_memory.bytes_at(address, length);
        }
        let (start, allocation) =
            self.allocations.range_mut(..=address).next_back().ok_or(Error::InvalidValue)?;
        let offset = address - start;
        if offset.saturating_add(length as u64) > allocation.size {
            return Err(Error::InvalidValue);
        }
        Ok(match &mut allocation.storage {
            Storage::Device(contents) => Bytes::Device { contents, offset: offset as usize },
            Storage::Mapped { .. } => Bytes::Host(address as *mut u8),
        })
    }

    pub(super) fn free_owned_by(&mut self, context: Handle) {
        let owned = self.allocations.iter().filter(|(_, allocation)| {
            [Owner::Context(context), Owner::Exporter(context)].contains(&allocation.owner)
        });
        for address in owned.map(|(address, _)| *address).collect::<Vec<_>>() {
            self.release(address);
        }
    }

    fn enter_managed(&mut self, size: u64, device: Device, owner: Owner) -> Result<u64> {
        self.enter(map(size), size, Location::Device(device), owner)
            .inspect(|address| self.add_managed(*address, size, device))
    }

    fn enter(
        &mut self,
        placed: Option<(u64, Storage)>,
        size: u64,
        location: Location,
        owner: Owner,
    ) -> Result<u64> {
        let Some((address, storage)) = placed else {
            self.account(location).failed_allocations += 1;
            return Err(Error::OutOfMemory);
        };
        self.account(location).allocate(size);
        self.allocations.insert(address, Allocation { size, location, owner, storage });
        self.uses.iter_mut().for_each(|uses| uses.add_block(address));
        Ok(address)
    }

    fn free_if(
        &mut self,
        address: u64,
        stream: Option<Stream>,
        is_right_kind: fn(&Allocation) -> bool,
    ) -> Result {
        if address != 0 && !self.allocations.get(&address).is_some_and(is_right_kind) {
            return Err(Error::InvalidValue);
        }
        self.release_on(address, stream);
        Ok(())
    }

    pub(super) fn release(&mut self, address: u64) {
        self.release_on(address, None);
    }

    fn release_on(&mut self, address: u64, stream: Option<Stream>) {
        let Some(Allocation { size, location, owner, storage }) = self.allocations.remove(&address) else {
            return;
        };
        if !matches!(owner, Owner::Exporter(_)) {
            self.account(location).free(size);
        }
        self.stop_sharing(address);
        self.remove_managed(address);
        let is_on_card = matches!(storage, Storage::Device(_));
        if let (Location::Device(device), true) = (location, is_on_card) {
            let gpu = &mut self.gpus[device.0];
            match owner {
                Owner::Context(_) => self.machine.release(gpu.card, gpu.heap.free(address, size)),
                Owner::Graph => gpu.graph_memory.used -= size,
                Owner::Exporter(_) => {
                    self.import_addresses.give_back(address, size.next_multiple_of(ALIGNMENT))
                }
                Owner::Pool(_) => {}
            }
        }
        if let Owner::Pool(pool) = owner {
            self.return_to_pool(pool, is_on_card.then_some(address), size, stream);
        }
    }

    pub(super) fn account(&mut self, location: Location) -> &mut Account {
        match location {
            Location::Device(device) => &mut self.books.devices[device.0],
            Location::Host => &mut self.books.pinned_host,
        }
    }
}

impl Allocation {
    fn is_pinned(&self) -> bool {
        self.location == Location::Host && matches!(self.owner, Owner::Context(_))
    }
}

fn nonzero(size: u64) -> Result<u64> {
    if size == 0 { Err(Error::InvalidValue) } else { Ok(size) }
}

fn map(size: u64) -> Option<(u64, Storage)> {
    let pages = MmapOptions::new().len(size.try_into().ok()?).no_reserve_swap().map_anon().ok()?;
    Some((pages.as_ptr() as u64, Storage::Mapped { _pages: pages }))
}
