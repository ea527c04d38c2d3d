//! Streams and events. Work on the device is done as it is queued, so only a host function keeps them busy.

use super::{Out, entry, host_function};
use crate::error::{Error, Result};
use crate::model::{Handle, Resource, Setting, Simulator, Stream};

const NON_BLOCKING: u32 = 1;

/// Both default streams count as one.
fn handle_of(stream: Stream) -> Handle {
    if let Stream::Created(handle) = stream { handle } else { Handle(0) }
}

fn create(sim: &mut Simulator, flags: u32) -> Result<Handle> {
    let stream = sim.create(Resource::Stream)?;
    if flags & NON_BLOCKING != 0 {
        sim.order.make_non_blocking(stream);
    }
    Ok(stream)
}

fn synchronise(stream: Stream) -> Result {
    host_function::wait_for(Some(handle_of(stream)));
    let mut sim = entry::simulator()?;
    let context = sim.stream_context(stream)?;
    sim.synchronise(context, Some(stream))
}

exports! {
    fn cuStreamCreate(out: Out<Handle>, flags: u32) |sim| {
        out.set_with(|| create(sim, flags))
    }
    fn cuStreamCreateWithPriority(out: Out<Handle>, flags: u32, priority: i32) |sim| {
        out.set_with(|| {
            let stream = create(sim, flags)?;
            sim.settings.insert((stream, Setting::Priority), priority as u64);
            Ok(stream)
        })
    }
    fn cuStreamGetPriority / cuStreamGetPriority_ptsz(stream: Handle, out: Out<i32>) |sim, stream| {
        sim.stream_context(stream)?;
        out.set(sim.settings.get(&(handle_of(stream), Setting::Priority)).map_or(0, |priority| *priority as i32))
    }
    fn cuStreamDestroy_v2(stream: Handle) |sim| {
        sim.settings.remove(&(stream, Setting::Priority));
        sim.destroy(Resource::Stream, stream)
    }
    fn cuStreamGetCtx / cuStreamGetCtx_ptsz(stream: Handle, out: Out<Handle>) |sim, stream| {
        out.set(sim.stream_context(stream)?)
    }
    fn cuStreamSynchronize(stream: Handle) {
        synchronise(Stream::new(stream, Stream::Legacy))
    }
    fn cuStreamSynchronize_ptsz(stream: Handle) {
        synchronise(Stream::new(stream, Stream::PerThread))
    }
    fn cuStreamQuery / cuStreamQuery_ptsz(stream: Handle) |sim, stream| {
        sim.stream_context(stream).and_then(|_| host_function::check_ready(handle_of(stream))).map(|()| sim.complete_stream(stream))
    }
    fn cuStreamWaitEvent / cuStreamWaitEvent_ptsz(stream: Handle, event: Handle, _flags: u32) |sim, stream| {
        sim.wait_for_event(stream, event).map(|()| host_function::follow(handle_of(stream), event))
    }
    fn cuStreamAttachMemAsync / cuStreamAttachMemAsync_ptsz(stream: Handle, address: u64, _length: u64, _flags: u32) |sim, stream| {
        sim.stream_context(stream).and(sim.location_of(address)).map(drop)
    }
    fn cuLaunchHostFunc / cuLaunchHostFunc_ptsz(stream: Handle, function: Option<unsafe extern "C" fn(usize)>, argument: usize) {
        let (stream, function) = (Stream::new(stream, Stream::Legacy), function.ok_or(Error::InvalidValue)?);
        entry::simulator()?.stream_context(stream)?;
        // SAFETY: The caller asked for this call, on some other thread.
        host_function::queue(handle_of(stream), move || unsafe { function(argument) })
    }
    fn cuEventCreate(out: Out<Handle>, _flags: u32) |sim| {
        out.set_with(|| sim.create(Resource::Event))
    }
    fn cuEventDestroy_v2(event: Handle) |sim| {
        sim.destroy(Resource::Event, event)
    }
    fn cuEventRecord / cuEventRecord_ptsz(event: Handle, stream: Handle) |sim, stream| {
        sim.record_event(event, stream).map(|()| host_function::follow(event, handle_of(stream)))
    }
    fn cuEventQuery(event: Handle) |sim| {
        sim.query_event(event).and_then(|()| host_function::check_ready(event)).map(|()| sim.complete_event(event))
    }
    fn cuEventSynchronize(event: Handle) {
        host_function::wait_for(Some(event));
        entry::simulator()?.synchronise_event(event)
    }
    fn cuEventElapsedTime(out: Out<f32>, start: Handle, end: Handle) |sim| {
        sim.owner(Resource::Event, start).and(sim.owner(Resource::Event, end)).and_then(|_| out.set(0.0))
    }
    fn cuEventElapsedTime_v2(out: Out<f32>, start: Handle, end: Handle) |sim| {
        sim.owner(Resource::Event, start).and(sim.owner(Resource::Event, end)).and_then(|_| out.set(0.0))
    }
}
