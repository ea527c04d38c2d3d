//! The size that an array asks for. The driver's own layout may take more.

#![allow(non_camel_case_types)]

use std::ffi::c_uint;

const LAYERED_OR_CUBEMAP: c_uint = 0x1 | 0x4;
/// Such an array gets its memory later, from virtual memory handles.
const SPARSE_OR_DEFERRED: c_uint = 0x40 | 0x80;

#[repr(C)]
pub struct CUDA_ARRAY_DESCRIPTOR {
    width: usize,
    height: usize,
    pub format: c_uint,
    channels: c_uint,
}

#[repr(C)]
pub struct CUDA_ARRAY3D_DESCRIPTOR {
    width: usize,
    height: usize,
    depth: usize,
    format: c_uint,
    channels: c_uint,
    pub flags: c_uint,
}

impl CUDA_ARRAY_DESCRIPTOR {
    pub fn bytes(&self) -> usize {
        let Self { width, height, format, channels } = *self;
        CUDA_ARRAY3D_DESCRIPTOR { width, height, depth: 0, format, channels, flags: 0 }.bytes(1)
    }
}

impl CUDA_ARRAY3D_DESCRIPTOR {
    /// Zero for a format whose size is not known here, which leaves the array unrecorded.
    pub fn bytes(&self, mipmap_levels: c_uint) -> usize {
        let channels = self.channels as usize;
        let element_bits = match self.format {
            _ if self.flags & SPARSE_OR_DEFERRED != 0 => 0,
            0x01 | 0x08 | 0xc0..=0xc2 | 0xc6..=0xc8 => 8 * channels,
            0x02 | 0x09 | 0x10 | 0xc3..=0xc5 | 0xc9..=0xcb => 16 * channels,
            0x03 | 0x0a | 0x20 => 32 * channels,
            // The block-compressed formats, and NV12.
            0x91 | 0x92 | 0x97 | 0x98 => 4,
            0x93..=0x96 | 0x99..=0x9e => 8,
            0xb0 => 12,
            _ => 0,
        };
        let longest = self.width.max(self.height).max(self.depth).max(1);
        let level_bytes = |level: u32| {
            let depth = if self.flags & LAYERED_OR_CUBEMAP == 0 { self.depth >> level } else { self.depth };
            let sides = [self.width >> level, self.height >> level, depth].map(|side| side.max(1));
            sides.into_iter().fold(element_bits, usize::saturating_mul).div_ceil(8)
        };
        (0..mipmap_levels.clamp(1, longest.ilog2() + 1)).map(level_bytes).fold(0, usize::saturating_add)
    }
}
