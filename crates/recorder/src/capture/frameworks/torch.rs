//! libtorch's caching allocator, as PyTorch and tch-rs use it.
//!
//! The allocator tells the profiler of every block, whether or not one is running, and does so under its
//! lock. Those reports have the rounded size only, so the allocator's own functions are probed for the size
//! that was asked for.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering};

use vramtrace_format::{Address, Bytes, Call, DeviceIndex, Framework, HookProblem, Place, Stream};

use super::autograd;
use super::entry_probe::{Entry, entry_probe};
use super::patch::{NotHooked, Real, UNKNOWN_VERSION, in_library};
use super::tensors::{self, Tensor, Whereabouts};
use crate::os::VirtualTable;
use crate::stack::Registers;
use crate::{hook_status, lifecycle};

const REPORT_USAGE: &str = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
const REPORT_REFUSAL: &str = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
const ALLOCATOR: &str = "_ZN3c104cuda20CUDACachingAllocator9allocatorE";
const CURRENT_STREAM: &str = "_ZN3c104cuda20getCurrentCUDAStreamEa";
const HANDLE_OF_STREAM: &str = "_ZNK3c104cuda10CUDAStream6streamEv";
/// The virtual tables of the allocator's base classes, the most derived first. Old versions export neither.
const BASE_TABLES: [&str; 2] = ["_ZTVN3c1015DeviceAllocatorE", "_ZTVN3c109AllocatorE"];
const SLOTS_OF_OLDEST_BASE: usize = 4;
const WORDS_BEFORE_SLOTS: usize = 2;
const ALLOCATE_SLOT: usize = 2;
const CUDA: i8 = 1;
const UNKNOWN_SUM: i64 = i64::MIN;

/// `c10::Device`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Device {
    kind: i8,
    index: i8,
}

/// `c10::cuda::CUDAStream`.
#[repr(C)]
struct CudaStream([u64; 2]);

#[derive(Clone, Copy)]
struct Request {
    bytes: usize,
    /// If the caller named one.
    stream: Option<usize>,
}

static REAL_USAGE: Real<unsafe extern "C-unwind" fn(usize, i64, usize, usize, Device)> = Real::new();
static REAL_REFUSAL: Real<unsafe extern "C-unwind" fn(i64, usize, usize, Device)> = Real::new();
static REAL_ALLOCATE: Real<usize> = Real::new();
static REAL_RAW_ALLOCATE: Real<usize> = Real::new();
static REAL_RAW_ALLOCATE_ON_STREAM: Real<usize> = Real::new();
static GET_CURRENT_STREAM: Real<unsafe extern "C-unwind" fn(i8) -> CudaStream> = Real::new();
static GET_HANDLE: Real<unsafe extern "C-unwind" fn(&CudaStream) -> usize> = Real::new();

/// The sum of the blocks that were reported on each device, or `UNKNOWN_SUM`.
static ALLOCATED: [AtomicI64; 1 << 7] = [const { AtomicI64::new(0) }; _];

thread_local! {
    /// The one that the allocator is working on.
    static REQUEST: Cell<Option<Request>> = const { Cell::new(None) };
}

pub fn install() -> Result<(), NotHooked> {
    in_library("libc10_cuda", |_| Ok(()))?;
    autograd::install();
    if !probe_allocator()? {
        return Ok(());
    }
    // SAFETY: The mangled names fix the signatures.
    unsafe {
        REAL_USAGE.interpose("libc10", REPORT_USAGE, report_usage as *const () as usize)?;
        REAL_REFUSAL.interpose("libc10", REPORT_REFUSAL, report_refusal as *const () as usize)?;
    }
    Ok(())
}

/// For an allocator that has blocks already: its next report says how much.
pub fn expect_earlier_blocks() {
    ALLOCATED.iter().for_each(|sum| sum.store(UNKNOWN_SUM, Ordering::Relaxed));
}

