//! Contexts.

use super::{Out, entry, host_function};
use crate::error::Result;
use crate::model::{Handle, Setting};

/// A thread's stack, the buffer for `printf`, and the heap for `malloc` in kernels.
const DEFAULT_LIMITS: [u64; 3] = [1 << 10, 1 << 20, 8 << 20];

/// The null handle means the current context.
fn synchronise(context: Handle) -> Result {
    host_function::wait_for(None);
    let mut sim = entry::simulator()?;
    let context = if context == Handle(0) { sim.current_context()? } else { context };
    sim.synchronise(context, None)
}

exports! {
    fn cuDevicePrimaryCtxRetain(out: Out<Handle>, device: i32) |sim| {
        out.set_with(|| sim.retain_primary(sim.device(device)?))
    }
    fn cuDevicePrimaryCtxRelease(device: i32) |sim| {
        sim.release_primary(sim.device(device)?)
    }
    fn cuDevicePrimaryCtxRelease_v2(device: i32) |sim| {
        sim.release_primary(sim.device(device)?)
    }
    fn cuDevicePrimaryCtxReset(device: i32) |sim| {
        sim.device(device).map(|device| sim.reset_primary(device))
    }
    fn cuDevicePrimaryCtxReset_v2(device: i32) |sim| {
        sim.device(device).map(|device| sim.reset_primary(device))
    }
    fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, active: Out<i32>) |sim| {
        active.set(sim.is_primary_active(sim.device(device)?).into()).and(flags.set(0))
    }
    fn cuCtxCreate_v2(out: Out<Handle>, _flags: u32, device: i32) |sim| {
        out.set_with(|| sim.create_context(sim.device(device)?))
    }
    fn cuCtxCreate_v3(out: Out<Handle>, _affinities: usize, _count: i32, _flags: u32, device: i32) |sim| {
        out.set_with(|| sim.create_context(sim.device(device)?))
    }
    fn cuCtxCreate_v4(out: Out<Handle>, _parameters: usize, _flags: u32, device: i32) |sim| {
        out.set_with(|| sim.create_context(sim.device(device)?))
    }
    fn cuCtxDestroy_v2(context: Handle) |sim| {
        sim.destroy_context(context)
    }
    fn cuCtxGetCurrent(out: Out<Handle>) |sim| {
        out.set(sim.current_handle())
    }
    fn cuCtxSetCurrent(context: Handle) |sim| {
        sim.set_context(context)
    }
    fn cuCtxPushCurrent_v2(context: Handle) |sim| {
        sim.push_context(context)
    }
    fn cuCtxPopCurrent_v2(out: Out<Handle>) |sim| {
        // The pointer is optional.
        sim.pop_context().map(|popped| _ = out.set(popped))
    }
    fn cuCtxGetDevice(out: Out<i32>) |sim| {
        out.set(sim.current_device()?.0 as i32)
    }
    fn cuCtxSynchronize() {
        synchronise(Handle(0))
    }
    fn cuCtxSynchronize_v2(context: Handle) {
        synchronise(context)
    }
    // The simulator has nothing to log.
    fn cuLogsRegisterCallback(_callback: usize, _data: usize, out: Out<Handle>) {
        Ok(_ = out.set(Handle(1)))
    }
    fn cuLogsUnregisterCallback(_callback: Handle) {
        Ok(())
    }
    fn cuCtxSetFlags(_flags: u32) |sim| {
        sim.current_context().map(drop)
    }
    fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) |sim| {
        // Both pointers are optional.
        sim.current_context().map(|_| _ = (least.set(0), greatest.set(-5)))
    }
    fn cuCtxEnablePeerAccess(_peer: Handle, _flags: u32) |sim| {
        sim.current_context().map(drop)
    }
    fn cuCtxDisablePeerAccess(_peer: Handle) |sim| {
        sim.current_context().map(drop)
    }
    fn cuCtxSetLimit(limit: u32, value: u64) |sim| {
        sim.settings.insert((sim.current_context()?, Setting::Limit(limit)), value);
        Ok(())
    }
    fn cuCtxGetLimit(out: Out<u64>, limit: u32) |sim| {
        let set = sim.settings.get(&(sim.current_context()?, Setting::Limit(limit)));
        out.set(*set.or(DEFAULT_LIMITS.get(limit as usize)).unwrap_or(&0))
    }
}
