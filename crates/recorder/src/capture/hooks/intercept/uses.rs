//! Calls that use blocks: launches, copies, fills, and those that hand an address on. Their arguments are
//! read only if uses are recorded.

use std::ffi::c_void;
use std::slice;

use vramtrace_format::{Address, Stream};

use super::call::Intercepted;
use crate::capture::entered::Entered;
use crate::capture::uses::Gathering;
use crate::driver::Driver;
use crate::driver::abi::*;
use crate::lifecycle;
use crate::session::{Queue, Touch, WorkKind};
use crate::stack::Registers;

/// The keys in a launch's `extra`, which ends with a null.
const EXTRA_BUFFER: usize = 1;
const EXTRA_BUFFER_SIZE: usize = 2;

/// One end of a copy.
#[derive(Clone, Copy)]
pub enum End {
    Host(u64),
    Device(u64),
    /// The driver has to be asked which.
    Either(u64),
}

impl End {
    fn address(self) -> Address {
        let (Self::Host(address) | Self::Device(address) | Self::Either(address)) = self;
        Address(address)
    }

    /// A driver may put up with a GPU's address where the host's was promised, and the CPU would not.
    fn is_on_host(self, done: &Done<'_>) -> bool {
        match self {
            Self::Device(_) => false,
            Self::Host(_) if !done.gathering.may_be_in_a_block(self.address()) => true,
            Self::Host(_) | Self::Either(_) => done.driver.is_on_host(self.address()),
        }
    }

    /// `None` for an array.
    fn of_rectangle(side: &RectangleSide) -> Option<Self> {
        let offset = (side.top as u64).wrapping_mul(side.pitch as u64).wrapping_add(side.left as u64);
        match side.kind {
            RectangleSide::HOST => Some(Self::Host(side.host.wrapping_add(offset))),
            RectangleSide::DEVICE => Some(Self::Device(side.device.wrapping_add(offset))),
            RectangleSide::UNIFIED => Some(Self::Either(side.device.wrapping_add(offset))),
            _ => None,
        }
    }
}

