//! Copies and fills. Device pointers are checked against their allocations. Host pointers are
//! taken on trust, as the real driver takes them.

use std::slice;

use crate::error::{Error, Result};
use crate::model::{Bytes, Handle, Simulator, Stream};

/// One end of a copy.
#[derive(Clone, Copy)]
enum End {
    Host(u64),
    Device(u64),
    /// Whichever the address turns out to be.
    Unified(u64),
}

fn resolve(sim: &mut Simulator, end: End, length: usize) -> Result<Bytes<'_>> {
    match end {
        End::Host(0) | End::Unified(0) => Err(Error::InvalidValue),
        End::Unified(address) if sim.bytes_at(address, 1).is_ok() => sim.bytes_at(address, length),
        End::Host(address) | End::Unified(address) => Ok(Bytes::Host(address as *mut u8)),
        End::Device(address) => sim.bytes_at(address, length),
    }
}

fn copy(sim: &mut Simulator, stream: Stream, to: End, from: End, length: usize) -> Result {
    if sim.capturing_graph(stream)?.is_some() || length == 0 {
        return Ok(());
    }
    let mut excerpt;
    let from = match resolve(sim, from, length)? {
        Bytes::Host(pointer) => Bytes::Host(pointer),
        Bytes::Device { contents, offset } => {
            excerpt = contents.excerpt(offset, length);
            Bytes::Device { contents: &mut excerpt, offset }
        }
    };
    // SAFETY: The caller vouches for `length` bytes behind each host pointer.
    unsafe {
        match (resolve(sim, to, length)?, from) {
            (Bytes::Host(to), Bytes::Host(from)) => to.copy_from(from, length),
            (Bytes::Host(to), Bytes::Device { contents, offset }) => {
                contents.read(offset, slice::from_raw_parts_mut(to, length));
            }
            (Bytes::Device { contents, offset }, Bytes::Host(from)) => {
                contents.write(offset, slice::from_raw_parts(from, length));
            }
            (
                Bytes::Device { contents, offset },
                Bytes::Device { contents: source, offset: source_offset },
            ) => {
                contents.copy_from(offset, source, source_offset, length);
            }
        }
    }
    Ok(())
}

fn fill(sim: &mut Simulator, stream: Stream, address: u64, pattern: &[u8], count: usize) -> Result {
    let is_captured = sim.capturing_graph(stream)?.is_some();
    let aligned = address.is_multiple_of(pattern.len() as u64);
    let length = count.checked_mul(pattern.len()).filter(|_| aligned).ok_or(Error::InvalidValue)?;
    if is_captured || length == 0 {
        return Ok(());
    }
    match sim.bytes_at(address, length)? {
        Bytes::Device { contents, offset } => contents.fill(offset, length, pattern),
        Bytes::Host(pointer) => {
            // SAFETY: The range lies within one of the simulator's own mappings.
            let bytes = unsafe { slice::from_raw_parts_mut(pointer, length) };
            bytes.chunks_exact_mut(pattern.len()).for_each(|element| element.copy_from_slice(pattern));
        }
    }
    Ok(())
}

exports! {
    fn cuMemcpy / cuMemcpy_ptds(to: u64, from: u64, length: usize) |sim| {
        copy(sim, Stream::Legacy, End::Unified(to), End::Unified(from), length)
    }
    fn cuMemcpyHtoD_v2 / cuMemcpyHtoD_v2_ptds(to: u64, from: u64, length: usize) |sim| {
        copy(sim, Stream::Legacy, End::Device(to), End::Host(from), length)
    }
    fn cuMemcpyDtoH_v2 / cuMemcpyDtoH_v2_ptds(to: u64, from: u64, length: usize) |sim| {
        copy(sim, Stream::Legacy, End::Host(to), End::Device(from), length)
    }
    fn cuMemcpyDtoD_v2 / cuMemcpyDtoD_v2_ptds(to: u64, from: u64, length: usize) |sim| {
        copy(sim, Stream::Legacy, End::Device(to), End::Device(from), length)
    }
    fn cuMemcpyAsync / cuMemcpyAsync_ptsz(to: u64, from: u64, length: usize, stream: Handle) |sim, stream| {
        copy(sim, stream, End::Unified(to), End::Unified(from), length)
    }
    fn cuMemcpyHtoDAsync_v2 / cuMemcpyHtoDAsync_v2_ptsz(to: u64, from: u64, length: usize, stream: Handle) |sim, stream| {
        copy(sim, stream, End::Device(to), End::Host(from), length)
    }
    fn cuMemcpyDtoHAsync_v2 / cuMemcpyDtoHAsync_v2_ptsz(to: u64, from: u64, length: usize, stream: Handle) |sim, stream| {
        copy(sim, stream, End::Host(to), End::Device(from), length)
    }
    fn cuMemcpyDtoDAsync_v2 / cuMemcpyDtoDAsync_v2_ptsz(to: u64, from: u64, length: usize, stream: Handle) |sim, stream| {
        copy(sim, stream, End::Device(to), End::Device(from), length)
    }
    fn cuMemcpyPeerAsync / cuMemcpyPeerAsync_ptsz(
        to: u64, _to_context: Handle, from: u64, _from_context: Handle, length: usize, stream: Handle
    ) |sim, stream| {
        copy(sim, stream, End::Device(to), End::Device(from), length)
    }
    fn cuMemsetD8_v2 / cuMemsetD8_v2_ptds(address: u64, value: u8, count: usize) |sim| {
        fill(sim, Stream::Legacy, address, &[value], count)
    }
    fn cuMemsetD32_v2 / cuMemsetD32_v2_ptds(address: u64, value: u32, count: usize) |sim| {
        fill(sim, Stream::Legacy, address, &value.to_ne_bytes(), count)
    }
    fn cuMemsetD8Async / cuMemsetD8Async_ptsz(address: u64, value: u8, count: usize, stream: Handle) |sim, stream| {
        fill(sim, stream, address, &[value], count)
    }
    fn cuMemsetD32Async / cuMemsetD32Async_ptsz(address: u64, value: u32, count: usize, stream: Handle) |sim, stream| {
        fill(sim, stream, address, &value.to_ne_bytes(), count)
    }
}
