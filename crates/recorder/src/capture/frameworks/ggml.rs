//! ggml, as llama.cpp uses it, where it is built as shared libraries.
//!
//! Each buffer is one block of the driver's. Weights and the KV cache are recorded tensor by tensor, and end
//! with their buffer. The tensors in a compute buffer overlap and are never freed, so that buffer is one block.

use std::ffi::{CStr, c_char, c_int};

use vramtrace_format::{Address, Bytes, Framework, HookProblem, Stream};

use super::patch::{NotHooked, Real, in_library};
use super::tensors::{self, Tensor};
use crate::hook_status;
use crate::labels::tags;
use crate::stack::Registers;

const BASE_LIBRARY: &str = "libggml-base";
const CUDA_LIBRARY: &str = "libggml-cuda";
/// `alloc` and `free` of the scratch pool on virtual memory, and of the one for cards without that.
const POOLS: [[&str; 2]; 2] = [
    ["_ZN18ggml_cuda_pool_vmm5allocEmPm", "_ZN18ggml_cuda_pool_vmm4freeEPvm"],
    ["_ZN18ggml_cuda_pool_leg5allocEmPm", "_ZN18ggml_cuda_pool_leg4freeEPvm"],
];
const USED_FOR_WEIGHTS: c_int = 1;
const USED_FOR_COMPUTE: c_int = 2;
const TAG: &str = "buffer";

type Buffer = usize;
type GgmlTensor = usize;

static REAL_PLACE_TENSOR: Real<unsafe extern "C-unwind" fn(Buffer, GgmlTensor, usize) -> c_int> = Real::new();
static REAL_SET_USAGE: Real<unsafe extern "C-unwind" fn(Buffer, c_int)> = Real::new();
static REAL_BORROW: [Real<unsafe extern "C-unwind" fn(usize, usize, *mut usize) -> usize>; 2] =
    [const { Real::new() }; _];
static REAL_GIVE_BACK: [Real<unsafe extern "C-unwind" fn(usize, usize, usize)>; 2] =
    [const { Real::new() }; _];

static USAGE: Real<unsafe extern "C" fn(Buffer) -> c_int> = Real::new();
static IS_IN_HOST_MEMORY: Real<unsafe extern "C" fn(Buffer) -> bool> = Real::new();
static IS_SEVERAL_BUFFERS: Real<unsafe extern "C" fn(Buffer) -> bool> = Real::new();
static START: Real<unsafe extern "C" fn(Buffer) -> usize> = Real::new();
static SIZE: Real<unsafe extern "C" fn(Buffer) -> usize> = Real::new();
static PADDED_SIZE: Real<unsafe extern "C" fn(Buffer, GgmlTensor) -> usize> = Real::new();
static TENSOR_SIZE: Real<unsafe extern "C" fn(GgmlTensor) -> usize> = Real::new();
static TENSOR_NAME: Real<unsafe extern "C" fn(GgmlTensor) -> *const c_char> = Real::new();

pub fn install() -> Result<(), NotHooked> {
    in_library(CUDA_LIBRARY, |_| Ok(()))?;
    // SAFETY: These are the signatures in ggml's public headers, and those that the mangled names give.
    unsafe {
        in_library(BASE_LIBRARY, |library| {
            USAGE.look_up(library, "ggml_backend_buffer_get_usage")?;
            IS_IN_HOST_MEMORY.look_up(library, "ggml_backend_buffer_is_host")?;
            IS_SEVERAL_BUFFERS.look_up(library, "ggml_backend_buffer_is_multi_buffer")?;
            START.look_up(library, "ggml_backend_buffer_get_base")?;
            SIZE.look_up(library, "ggml_backend_buffer_get_size")?;
            PADDED_SIZE.look_up(library, "ggml_backend_buffer_get_alloc_size")?;
            TENSOR_SIZE.look_up(library, "ggml_nbytes")?;
            TENSOR_NAME.look_up(library, "ggml_get_name")
        })?;
        REAL_PLACE_TENSOR.interpose(
            BASE_LIBRARY,
            "ggml_backend_tensor_alloc",
            place_tensor as *const () as usize,
        )?;
        REAL_SET_USAGE.interpose(
            BASE_LIBRARY,
            "ggml_backend_buffer_set_usage",
            set_usage as *const () as usize,
        )?;
        // A build may lack either pool, or hide it. Its memory then shows as the driver's blocks.
        let _ = (interpose_pool::<0>(), interpose_pool::<1>());
    }
    Ok(())
}