/// A call that has succeeded, while uses are recorded.
struct Done<'a> {
    gathering: Gathering<'a>,
    driver: &'static Driver,
    null_stream: Stream,
}

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    #[inline(always)]
    pub unsafe fn launch_kernel(
        self,
        kernel: CUfunction,
        stream: impl FnOnce() -> CUstream,
        arguments: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> CUresult {
        // SAFETY: The driver has accepted all of these.
        self.with_uses(
            |call| call.count_launch(kernel),
            |done| unsafe { done.launch(kernel, stream(), arguments, extra) },
        )
    }

    /// `stream` is `None` for a synchronous copy.
    #[inline(always)]
    pub unsafe fn copy(self, stream: Option<CUstream>, to: End, from: End, size: usize) -> CUresult {
        // SAFETY: The driver has accepted all of these.
        self.with_uses(
            |call| call.work(WorkKind::Copy),
            |done| unsafe { done.copy(stream, to, from, size, [0]) },
        )
    }

    #[inline(always)]
    pub unsafe fn copy_rectangle(self, stream: Option<CUstream>, copy: *const CUDA_MEMCPY2D) -> CUresult {
        // SAFETY: The driver has accepted the description, and with it each row.
        self.with_uses(
            |call| call.work(WorkKind::Copy),
            |done| unsafe {
                let CUDA_MEMCPY2D { from, to, width, height } = &*copy;
                match End::of_rectangle(to).zip(End::of_rectangle(from)) {
                    Some((first, source)) => {
                        done.copy(stream, first, source, *width, (0..*height).map(|row| row * from.pitch))
                    }
                    None => done.unknown(Touch::EditGraph),
                }
            },
        )
    }

    #[inline(always)]
    pub unsafe fn fill(self, stream: CUstream, to: Word) -> CUresult {
        // SAFETY: The driver has accepted the stream.
        self.only_for_uses(|mut done| unsafe {
            done.begin_on(stream, Touch::Copy);
            done.gathering.add(to.address());
            done.gathering.finish();
        })
    }

    /// Waits for a word on the GPU, or sets it.
    pub unsafe fn signal(self, stream: CUstream, word: Word, value: Word) -> CUresult {
        // SAFETY: The driver has accepted the stream.
        self.only_for_uses(|mut done| unsafe {
            done.begin_on(stream, Touch::Launch);
            done.gathering.add(word.address());
            done.gathering.finish();
            done.hand_on(Touch::Describe, value.address());
        })
    }

    pub fn hand_on(self, how: Touch, address: Word) -> CUresult {
        self.only_for_uses(|done| done.hand_on(how, address.address()))
    }

    pub unsafe fn create_texture(self, resource: *const CUDA_RESOURCE_DESC) -> CUresult {
        // SAFETY: The driver has read the description.
        self.only_for_uses(|done| done.hand_on(Touch::Describe, Address(unsafe { (*resource).address.0 })))
    }

    /// Its stream is not read, so during any capture it may have become part of a graph.
    pub fn touch_anything(self) -> CUresult {
        self.only_for_uses(|done| {
            done.unknown(if lifecycle::may_be_capturing() { Touch::EditGraph } else { Touch::Unknown })
        })
    }

    pub fn edit_graph(self) -> CUresult {
        self.only_for_uses(|done| done.unknown(Touch::EditGraph))
    }

    #[inline(always)]
    fn only_for_uses(self, describe: impl FnOnce(Done<'_>)) -> CUresult {
        self.with_uses(|call| (call.real)(), describe)
    }

    #[inline(always)]
    fn with_uses(self, run: impl FnOnce(Self) -> CUresult, describe: impl FnOnce(Done<'_>)) -> CUresult {
        let Self { driver, registers, null_stream, .. } = self;
        let result = run(self);
        if lifecycle::latest().is_some_and(|session| session.addresses().is_some()) && result.succeeded() {
            report(driver, registers, null_stream, describe);
        }
        result
    }
}

#[inline(never)]
fn report(
    driver: &'static Driver,
    registers: &Registers,
    null_stream: Stream,
    describe: impl FnOnce(Done<'_>),
) {
    let Some(entered) = Entered::if_running() else { return };
    entered.run(|session| {
        Gathering::new(session, registers).map(|gathering| describe(Done { gathering, driver, null_stream }))
    });
}

/// In the unsafe methods, the driver must have just accepted each handle and pointer.
impl Done<'_> {
    unsafe fn begin_on(&mut self, stream: CUstream, touch: Touch) {
        let stream = stream.or(self.null_stream);
        // SAFETY: Passed on from the caller.
        let graph = lifecycle::may_be_capturing().then(|| unsafe { self.driver.capturing_graph(stream) });
        self.gathering.begin(touch, graph.flatten().map_or(Queue::Stream(stream), Queue::Graph));
    }

    unsafe fn launch(
        mut self,
        kernel: CUfunction,
        stream: CUstream,
        arguments: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) {
        // SAFETY: The driver has read as many arguments, and as many bytes of each, as it says the kernel has.
        unsafe {
            self.begin_on(stream, Touch::Launch);
            let gathering = &mut self.gathering;
            let is_known = match (arguments.is_null(), extra.is_null()) {
                (true, true) => true,
                (true, false) => {
                    packed_arguments(extra).map(|bytes| gathering.scan_argument(bytes)).is_some()
                }
                (false, _) => self.driver.with_parameter_sizes(kernel, |sizes| {
                    for (index, size) in sizes.iter().enumerate() {
                        gathering
                            .scan_argument(slice::from_raw_parts(arguments.add(index).read().cast(), *size));
                    }
                }),
            };
            if !is_known {
                gathering.give_up();
            }
            gathering.finish();
        }
    }

    /// `rows` are the offsets in the source at which `size` bytes were read.
    unsafe fn copy(
        mut self,
        stream: Option<CUstream>,
        to: End,
        from: End,
        size: usize,
        rows: impl IntoIterator<Item = usize>,
    ) {
        if size == 0 {
            return;
        }
        let is_upload = from.is_on_host(&self);
        let touch = if is_upload { Touch::Upload } else { Touch::Copy };
        match stream {
            None if is_upload || to.is_on_host(&self) => {
                self.gathering.begin(touch, Queue::Stream(Stream::NONE))
            }
            // SAFETY: Passed on from the caller.
            _ => unsafe { self.begin_on(stream.unwrap_or_default(), touch) },
        }
        self.gathering.add(to.address());
        if !is_upload {
            self.gathering.add(from.address());
        } else if !self.gathering.is_captured() {
            // SAFETY: The source is on the host, and the program keeps it for at least as long as this call.
            let row =
                |offset| unsafe { slice::from_raw_parts((from.address().0 as *const u8).add(offset), size) };
            self.gathering.scan_upload(to.address(), rows.into_iter().map(row));
        }
        self.gathering.finish();
    }

    fn hand_on(mut self, how: Touch, address: Address) {
        self.gathering.begin(how, Queue::Stream(Stream::NONE));
        self.gathering.add(address);
        self.gathering.finish();
    }

    fn unknown(mut self, how: Touch) {
        self.gathering.begin(how, Queue::Stream(Stream::NONE));
        self.gathering.finish();
    }
}

/// The one buffer in which `extra` has all the arguments.
///
/// # Safety
///
/// The driver must have just accepted `extra`.
unsafe fn packed_arguments<'a>(mut extra: *mut *mut c_void) -> Option<&'a [u8]> {
    let (mut start, mut size) = (None, None);
    // SAFETY: Each key is followed by its value, up to the null.
    unsafe {
        while !extra.read().is_null() {
            let value = Some(extra.add(1).read()).filter(|value| !value.is_null());
            match extra.read() as usize {
                EXTRA_BUFFER => start = value,
                EXTRA_BUFFER_SIZE => size = value.map(|size| size.cast::<usize>().read()),
                _ => return None,
            }
            extra = extra.add(2);
        }
        Some(slice::from_raw_parts(start?.cast(), size?))
    }
}
