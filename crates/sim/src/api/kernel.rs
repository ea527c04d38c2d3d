//! Modules and launches. Any module loads and has every function, and no kernel runs.

use std::ffi::{CStr, c_char};

use super::Out;
use crate::error::Error;
use crate::model::{Handle, Stream};

/// The start of `CUlaunchConfig`.
#[repr(C)]
pub struct Launch {
    dimensions_and_shared_bytes: [u32; 7],
    stream: Handle,
}

exports! {
    fn cuModuleLoad(out: Out<Handle>, _path: usize) |sim| {
        out.set_with(|| sim.load_module())
    }
    fn cuModuleLoadData(out: Out<Handle>, _image: usize) |sim| {
        out.set_with(|| sim.load_module())
    }
    fn cuModuleLoadDataEx(out: Out<Handle>, _image: usize, _count: u32, _options: usize, _values: usize) |sim| {
        out.set_with(|| sim.load_module())
    }
    fn cuModuleUnload(module: Handle) |sim| {
        sim.unload_module(module)
    }
    fn cuModuleGetFunction(out: Out<Handle>, module: Handle, name: *const c_char) |sim| {
        // SAFETY: The caller passes a C string.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }).ok_or(Error::InvalidValue)?;
        out.set_with(|| sim.kernel(module, name))
    }
    fn cuFuncSetAttribute(_function: Handle, _attribute: u32, _value: i32) |sim| {
        sim.current_context().map(drop)
    }
    fn cuFuncGetAttribute(out: Out<i32>, attribute: u32, _function: Handle) |sim| {
        sim.current_context()?;
        out.set(match attribute {
            0 => 1024,   // threads in a block
            4 => 32,     // registers
            5 | 6 => 90, // the versions of the PTX and the binary
            _ => 0,
        })
    }
    fn cuModuleGetGlobal_v2(out: Out<u64>, size: Out<u64>, module: Handle, name: *const c_char) |sim| {
        // SAFETY: The caller passes a C string.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }).ok_or(Error::InvalidValue)?;
        // Both pointers are optional.
        sim.global(module, name).map(|(address, length)| _ = (out.set(address), size.set(length)))
    }
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: Out<i32>) |sim| {
        sim.current_context().and_then(|_| blocks.set(1))
    }
    fn cuTensorMapEncodeTiled(map: Out<[u8; 128]>) {
        map.set([0; 128])
    }
    fn cuTensorMapEncodeIm2col(map: Out<[u8; 128]>) {
        map.set([0; 128])
    }
    fn cuLaunchKernelEx / cuLaunchKernelEx_ptsz(launch: Option<&Launch>, function: Handle) |sim| {
        sim.launch_kernel(function, Stream::new(launch.ok_or(Error::InvalidValue)?.stream, Stream::Legacy))
    }
    fn cuFuncSetCacheConfig(_function: Handle, _preference: u32) |sim| {
        sim.current_context().map(drop)
    }
    fn cuLaunchCooperativeKernel / cuLaunchCooperativeKernel_ptsz(
        function: Handle, _grid_x: u32, _grid_y: u32, _grid_z: u32, _block_x: u32, _block_y: u32, _block_z: u32,
        _shared_bytes: u32, stream: Handle, _parameters: usize
    ) |sim, stream| {
        sim.launch_kernel(function, stream)
    }
    fn cuLaunchKernel / cuLaunchKernel_ptsz(
        function: Handle, _grid_x: u32, _grid_y: u32, _grid_z: u32, _block_x: u32, _block_y: u32, _block_z: u32,
        _shared_bytes: u32, stream: Handle, _parameters: usize, _extra: usize
    ) |sim, stream| {
        sim.launch_kernel(function, stream)
    }
}
