//! Allocating, freeing, pools and questions about pointers.

use super::{Out, refusal};
use crate::error::{Error, Result};
use crate::fault::Fault;
use crate::model::{Device, Handle, Location, Simulator};

const PITCH_ALIGNMENT: u64 = 512;

const POINTER_MEMORY_TYPE: u32 = 2;
const POINTER_ON_DEVICE: u32 = 3;
const POINTER_ON_HOST: u32 = 4;
const POINTER_DEVICE_ORDINAL: u32 = 9;

const PINNED: u32 = 1;
const MANAGED: u32 = 2;
const ON_DEVICE: i32 = 1;

const POOL_RELEASE_THRESHOLD: u32 = 4;
const POOL_RESERVED: u32 = 5;
const POOL_RESERVED_HIGH: u32 = 6;
const POOL_USED: u32 = 7;
const POOL_USED_HIGH: u32 = 8;

/// The leading fields of `CUmemPoolProps` and of `CUmemAllocationProp`.
#[repr(C)]
pub struct Properties {
    allocation_type: u32,
    handle_types: u32,
    location_type: u32,
    location_id: i32,
}

impl Properties {
    const FABRIC_HANDLE: u32 = 8;

    /// Fabric handles take an IMEX channel, which most machines lack although their cards support them.
    pub fn check_permitted(&self) -> Result {
        if self.handle_types & Self::FABRIC_HANDLE == 0 { Ok(()) } else { Err(Error::NotPermitted) }
    }

    pub fn location(&self, sim: &Simulator) -> Result<Location> {
        match self.location_type {
            1 => sim.device(self.location_id).map(Location::Device),
            2..=4 => Ok(Location::Host),
            _ => Err(Error::InvalidValue),
        }
    }
}

/// A pool that the driver has for a location, which is a type and an ID.
fn provided_pool(
    sim: &mut Simulator,
    function: &'static str,
    location: Option<&[i32; 2]>,
    kind: u32,
    of_device: fn(&Simulator, Device) -> Handle,
) -> Result<Handle> {
    match (kind, *location.ok_or(Error::InvalidValue)?) {
        (MANAGED, _) => Ok(sim.default_managed_pool()),
        (PINNED, [ON_DEVICE, ordinal]) => Ok(of_device(sim, sim.device(ordinal)?)),
        _ => {
            refusal::refuse(function);
            Err(Error::NotSupported)
        }
    }
}

