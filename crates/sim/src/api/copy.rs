//! Copies and fills. Device pointers are checked against their allocations. Host pointers are
//! taken on trust, as the real driver takes them.

use std::slice;

use crate::error::{Error, Result};
use crate::model::{Bytes, Handle, Simulator, Stream, Touched};

/// One end of a copy.
#[derive(Clone, Copy)]
enum End {
    Host(u64),
    Device(u64),
    /// Whichever the address turns out to be.
    Unified(u64),
}

impl End {
    fn address(self) -> u64 {
        let (Self::Host(address) | Self::Device(address) | Self::Unified(address)) = self;
        address
    }

    fn after(self, bytes: u64) -> Self {
        let address = self.address().wrapping_add(bytes);
        match self {
            Self::Host(_) => Self::Host(address),
            Self::Device(_) => Self::Device(address),
            Self::Unified(_) => Self::Unified(address),
        }
    }
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct Rectangle {
    pub from: RectangleEnd,
    pub to: RectangleEnd,
    pub width: usize,
    pub height: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct RectangleEnd {
    left: u64,
    top: u64,
    kind: u32,
    host: u64,
    device: u64,
    array: u64,
    pitch: u64,
}

impl RectangleEnd {
    const UNIFIED: u32 = 4;

    pub fn unified(address: u64, pitch: u64) -> Self {
        Self { kind: Self::UNIFIED, device: address, pitch, ..Self::default() }
    }

    fn row(&self, row: u64) -> Result<End> {
        let start = match self.kind {
            1 => End::Host(self.host),
            2 => End::Device(self.device),
            Self::UNIFIED => End::Unified(self.device),
            _ => return Err(Error::NotSupported),
        };
        Ok(start.after(self.top.wrapping_add(row).wrapping_mul(self.pitch).wrapping_add(self.left)))
    }
}

fn copy_rectangle(sim: &mut Simulator, stream: Stream, rectangle: Option<&Rectangle>) -> Result {
    let Rectangle { from, to, width, height } = rectangle.ok_or(Error::InvalidValue)?;
    (0..*height).try_for_each(|row| copy(sim, stream, to.row(row)?, from.row(row)?, *width))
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
    sim.book_uses(stream, |_| Touched::Only(vec![to.address(), from.address()]))?;
    let mut done = if sim.capturing_graph(stream)?.is_some() { length } else { 0 };
    while done < length {
        let [to, from] = [to, from].map(|end| end.after(done as u64));
        let piece = sim.piece_at(to.address(), sim.piece_at(from.address(), length - done));
        copy_piece(sim, to, from, piece)?;
        done += piece;
    }
    // Whoever reads the result has waited for the stream.
    if matches!(resolve(sim, to, 0), Ok(Bytes::Host(_))) {
        sim.complete_stream(stream);
    }
    Ok(())
}

fn copy_piece(sim: &mut Simulator, to: End, from: End, length: usize) -> Result {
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
    sim.book_uses(stream, |_| Touched::Only(vec![address]))?;
    let is_captured = sim.capturing_graph(stream)?.is_some();
    let aligned = address.is_multiple_of(pattern.len() as u64);
    let length = count.checked_mul(pattern.len()).filter(|_| aligned).ok_or(Error::InvalidValue)?;
    let mut done = if is_captured { length } else { 0 };
    while done < length {
        let start = address.wrapping_add(done as u64);
        let piece = sim.piece_at(start, length - done);
        fill_piece(sim, start, pattern, piece)?;
        done += piece;
    }
    Ok(())
}

fn fill_piece(sim: &mut Simulator, address: u64, pattern: &[u8], length: usize) -> Result {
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
    fn cuMemcpy2D_v2 / cuMemcpy2D_v2_ptds(rectangle: Option<&Rectangle>) |sim| {
        copy_rectangle(sim, Stream::Legacy, rectangle)
    }
    fn cuMemcpy2DAsync_v2 / cuMemcpy2DAsync_v2_ptsz(rectangle: Option<&Rectangle>, stream: Handle) |sim, stream| {
        copy_rectangle(sim, stream, rectangle)
    }
    fn cuMemsetD2D8Async / cuMemsetD2D8Async_ptsz(address: u64, pitch: u64, value: u8, width: usize, height: u64, stream: Handle) |sim, stream| {
        (0..height).try_for_each(|row| fill(sim, stream, address.wrapping_add(row.wrapping_mul(pitch)), &[value], width))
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
