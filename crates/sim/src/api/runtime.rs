//! As much of the CUDA runtime as kernels built by nvcc need around them.
//!
//! Like NVIDIA's, it is a client of the driver. It looks each function up afresh, so that its
//! calls pass whatever has hooked them.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::ptr::from_mut;
use std::sync::{Mutex, Once, PoisonError};

use super::device::DRIVER_VERSION;
use super::{Out, entry};
use crate::error::{self, Error};

/// Whatever goes in an integer register. No function here takes more than six, or anything else.
type Word = usize;
type Status = Result<(), u32>;

/// A launch's grid and block, its shared memory and its stream.
type Launch = ([[u32; 3]; 2], usize, Word);

thread_local! {
    static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
    static LAUNCH: Cell<Launch> = const { Cell::new(([[1; 3]; 2], 0, 0)) };
}

fn driver(function: &CStr, given: &[Word]) -> Status {
    let [a, b, c, d, e, f] = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: The library is this one, which is never unloaded. The function ignores arguments
    // beyond its own, and the program has vouched for those.
    let code = unsafe {
        let library = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let found: Option<extern "C" fn(Word, Word, Word, Word, Word, Word) -> u32> =
            std::mem::transmute(libc::dlsym(library, function.as_ptr()));
        found.map_or(Error::NotSupported as u32, |function| function(a, b, c, d, e, f))
    };
    if code == 0 { Ok(()) } else { Err(code) }
}

fn initialise() -> Status {
    static INITIALISED: Once = Once::new();
    let mut status = Ok(());
    INITIALISED.call_once(|| status = driver(c"cuInit", &[]));
    status
}

fn current_context() -> Result<Word, u32> {
    let mut context: Word = 0;
    initialise()
        .and_then(|()| driver(c"cuCtxGetCurrent", &[from_mut(&mut context) as Word]))
        .map(|()| context)
}

/// The runtime keeps one reference to each primary context that it uses.
fn use_device(device: i32) -> Status {
    static RETAINED: Mutex<Vec<(i32, Word)>> = Mutex::new(Vec::new());
    initialise()?;
    let mut retained = RETAINED.lock().unwrap_or_else(PoisonError::into_inner);
    let mut context = retained.iter().find(|(own, _)| *own == device).map_or(0, |(_, context)| *context);
    if context == 0 {
        driver(c"cuDevicePrimaryCtxRetain", &[from_mut(&mut context) as Word, device as Word])?;
        retained.push((device, context));
    }
    driver(c"cuCtxSetCurrent", &[context])
}

fn in_context(function: &CStr, arguments: &[Word]) -> Status {
    if current_context()? == 0 {
        use_device(0)?;
    }
    driver(function, arguments)
}

fn without_context(function: &CStr, arguments: &[Word]) -> Status {
    initialise().and_then(|()| driver(function, arguments))
}

/// The runtime's codes are the driver's, for all that the simulator returns.
fn finish(status: Status) -> u32 {
    status.inspect_err(|code| LAST_ERROR.set(*code)).err().unwrap_or(0)
}

/// Each function is the driver's, with the arguments at the given positions.
macro_rules! forward {
    ($call:ident: $($($name:ident)+ = $function:literal $positions:tt;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name(a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> u32 {
            entry::keep_distinct(stringify!($name));
            finish($call($function, &$positions.map(|position: usize| [a, b, c, d, e, f][position])))
        }
    )+)*};
}

forward! { without_context:
    cudaGetDeviceCount = c"cuDeviceGetCount" [0];
    cudaDeviceGetAttribute = c"cuDeviceGetAttribute" [0, 1, 2];
    cudaDeviceGetDefaultMemPool = c"cuDeviceGetDefaultMemPool" [0, 1];
    cudaMemPoolGetAttribute = c"cuMemPoolGetAttribute" [0, 1, 2];
    cudaMemPoolSetAttribute = c"cuMemPoolSetAttribute" [0, 1, 2];
    cudaMemPoolTrimTo = c"cuMemPoolTrimTo" [0, 1];
}

forward! { in_context:
    cudaFree = c"cuMemFree_v2" [0];
    cudaMallocAsync = c"cuMemAllocAsync" [0, 1, 2];
    cudaMallocAsync_ptsz = c"cuMemAllocAsync_ptsz" [0, 1, 2];
    cudaFreeAsync = c"cuMemFreeAsync" [0, 1];
    cudaFreeAsync_ptsz = c"cuMemFreeAsync_ptsz" [0, 1];
    cudaMallocManaged = c"cuMemAllocManaged" [0, 1, 2];
    cudaMallocHost = c"cuMemAllocHost_v2" [0, 1];
    cudaHostAlloc = c"cuMemHostAlloc" [0, 1, 2];
    cudaFreeHost = c"cuMemFreeHost" [0];
    cudaMemGetInfo = c"cuMemGetInfo_v2" [0, 1];
    cudaMemcpy cudaMemcpy_ptds = c"cuMemcpy" [0, 1, 2];
    cudaMemcpyAsync = c"cuMemcpyAsync" [0, 1, 2, 4];
    cudaMemcpyAsync_ptsz = c"cuMemcpyAsync_ptsz" [0, 1, 2, 4];
    cudaDeviceSynchronize = c"cuCtxSynchronize" [];
    cudaStreamCreate = c"cuStreamCreate" [0];
    cudaStreamCreateWithFlags = c"cuStreamCreate" [0, 1];
    cudaStreamDestroy = c"cuStreamDestroy_v2" [0];
    cudaStreamSynchronize = c"cuStreamSynchronize" [0];
    cudaStreamSynchronize_ptsz = c"cuStreamSynchronize_ptsz" [0];
    cudaStreamWaitEvent = c"cuStreamWaitEvent" [0, 1, 2];
    cudaStreamWaitEvent_ptsz = c"cuStreamWaitEvent_ptsz" [0, 1, 2];
    cudaStreamIsCapturing = c"cuStreamIsCapturing" [0, 1];
    cudaStreamIsCapturing_ptsz = c"cuStreamIsCapturing_ptsz" [0, 1];
    cudaEventCreate = c"cuEventCreate" [0];
    cudaEventCreateWithFlags = c"cuEventCreate" [0, 1];
    cudaEventRecord = c"cuEventRecord" [0, 1];
    cudaEventRecord_ptsz = c"cuEventRecord_ptsz" [0, 1];
    cudaEventSynchronize = c"cuEventSynchronize" [0];
    cudaEventElapsedTime = c"cuEventElapsedTime" [0, 1, 2];
    cudaEventDestroy = c"cuEventDestroy_v2" [0];
    cudaFuncSetAttribute cudaFuncSetCacheConfig = c"cuFuncSetAttribute" [];
}