/// # Safety
///
/// The names in `POOLS` must be those of functions with the hooks' signatures.
unsafe fn interpose_pool<const POOL: usize>() -> Result<(), NotHooked> {
    let [alloc, free] = POOLS[POOL];
    // SAFETY: Passed on from the caller. The free comes first, so that no block is recorded without its end.
    unsafe {
        REAL_GIVE_BACK[POOL].interpose(CUDA_LIBRARY, free, give_back::<POOL> as *const () as usize)?;
        REAL_BORROW[POOL].interpose(CUDA_LIBRARY, alloc, borrow::<POOL> as *const () as usize)
    }
}

unsafe extern "C-unwind" fn place_tensor(buffer: Buffer, tensor: GgmlTensor, address: usize) -> c_int {
    let registers = Registers::here();
    // SAFETY: ggml has accepted the buffer and the tensor by the time that they are asked about.
    unsafe {
        let status = REAL_PLACE_TENSOR.get()(buffer, tensor, address);
        let usage = USAGE.get()(buffer);
        if usage != USED_FOR_COMPUTE && !IS_IN_HOST_MEMORY.get()(buffer) {
            let name = CStr::from_ptr(TENSOR_NAME.get()(tensor)).to_string_lossy();
            let sizes = [TENSOR_SIZE.get()(tensor), PADDED_SIZE.get()(buffer, tensor)];
            record(address, sizes, purpose(usage, &name), Some(&name), &registers);
        }
        status
    }
}

/// A buffer is marked as weights only after its tensors are placed, and a KV cache never is. llama.cpp's names tell.
fn purpose(usage: c_int, name: &str) -> &'static str {
    match name {
        _ if name.starts_with("cache_") => "KV cache",
        _ if usage == USED_FOR_WEIGHTS
            || name.starts_with("blk.")
            || name.contains(".weight")
            || name.contains(".bias") =>
        {
            "weights"
        }
        _ => "other",
    }
}

unsafe extern "C-unwind" fn set_usage(buffer: Buffer, usage: c_int) {
    let registers = Registers::here();
    // SAFETY: As in `place_tensor`. Several buffers in one have no start, and each comes here itself.
    unsafe {
        REAL_SET_USAGE.get()(buffer, usage);
        if usage == USED_FOR_COMPUTE && !IS_SEVERAL_BUFFERS.get()(buffer) && !IS_IN_HOST_MEMORY.get()(buffer)
        {
            record(START.get()(buffer), [SIZE.get()(buffer); 2], "compute", None, &registers);
        }
    }
}

unsafe extern "C-unwind" fn borrow<const POOL: usize>(
    pool: usize,
    bytes: usize,
    granted: *mut usize,
) -> usize {
    let registers = Registers::here();
    // SAFETY: The pool's own arguments. It has written `granted` when it returns.
    unsafe {
        let address = REAL_BORROW[POOL].get()(pool, bytes, granted);
        record(address, [bytes, *granted], "scratch", None, &registers);
        address
    }
}

unsafe extern "C-unwind" fn give_back<const POOL: usize>(pool: usize, address: usize, bytes: usize) {
    tensors::freed(Framework::Ggml, Address(address as u64), &Registers::here());
    // SAFETY: The pool's own arguments.
    unsafe { REAL_GIVE_BACK[POOL].get()(pool, address, bytes) }
}

#[inline(never)]
fn record(
    address: usize,
    [requested, block]: [usize; 2],
    purpose: &str,
    name: Option<&str>,
    registers: &Registers,
) {
    if requested > block {
        return hook_status::stand_down(Framework::Ggml, HookProblem::Mismatch);
    }
    let [requested, block] = [requested, block].map(|bytes| Bytes(bytes as u64));
    let tensor = Tensor { address: Address(address as u64), requested, block, stream: Stream::NONE };
    tensors::allocated_with(Framework::Ggml, tensor, registers, |session, call| {
        call.tags = tags::extend(call.tags, TAG, &purpose).0;
        call.stack = name.map_or(call.stack, |name| tensors::named(session, call.stack, name));
    });
}
