//! `cudaDeviceProp`, from the driver's attributes.

use super::client::{finish, initialise};
use crate::api::device::{DEVICE_NAME, attribute_value};
use crate::api::{entry, toolkit};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
enum Layout {
    UpToCuda12,
    Cuda13,
}

const SIZES: [usize; 2] = [1032, 1008];
const UUID: usize = 256;
const TOTAL_MEMORY: usize = 288;

/// An attribute, and its offset in each layout. A field of 64 bits starts as zero, so its low half will do.
const FIELDS: [(u32, [usize; 2]); 29] = [
    (8, [296, 296]),
    (12, [304, 304]),
    (10, [308, 308]),
    (11, [312, 312]),
    (1, [320, 320]),
    (2, [324, 324]),
    (3, [328, 328]),
    (4, [332, 332]),
    (5, [336, 336]),
    (6, [340, 340]),
    (7, [344, 344]),
    (9, [352, 352]),
    (75, [360, 360]),
    (76, [364, 364]),
    (14, [368, 368]),
    (16, [388, 384]),
    (19, [400, 392]),
    (31, [576, 560]),
    (33, [584, 568]),
    (41, [604, 588]),
    (38, [616, 596]),
    (39, [624, 604]),
    (78, [628, 608]),
    (81, [640, 624]),
    (82, [648, 632]),
    (83, [652, 636]),
    (95, [688, 668]),
    (97, [696, 672]),
    (106, [712, 688]),
];

fn describe(ordinal: i32, layout: Layout) -> Result<Vec<u8>> {
    let simulator = entry::simulator()?;
    let (device, mut bytes) = (simulator.device(ordinal)?, vec![0; SIZES[layout as usize]]);
    let mut put = |offset: usize, value: &[u8]| bytes[offset..][..value.len()].copy_from_slice(value);
    put(0, DEVICE_NAME.as_bytes());
    put(UUID, &simulator.card(device).uuid());
    put(TOTAL_MEMORY, &simulator.capacity(device).to_le_bytes());
    for (attribute, offsets) in FIELDS {
        put(offsets[layout as usize], &attribute_value(attribute, simulator.card(device)).to_le_bytes());
    }
    Ok(bytes)
}

/// # Safety
///
/// `out` must be null, or have room for that layout.
unsafe fn write(out: *mut u8, ordinal: i32, layout: Layout) -> u32 {
    finish(initialise().and_then(|()| {
        let bytes = if out.is_null() { Err(Error::InvalidValue) } else { describe(ordinal, layout) };
        // SAFETY: Passed on from the caller.
        bytes.map(|bytes| unsafe { out.copy_from(bytes.as_ptr(), bytes.len()) }).map_err(|error| error as u32)
    }))
}

/// The name in CUDA 11, and again from CUDA 13 on.
#[unsafe(no_mangle)]
unsafe extern "C" fn cudaGetDeviceProperties(out: *mut u8, ordinal: i32) -> u32 {
    let layout = if toolkit::has_loaded(toolkit::RUNTIME_11) { Layout::UpToCuda12 } else { Layout::Cuda13 };
    // SAFETY: The caller passes the structure of its own release.
    unsafe { write(out, ordinal, layout) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaGetDeviceProperties_v2(out: *mut u8, ordinal: i32) -> u32 {
    // SAFETY: As above.
    unsafe { write(out, ordinal, Layout::UpToCuda12) }
}
