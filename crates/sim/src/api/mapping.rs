//! Virtual memory, arrays, registered host memory and IPC.

use super::Out;
use super::memory::Properties;
use crate::error::{Error, Result};
use crate::model::{GRANULARITY, Handle, IpcHandle};

/// `CUDA_ARRAY_DESCRIPTOR` with two sides, or the start of `CUDA_ARRAY3D_DESCRIPTOR` with three.
#[repr(C)]
pub struct Shape<const SIDES: usize> {
    sides: [u64; SIDES],
    format: u32,
    channels: u32,
}

fn array_size<const SIDES: usize>(shape: Option<&Shape<SIDES>>, levels: u32) -> Result<u64> {
    let shape = shape.filter(|shape| shape.sides[0] > 0).ok_or(Error::InvalidValue)?;
    let channel_bytes = match shape.format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => return Err(Error::NotSupported),
    };
    let element = channel_bytes * u64::from(shape.channels);
    let level_size =
        |level: u32| shape.sides.iter().map(|side| (side >> level).max(1)).fold(element, u64::saturating_mul);
    Ok((0..levels.clamp(1, 32)).map(level_size).fold(0, u64::saturating_add))
}

exports! {
    fn cuMemGetAllocationGranularity(out: Out<u64>, _properties: usize, _option: u32) {
        out.set(GRANULARITY)
    }
    fn cuMemAddressReserve(out: Out<u64>, size: u64, _alignment: u64, _wanted: u64, _flags: u64) |sim| {
        out.set_with(|| sim.virtual_memory.reserve_addresses(size))
    }
    fn cuMemAddressFree(address: u64, size: u64) |sim| {
        sim.virtual_memory.free_addresses(address, size)
    }
    fn cuMemCreate(out: Out<Handle>, size: u64, properties: Option<&Properties>, _flags: u64) |sim| {
        let properties = properties.ok_or(Error::InvalidValue)?;
        let location = properties.location(sim)?;
        properties.check_permitted()?;
        out.set_with(|| sim.create_physical(size, location))
    }
    fn cuMemRelease(handle: Handle) |sim| {
        sim.release_physical(handle)
    }
    fn cuMemRetainAllocationHandle(out: Out<Handle>, address: u64) |sim| {
        out.set_with(|| sim.virtual_memory.retain(address))
    }
    fn cuMemMap(address: u64, size: u64, _offset: u64, handle: Handle, _flags: u64) |sim| {
        sim.virtual_memory.map(address, size, handle)
    }
    fn cuMemUnmap(address: u64, size: u64) |sim| {
        sim.unmap(address, size)
    }
    fn cuMemSetAccess(address: u64, _size: u64, _access: usize, _count: usize) |sim| {
        sim.bytes_at(address, 0).map(drop)
    }

    fn cuArrayCreate_v2(out: Out<Handle>, shape: Option<&Shape<2>>) |sim| {
        out.set_with(|| sim.create_array(array_size(shape, 1)?))
    }
    fn cuArray3DCreate_v2(out: Out<Handle>, shape: Option<&Shape<3>>) |sim| {
        out.set_with(|| sim.create_array(array_size(shape, 1)?))
    }
    fn cuMipmappedArrayCreate(out: Out<Handle>, shape: Option<&Shape<3>>, levels: u32) |sim| {
        out.set_with(|| sim.create_array(array_size(shape, levels)?))
    }
    fn cuArrayDestroy(array: Handle) |sim| {
        sim.destroy_array(array)
    }
    fn cuMipmappedArrayDestroy(array: Handle) |sim| {
        sim.destroy_array(array)
    }

    fn cuMemHostRegister_v2(address: u64, size: u64, _flags: u32) |sim| {
        sim.register_host_memory(address, size)
    }
    fn cuMemHostUnregister(address: u64) |sim| {
        sim.unregister_host_memory(address)
    }
    fn cuIpcGetMemHandle(out: Out<IpcHandle>, address: u64) |sim| {
        out.set(sim.export(address)?)
    }
    fn cuIpcOpenMemHandle_v2(out: Out<u64>, handle: IpcHandle, _flags: u32) |sim| {
        out.set_with(|| sim.open_import(handle))
    }
    fn cuIpcCloseMemHandle(address: u64) |sim| {
        sim.close_import(address)
    }
    fn cuMemGetAddressRange_v2(base: Out<u64>, size: Out<u64>, address: u64) |sim| {
        // Both pointers are optional.
        sim.extent_of(address).map(|(start, length)| _ = (base.set(start), size.set(length)))
    }
}
