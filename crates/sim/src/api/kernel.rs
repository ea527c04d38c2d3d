//! Modules and launches. Any module loads and has every function, and no kernel runs.

use super::Out;
use crate::model::{Handle, Resource};

exports! {
    fn cuModuleLoad(out: Out<Handle>, _path: usize) |sim| {
        out.set_with(|| sim.create(Resource::Module))
    }
    fn cuModuleLoadData(out: Out<Handle>, _image: usize) |sim| {
        out.set_with(|| sim.create(Resource::Module))
    }
    fn cuModuleLoadDataEx(out: Out<Handle>, _image: usize, _count: u32, _options: usize, _values: usize) |sim| {
        out.set_with(|| sim.create(Resource::Module))
    }
    fn cuModuleUnload(module: Handle) |sim| {
        sim.destroy(Resource::Module, module)
    }
    fn cuModuleGetFunction(out: Out<Handle>, module: Handle, _name: usize) |sim| {
        sim.owner(Resource::Module, module).and_then(|_| out.set(sim.new_handle()))
    }
    fn cuFuncSetAttribute(_function: Handle, _attribute: u32, _value: i32) |sim| {
        sim.current_context().map(drop)
    }
    fn cuFuncSetCacheConfig(_function: Handle, _preference: u32) |sim| {
        sim.current_context().map(drop)
    }
    fn cuLaunchCooperativeKernel / cuLaunchCooperativeKernel_ptsz(
        _function: Handle, _grid_x: u32, _grid_y: u32, _grid_z: u32, _block_x: u32, _block_y: u32, _block_z: u32,
        _shared_bytes: u32, stream: Handle, _parameters: usize
    ) |sim, stream| {
        sim.launch_kernel(stream)
    }
    fn cuLaunchKernel / cuLaunchKernel_ptsz(
        _function: Handle, _grid_x: u32, _grid_y: u32, _grid_z: u32, _block_x: u32, _block_y: u32, _block_z: u32,
        _shared_bytes: u32, stream: Handle, _parameters: usize, _extra: usize
    ) |sim, stream| {
        sim.launch_kernel(stream)
    }
}