/// False if the allocator in use keeps no cache of its own, so that the driver sees each tensor.
fn probe_allocator() -> Result<bool, NotHooked> {
    // `raw_alloc` and `raw_alloc_with_stream` are the first functions that CUDA's allocator adds to its base.
    let raw_slot = in_library("libc10", |library| {
        let words = BASE_TABLES
            .into_iter()
            .find_map(|name| library.export(name))
            .map(|table| table.size / size_of::<usize>());
        Ok(words.map_or(SLOTS_OF_OLDEST_BASE, |words| words.saturating_sub(WORDS_BEFORE_SLOTS)))
    })?;
    in_library("libc10_cuda", |library| {
        let pointer = library.export(ALLOCATOR).ok_or(UNKNOWN_VERSION)?.address;
        // SAFETY: The variable is null until the library's constructors have run, and then points to an
        // allocator. Its class is checked before any of its slots is taken for a function of that class.
        unsafe {
            let allocator = Some(*(pointer as *const usize))
                .filter(|object| *object != 0)
                .ok_or(NotHooked::StillLoading)?;
            let table = VirtualTable::of(allocator);
            match table.class().ok_or(UNKNOWN_VERSION)?.to_string_lossy() {
                class if class.contains("NativeCachingAllocator") => {}
                class if class.contains("CudaMallocAsync") || class.contains("Pluggable") => {
                    return Ok(false);
                }
                _ => return Err(UNKNOWN_VERSION),
            }
            library.imports_of(REPORT_USAGE).next().ok_or(UNKNOWN_VERSION)?;
            GET_CURRENT_STREAM.look_up(library, CURRENT_STREAM)?;
            GET_HANDLE.look_up(library, HANDLE_OF_STREAM)?;
            REAL_ALLOCATE.replace(library, table.slot(ALLOCATE_SLOT), entry_probe!(allocate))?;
            REAL_RAW_ALLOCATE.replace(library, table.slot(raw_slot), entry_probe!(raw_allocate))?;
            REAL_RAW_ALLOCATE_ON_STREAM.replace(
                library,
                table.slot(raw_slot + 1),
                entry_probe!(raw_allocate_on_stream),
            )?;
        }
        Ok(true)
    })
}

extern "C" fn allocate(entry: &Entry) -> usize {
    let [_result, _this, bytes, ..] = entry.arguments;
    request(Request { bytes, stream: None }, &REAL_ALLOCATE)
}

extern "C" fn raw_allocate(entry: &Entry) -> usize {
    let [_this, bytes, ..] = entry.arguments;
    request(Request { bytes, stream: None }, &REAL_RAW_ALLOCATE)
}

extern "C" fn raw_allocate_on_stream(entry: &Entry) -> usize {
    let [_this, bytes, stream, ..] = entry.arguments;
    request(Request { bytes, stream: Some(stream) }, &REAL_RAW_ALLOCATE_ON_STREAM)
}

#[inline]
fn request(request: Request, real: &Real<usize>) -> usize {
    // A request for nothing gets no block, and no report.
    REQUEST.set((request.bytes > 0).then_some(request));
    // SAFETY: It was set before its probe was put in place.
    unsafe { real.get() }
}

unsafe extern "C-unwind" fn report_usage(
    address: usize,
    change: i64,
    allocated: usize,
    reserved: usize,
    device: Device,
) {
    let registers = Registers::here();
    if device.kind == CUDA && hook_status::is_followed(Framework::PyTorch) {
        record(Address(address as u64), change, allocated, device.index, &registers);
    }
    // SAFETY: The allocator's own arguments.
    unsafe { REAL_USAGE.get()(address, change, allocated, reserved, device) }
}

#[inline(never)]
fn record(address: Address, change: i64, allocated: usize, device: i8, registers: &Registers) {
    // The allocator's lock is held, so no other thread reports for this device meanwhile.
    let sum = ALLOCATED.get(device as usize).map(|sum| {
        let before = sum.swap(allocated as i64, Ordering::Relaxed);
        if before == UNKNOWN_SUM { allocated as i64 } else { before + change }
    });
    let place = Place::Device(DeviceIndex(device as u32));
    let request = if change > 0 { REQUEST.take() } else { None };
    let block = Bytes(change.unsigned_abs());
    // Blocks that are restored from a graph's checkpoint come with no request, and have no rounding.
    let requested = request.map_or(block, |request| Bytes(request.bytes as u64));
    if sum != allocated.try_into().ok() || requested > block {
        if lifecycle::is_recording() {
            hook_status::stand_down(Framework::PyTorch, HookProblem::Mismatch);
        }
    } else if change < 0 {
        tensors::freed_with(
            Framework::PyTorch,
            Call { address, place, size: block, ..Call::default() },
            registers,
        );
    } else {
        let handle = request.and_then(|request| request.stream);
        // SAFETY: The allocator has just made the same two calls, which only read a thread-local and a table.
        let handle = handle.unwrap_or_else(|| unsafe { GET_HANDLE.get()(&GET_CURRENT_STREAM.get()(device)) });
        let stream = if handle == 0 { Stream::LEGACY } else { Stream::from(handle as u64) };
        let tensor = Tensor { address, requested, block, stream };
        tensors::allocated_with(Framework::PyTorch, tensor, registers, |_, call| call.place = place);
    }
}

unsafe extern "C-unwind" fn report_refusal(bytes: i64, allocated: usize, reserved: usize, device: Device) {
    let registers = Registers::here();
    if let (CUDA, Ok(index)) = (device.kind, u32::try_from(device.index)) {
        let requested = REQUEST.take().map_or(bytes.unsigned_abs(), |request| request.bytes as u64);
        tensors::refused(
            Framework::PyTorch,
            Whereabouts::Device(DeviceIndex(index)),
            Bytes(requested),
            &registers,
        );
    }
    // SAFETY: The allocator's own arguments.
    unsafe { REAL_REFUSAL.get()(bytes, allocated, reserved, device) }
}