// No kernel runs, so a launch only needs its context.
forward! { in_context:
    cudaLaunchKernel cudaLaunchKernelExC __cudaLaunchKernel = c"cuStreamQuery" [];
    cudaLaunchKernel_ptsz cudaLaunchKernelExC_ptsz __cudaLaunchKernel_ptsz = c"cuStreamQuery_ptsz" [];
}

macro_rules! fills {
    ($($name:ident = $function:literal;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(address: Word, value: i32, count: Word, stream: Word) -> u32 {
            finish(in_context($function, &[address, (value as u8).into(), count, stream]))
        }
    )*};
}

fills! {
    cudaMemset = c"cuMemsetD8_v2";
    cudaMemset_ptds = c"cuMemsetD8_v2_ptds";
    cudaMemsetAsync = c"cuMemsetD8Async";
    cudaMemsetAsync_ptsz = c"cuMemsetD8Async_ptsz";
}

#[unsafe(no_mangle)]
extern "C" fn cudaMalloc(out: Out<Word>, size: usize) -> u32 {
    finish(match out.0 {
        // Unlike the driver, the runtime grants a request for nothing.
        Some(out) if size == 0 => Ok(_ = out.write(0)),
        out => in_context(c"cuMemAlloc_v2", &[out.map_or(0, |out| from_mut(out) as Word), size]),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaSetDevice(device: i32) -> u32 {
    finish(use_device(device))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDevice(out: Out<i32>) -> u32 {
    let mut device = 0;
    let asked = current_context().and_then(|context| match context {
        0 => Ok(()),
        _ => driver(c"cuCtxGetDevice", &[from_mut(&mut device) as Word]),
    });
    finish(asked.and_then(|()| out.set(device).map_err(|error| error as u32)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> u32 {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> u32 {
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(code: u32) -> *const c_char {
    let name = match code {
        0 => c"cudaSuccess",
        1 => c"cudaErrorInvalidValue",
        2 => c"cudaErrorMemoryAllocation",
        101 => c"cudaErrorInvalidDevice",
        801 => c"cudaErrorNotSupported",
        _ => c"cudaErrorUnknown",
    };
    name.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(code: u32) -> *const c_char {
    error::describe(code).map_or(c"unknown error", |(_, text)| text).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaDriverGetVersion(out: Out<i32>) -> u32 {
    entry::call("cudaDriverGetVersion", || out.set(DRIVER_VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn cudaRuntimeGetVersion(out: Out<i32>) -> u32 {
    entry::call("cudaRuntimeGetVersion", || out.set(DRIVER_VERSION))
}

/// The fields that `cudaFuncAttributes` has always begun with: three sizes, the most threads in a
/// block, the registers, and the versions of the PTX and the binary.
#[repr(C)]
struct KernelAttributes([usize; 3], [i32; 4]);

#[unsafe(no_mangle)]
extern "C" fn cudaFuncGetAttributes(out: Out<KernelAttributes>) -> u32 {
    entry::call("cudaFuncGetAttributes", || out.set(KernelAttributes([0; 3], [1024, 32, 90, 90])))
}

#[unsafe(no_mangle)]
extern "C" fn cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks: Out<i32>) -> u32 {
    entry::call("cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", || blocks.set(1))
}

/// Constructors call this before `main`, so it must not start the simulator.
#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(binary: Word) -> Word {
    binary
}

#[unsafe(no_mangle)]
extern "C" fn __cudaGetKernel(out: Out<Word>, function: Word) -> u32 {
    entry::call("__cudaGetKernel", || out.set(function))
}

#[repr(C)]
struct Dimensions([u32; 3]);

#[unsafe(no_mangle)]
extern "C" fn __cudaPushCallConfiguration(
    grid: Dimensions,
    block: Dimensions,
    shared_bytes: usize,
    stream: Word,
) -> u32 {
    LAUNCH.set(([grid.0, block.0], shared_bytes, stream));
    0
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPopCallConfiguration(
    grid: Out<[u32; 3]>,
    block: Out<[u32; 3]>,
    shared_bytes: Out<usize>,
    stream: Out<Word>,
) -> u32 {
    let ([pushed_grid, pushed_block], pushed_bytes, pushed_stream) = LAUNCH.get();
    entry::call("__cudaPopCallConfiguration", || {
        grid.set(pushed_grid)
            .and(block.set(pushed_block))
            .and(shared_bytes.set(pushed_bytes))
            .and(stream.set(pushed_stream))
    })
}
