//! Modules and launches. Any module loads and has every function, and no kernel runs.

use std::ffi::{CStr, c_char};

use super::{Out, images};
use crate::error::{Error, Result};
use crate::image::Parameter;
use crate::model::{Handle, Simulator, Stream, Touched};

/// The start of `CUlaunchConfig`.
#[repr(C)]
pub struct Launch {
    dimensions_and_shared_bytes: [u32; 7],
    stream: Handle,
}

/// A pointer to each argument, or else the keys and values of `extra`.
type Arguments = *const *const u8;

fn parameters(sim: &Simulator, function: Handle) -> Option<Vec<Parameter>> {
    // SAFETY: A program does not launch, or ask about, a kernel of a library that it has unloaded.
    sim.parameters(function).map(<[_]>::to_vec).or_else(|| unsafe { images::registered(function) })
}

fn launch(
    sim: &mut Simulator,
    function: Handle,
    stream: Stream,
    arguments: Arguments,
    extra: Arguments,
) -> Result {
    sim.launch_kernel(function, stream)?;
    // SAFETY: The caller passes as many bytes as the kernel's parameters have. `extra` is the buffer's key, the
    // buffer, the size's key and the size.
    sim.book_uses(stream, |sim| unsafe {
        let pieces = match (arguments.is_null(), extra.is_null()) {
            (true, true) => Vec::new(),
            (true, false) => vec![(extra.add(1).read(), extra.add(3).read().cast::<usize>().read())],
            (false, _) => match parameters(sim, function) {
                Some(all) => all
                    .iter()
                    .zip(0..)
                    .map(|(each, index)| (arguments.add(index).read(), each.size))
                    .collect(),
                None => return Touched::Anything,
            },
        };
        let words = pieces
            .into_iter()
            .flat_map(|(start, size)| std::slice::from_raw_parts(start, size).as_chunks().0);
        Touched::Reachable(words.map(|word| u64::from_ne_bytes(*word)).collect())
    })
}

fn describe_parameter(
    sim: &Simulator,
    kernel: Handle,
    index: usize,
    offset: Out<usize>,
    size: Out<usize>,
) -> Result {
    let parameter = *parameters(sim, kernel).ok_or(Error::NotFound)?.get(index).ok_or(Error::InvalidValue)?;
    // The size is optional.
    let _ = size.set(parameter.size);
    offset.set(parameter.offset)
}

exports! {
    fn cuModuleLoad(out: Out<Handle>, path: *const c_char) |sim| {
        // SAFETY: The caller passes a C string.
        out.set_with(|| sim.load_module(unsafe { images::in_file(path) }))
    }
    fn cuModuleLoadData(out: Out<Handle>, image: *const u8) |sim| {
        // SAFETY: The caller passes an image.
        out.set_with(|| sim.load_module(unsafe { images::in_memory(image) }))
    }
    fn cuModuleLoadDataEx(out: Out<Handle>, image: *const u8, _count: u32, _options: usize, _values: usize) |sim| {
        // SAFETY: The caller passes an image.
        out.set_with(|| sim.load_module(unsafe { images::in_memory(image) }))
    }
    fn cuFuncGetParamInfo(function: Handle, index: usize, offset: Out<usize>, size: Out<usize>) |sim| {
        describe_parameter(sim, function, index, offset, size)
    }
    fn cuKernelGetParamInfo(kernel: Handle, index: usize, offset: Out<usize>, size: Out<usize>) |sim| {
        describe_parameter(sim, kernel, index, offset, size)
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
    fn cuLaunchKernelEx / cuLaunchKernelEx_ptsz(
        config: Option<&Launch>, function: Handle, arguments: Arguments, extra: Arguments
    ) |sim| {
        launch(sim, function, Stream::new(config.ok_or(Error::InvalidValue)?.stream, Stream::Legacy), arguments, extra)
    }
    fn cuFuncSetCacheConfig(_function: Handle, _preference: u32) |sim| {
        sim.current_context().map(drop)
    }
    fn cuLaunchCooperativeKernel / cuLaunchCooperativeKernel_ptsz(
        function: Handle, _grid_x: u32, _grid_y: u32, _grid_z: u32, _block_x: u32, _block_y: u32, _block_z: u32,
        _shared_bytes: u32, stream: Handle, arguments: Arguments
    ) |sim, stream| {
        launch(sim, function, stream, arguments, std::ptr::null())
    }
    fn cuLaunchKernel / cuLaunchKernel_ptsz(
        function: Handle, _grid_x: u32, _grid_y: u32, _grid_z: u32, _block_x: u32, _block_y: u32, _block_z: u32,
        _shared_bytes: u32, stream: Handle, arguments: Arguments, extra: Arguments
    ) |sim, stream| {
        launch(sim, function, stream, arguments, extra)
    }
}