exports! {
    fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) |sim| {
        let device = sim.current_device()?;
        sim.forbid_during_capture()?;
        free.set(sim.free_bytes(device)).and(total.set(sim.capacity(device)))
    }
    fn cuMemAlloc_v2(out: Out<u64>, size: u64) |sim| {
        out.set_with(|| sim.allocate_plain(size))
    }
    fn cuMemAllocPitch_v2(out: Out<u64>, pitch: Out<u64>, width: u64, height: u64, element_bytes: u32) |sim| {
        let row = width.checked_next_multiple_of(PITCH_ALIGNMENT).filter(|_| matches!(element_bytes, 4 | 8 | 16));
        let row = row.ok_or(Error::InvalidValue)?;
        pitch.set_with(|| out.set_with(|| sim.allocate_plain(row.saturating_mul(height))).map(|()| row))
    }
    fn cuMemAllocManaged(out: Out<u64>, size: u64, _flags: u32) |sim| {
        out.set_with(|| sim.allocate_managed(size))
    }
    fn cuMemFree_v2(address: u64) |sim| {
        sim.current_context().and_then(|_| sim.forbid_during_capture()).and_then(|()| sim.free_device(address))
    }
    fn cuMemAllocHost_v2(out: Out<u64>, size: u64) |sim| {
        out.set_with(|| sim.allocate_pinned(size))
    }
    fn cuMemHostAlloc(out: Out<u64>, size: u64, _flags: u32) |sim| {
        out.set_with(|| sim.allocate_pinned(size))
    }
    fn cuMemFreeHost(address: u64) |sim| {
        sim.free_pinned(address)
    }
    fn cuMemAllocAsync / cuMemAllocAsync_ptsz(out: Out<u64>, size: u64, stream: Handle) |sim, stream| {
        let device = sim.stream_device(stream)?;
        out.set_with(|| match sim.capturing_graph(stream)? {
            Some(graph) => sim.add_allocation_node(graph, device, size),
            None => sim.allocate_from_pool(sim.current_pool(device), size, stream),
        })
    }
    fn cuMemAllocFromPoolAsync / cuMemAllocFromPoolAsync_ptsz(
        out: Out<u64>, size: u64, pool: Handle, stream: Handle
    ) |sim, stream| {
        out.set_with(|| match (sim.capturing_graph(stream)?, sim.pool(pool)?.location) {
            (Some(graph), Location::Device(device)) => sim.add_allocation_node(graph, device, size),
            (Some(_), Location::Host) => Err(Error::NotSupported),
            (None, _) => sim.allocate_from_pool(pool, size, stream),
        })
    }
    fn cuMemFreeAsync / cuMemFreeAsync_ptsz(address: u64, stream: Handle) |sim, stream| {
        match sim.capturing_graph(stream)? {
            Some(graph) => sim.add_free_node(graph, address),
            None => sim.free_on_stream(address, stream),
        }
    }
    fn cuPointerGetAttribute(out: *mut u32, attribute: u32, address: u64) |sim| {
        let value = match (attribute, sim.location_of(address)?) {
            _ if out.is_null() => return Err(Error::InvalidValue),
            (POINTER_ON_DEVICE, _) | (POINTER_ON_HOST, Location::Host) => {
                // SAFETY: These attributes' values have 64 bits.
                unsafe { out.cast::<u64>().write(address) };
                return Ok(());
            }
            (POINTER_ON_HOST, _) => return Err(Error::InvalidValue),
            (POINTER_MEMORY_TYPE, Location::Host) => 1,
            (POINTER_MEMORY_TYPE, Location::Device(_)) => 2,
            (POINTER_DEVICE_ORDINAL, Location::Host) => 0,
            (POINTER_DEVICE_ORDINAL, Location::Device(device)) => device.0 as u32,
            _ => {
                refusal::refuse("cuPointerGetAttribute");
                return Err(Error::NotSupported);
            }
        };
        // SAFETY: These have 32.
        unsafe { out.write(value) };
        Ok(())
    }
    fn cuMemHostGetDevicePointer_v2(out: Out<u64>, address: u64, _flags: u32) |sim| {
        sim.current_context().and_then(|_| out.set(address))
    }

    fn cuMemPoolSetAccess(pool: Handle, _access: usize, _count: usize) |sim| {
        sim.pool(pool).map(drop)
    }
    fn cuMemPoolCreate(out: Out<Handle>, properties: Option<&Properties>) |sim| {
        let properties = properties.ok_or(Error::InvalidValue)?;
        out.set_with(|| match properties.allocation_type {
            MANAGED => Ok(sim.create_managed_pool()),
            _ => properties.location(sim).map(|location| sim.create_pool(location)),
        })
    }
    fn cuMemGetDefaultMemPool(out: Out<Handle>, location: Option<&[i32; 2]>, kind: u32) |sim| {
        out.set(provided_pool(sim, "cuMemGetDefaultMemPool", location, kind, Simulator::default_pool)?)
    }
    fn cuMemGetMemPool(out: Out<Handle>, location: Option<&[i32; 2]>, kind: u32) |sim| {
        out.set(provided_pool(sim, "cuMemGetMemPool", location, kind, Simulator::current_pool)?)
    }
    fn cuMemPoolDestroy(pool: Handle) |sim| {
        sim.destroy_pool(pool)
    }
    fn cuMemPoolTrimTo(pool: Handle, keep: u64) |sim| {
        sim.pool(pool).map(drop).map(|()| sim.trim_pool(pool, keep))
    }
    fn cuDeviceGetDefaultMemPool(out: Out<Handle>, device: i32) |sim| {
        out.set(sim.default_pool(sim.device(device)?))
    }
    fn cuDeviceGetMemPool(out: Out<Handle>, device: i32) |sim| {
        out.set(sim.current_pool(sim.device(device)?))
    }
    fn cuDeviceSetMemPool(device: i32, pool: Handle) |sim| {
        sim.set_current_pool(sim.device(device)?, pool)
    }
    fn cuMemPoolGetAttribute(pool: Handle, attribute: u32, out: Out<u64>) |sim| {
        sim.forbid_during_capture()?;
        let pool = sim.pool(pool)?;
        out.set(match attribute {
            POOL_RELEASE_THRESHOLD => pool.release_threshold,
            POOL_RESERVED => Fault::HalvedPools.halve(pool.reserved),
            POOL_RESERVED_HIGH => Fault::HalvedPools.halve(pool.reserved_high),
            POOL_USED => Fault::HalvedPools.halve(pool.used),
            POOL_USED_HIGH => Fault::HalvedPools.halve(pool.used_high),
            _ => return Err(Error::NotSupported),
        })
    }
    fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: *const u64) |sim| {
        sim.forbid_during_capture()?;
        let pool = sim.pool(pool)?;
        match attribute {
            // The reuse policies are accepted, and change nothing.
            1..=3 => {}
            // SAFETY: This attribute's value has 64 bits.
            POOL_RELEASE_THRESHOLD => pool.release_threshold = *unsafe { value.as_ref() }.ok_or(Error::InvalidValue)?,
            POOL_RESERVED_HIGH => pool.reserved_high = pool.reserved,
            POOL_USED_HIGH => pool.used_high = pool.used,
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    }
}
