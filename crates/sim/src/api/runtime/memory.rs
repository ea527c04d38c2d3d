//! Allocations, fills, pitched copies, and questions about pointers.

use std::ptr::{from_mut, from_ref};

use super::client::{Word, finish, in_context, initialise};
use crate::api::copy::{Rectangle, RectangleEnd};
use crate::api::{Out, entry};
use crate::model::Location;

macro_rules! fills {
    ($($name:ident = $function:literal;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(address: Word, value: i32, count: Word, stream: Word) -> u32 {
            finish(in_context($function, &[address, (value as u8).into(), count, stream]))
        }
    )*};
}

fills! {
    cudaMemset = c"cuMemsetD8_v2";
    cudaMemset_ptds = c"cuMemsetD8_v2_ptds";
    cudaMemsetAsync = c"cuMemsetD8Async";
    cudaMemsetAsync_ptsz = c"cuMemsetD8Async_ptsz";
}

#[unsafe(no_mangle)]
extern "C" fn cudaMalloc(out: Out<Word>, size: usize) -> u32 {
    finish(match out.0 {
        // Unlike the driver, the runtime grants a request for nothing.
        Some(out) if size == 0 => Ok(_ = out.write(0)),
        out => in_context(c"cuMemAlloc_v2", &[out.map_or(0, |out| from_mut(out) as Word), size]),
    })
}

macro_rules! pitched_copies {
    ($($name:ident = $function:literal;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: usize, height: u64, _kind: u32, stream: Word) -> u32 {
            let copy = Rectangle { from: RectangleEnd::unified(from, from_pitch), to: RectangleEnd::unified(to, to_pitch), width, height };
            finish(in_context($function, &[from_ref(&copy) as Word, stream]))
        }
    )*};
}

pitched_copies! {
    cudaMemcpy2D = c"cuMemcpy2D_v2";
    cudaMemcpy2DAsync = c"cuMemcpy2DAsync_v2";
    cudaMemcpy2DAsync_ptsz = c"cuMemcpy2DAsync_v2_ptsz";
}

/// The fields that `cudaPointerAttributes` has always begun with.
#[repr(C)]
struct PointerAttributes {
    kind: u32,
    device: i32,
    on_device: u64,
    on_host: u64,
}

/// Unlike the driver, the runtime answers for any address.
#[unsafe(no_mangle)]
extern "C" fn cudaPointerGetAttributes(out: Out<PointerAttributes>, address: u64) -> u32 {
    finish(initialise().and_then(|()| {
        let attributes = match entry::simulator().and_then(|simulator| simulator.location_of(address)) {
            Ok(Location::Device(device)) => {
                PointerAttributes { kind: 2, device: device.0 as i32, on_device: address, on_host: 0 }
            }
            Ok(Location::Host) => {
                PointerAttributes { kind: 1, device: 0, on_device: address, on_host: address }
            }
            Err(_) => PointerAttributes { kind: 0, device: -2, on_device: 0, on_host: address },
        };
        out.set(attributes).map_err(|error| error as u32)
    }))
}
