//! Streams and events. Work is done as it is queued, so they are never busy.

use std::ffi::c_void;

use super::{Out, entry};
use crate::error::Error;
use crate::model::{Handle, Resource, Stream};

exports! {
    fn cuStreamCreate(out: Out<Handle>, _flags: u32) |sim| {
        out.set_with(|| sim.create(Resource::Stream))
    }
    fn cuStreamCreateWithPriority(out: Out<Handle>, _flags: u32, _priority: i32) |sim| {
        out.set_with(|| sim.create(Resource::Stream))
    }
    fn cuStreamDestroy_v2(stream: Handle) |sim| {
        sim.destroy(Resource::Stream, stream)
    }
    fn cuStreamGetCtx / cuStreamGetCtx_ptsz(stream: Handle, out: Out<Handle>) |sim, stream| {
        out.set(sim.stream_context(stream)?)
    }
    fn cuStreamSynchronize / cuStreamSynchronize_ptsz(stream: Handle) |sim, stream| {
        sim.synchronise(sim.stream_context(stream)?, Some(stream))
    }
    fn cuStreamQuery / cuStreamQuery_ptsz(stream: Handle) |sim, stream| {
        sim.stream_context(stream).map(drop)
    }
    fn cuStreamWaitEvent / cuStreamWaitEvent_ptsz(stream: Handle, event: Handle, _flags: u32) |sim, stream| {
        sim.wait_for_event(stream, event)
    }
    fn cuLaunchHostFunc / cuLaunchHostFunc_ptsz(
        stream: Handle, function: Option<unsafe extern "C" fn(*mut c_void)>, argument: *mut c_void
    ) {
        entry::simulator()?.stream_context(Stream::new(stream, Stream::Legacy))?;
        // SAFETY: The caller asked for this call.
        function.map(|function| unsafe { function(argument) }).ok_or(Error::InvalidValue)
    }
    fn cuEventCreate(out: Out<Handle>, _flags: u32) |sim| {
        out.set_with(|| sim.create(Resource::Event))
    }
    fn cuEventDestroy_v2(event: Handle) |sim| {
        sim.destroy(Resource::Event, event)
    }
    fn cuEventRecord / cuEventRecord_ptsz(event: Handle, stream: Handle) |sim, stream| {
        sim.record_event(event, stream)
    }
    fn cuEventQuery(event: Handle) |sim| {
        sim.owner(Resource::Event, event).map(drop)
    }
    fn cuEventSynchronize(event: Handle) |sim| {
        sim.synchronise(sim.owner(Resource::Event, event)?, Some(Stream::Legacy))
    }
    fn cuEventElapsedTime(out: Out<f32>, start: Handle, end: Handle) |sim| {
        sim.owner(Resource::Event, start).and(sim.owner(Resource::Event, end)).and_then(|_| out.set(0.0))
    }
    fn cuEventElapsedTime_v2(out: Out<f32>, start: Handle, end: Handle) |sim| {
        sim.owner(Resource::Event, start).and(sim.owner(Resource::Event, end)).and_then(|_| out.set(0.0))
    }
}
