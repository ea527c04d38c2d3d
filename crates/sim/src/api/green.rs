//! Green contexts, and the division of a device's multiprocessors among them.

use super::{Out, device};
use crate::error::{Error, Result};
use crate::model::{Device, Handle, Simulator};

const MULTIPROCESSOR_COUNT: u32 = 16;
/// As on a Hopper card.
const MULTIPROCESSORS_IN_A_GROUP: u32 = 8;

/// `CUdevResource`, for multiprocessors.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Multiprocessors {
    kind: u32,
    internal: [u32; 23],
    count: u32,
    rest: [u32; 11],
}

impl Multiprocessors {
    const KIND: u32 = 1;

    fn new(count: u32) -> Self {
        Self { kind: Self::KIND, internal: [0; _], count, rest: [0; _] }
    }

    fn of(sim: &Simulator, device: Device, kind: u32) -> Result<Self> {
        let count = device::attribute_value(MULTIPROCESSOR_COUNT, sim.card(device)) as u32;
        (kind == Self::KIND).then(|| Self::new(count)).ok_or(Error::InvalidValue)
    }
}

exports! {
    fn cuDeviceGetDevResource(device: i32, out: Out<Multiprocessors>, kind: u32) |sim| {
        out.set(Multiprocessors::of(sim, sim.device(device)?, kind)?)
    }
    fn cuDevSmResourceSplitByCount(
        groups: *mut Multiprocessors, count: Option<&mut u32>, whole: *const Multiprocessors, rest: *mut Multiprocessors,
        _flags: u32, least: u32
    ) {
        // SAFETY: The caller passes a resource. It is copied, since the rest may be written over it.
        let (count, whole) = count.zip(unsafe { whole.as_ref() }.copied()).ok_or(Error::InvalidValue)?;
        if least > whole.count {
            return Err(Error::InvalidValue);
        }
        let each = least.max(1).next_multiple_of(MULTIPROCESSORS_IN_A_GROUP);
        *count = (whole.count / each).min(if groups.is_null() { u32::MAX } else { *count });
        // SAFETY: The caller has room for as many groups as it stated, and both pointers are optional.
        unsafe {
            (0..*count as usize).filter(|_| !groups.is_null()).for_each(|index| groups.add(index).write(Multiprocessors::new(each)));
            if !rest.is_null() {
                rest.write(Multiprocessors::new(whole.count - each * *count));
            }
        }
        Ok(())
    }
    fn cuDevResourceGenerateDesc(out: Out<Handle>, _resources: usize, _count: u32) |sim| {
        out.set_with(|| Ok(sim.new_handle()))
    }
    fn cuGreenCtxCreate(out: Out<Handle>, _resources: Handle, device: i32, _flags: u32) |sim| {
        out.set_with(|| sim.create_green_context(sim.device(device)?))
    }
    fn cuGreenCtxDestroy(green: Handle) |sim| {
        sim.destroy_green_context(green)
    }
    fn cuCtxFromGreenCtx(out: Out<Handle>, green: Handle) |sim| {
        out.set(sim.context_of_green(green)?)
    }
    fn cuGreenCtxStreamCreate(out: Out<Handle>, green: Handle, _flags: u32, _priority: i32) |sim| {
        out.set_with(|| sim.create_green_stream(green))
    }
    fn cuStreamGetGreenCtx(stream: Handle, out: Out<Handle>) |sim, stream| {
        out.set(sim.split_context(sim.stream_context(stream)?)?.1)
    }
    fn cuStreamGetCtx_v2 / cuStreamGetCtx_v2_ptsz(stream: Handle, out: Out<Handle>, green: Out<Handle>) |sim, stream| {
        let (context, green_context) = sim.split_context(sim.stream_context(stream)?)?;
        // Both pointers are optional.
        Ok(_ = (out.set(context), green.set(green_context)))
    }
}
