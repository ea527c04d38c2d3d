//! As much of cuBLAS, cuRAND and NVRTC as cudarc and candle need. Their work runs in kernels, or
//! makes them, so it is not done.

use std::ffi::{CStr, c_char};

use super::{Out, entry};
use crate::model::Handle;

/// What NVRTC compiles anything to.
const PTX: [u8; 3] = *b"//\0";

#[unsafe(no_mangle)]
extern "C" fn cublasCreate_v2(out: Out<Handle>) -> u32 {
    const CUBLAS_STATUS_NOT_INITIALIZED: u32 = 1;
    create("cublasCreate_v2", out, CUBLAS_STATUS_NOT_INITIALIZED)
}

#[unsafe(no_mangle)]
extern "C" fn curandCreateGenerator(out: Out<Handle>, _kind: u32) -> u32 {
    const CURAND_STATUS_INITIALIZATION_FAILED: u32 = 203;
    create("curandCreateGenerator", out, CURAND_STATUS_INITIALIZATION_FAILED)
}

fn create(name: &'static str, out: Out<Handle>, failure: u32) -> u32 {
    match entry::call(name, || out.set(entry::simulator()?.new_handle())) {
        0 => 0,
        _ => failure,
    }
}

/// Objects that only describe work, and need no context.
macro_rules! create_descriptions {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(out: Out<Handle>) -> u32 {
            entry::call(stringify!($name), || out.set(Handle(1)))
        }
    )*};
}

create_descriptions! {
    cublasLtCreate cublasLtMatmulDescCreate cublasLtMatrixLayoutCreate cublasLtMatmulPreferenceCreate nvrtcCreateProgram
}

/// `cublasLtMatmulHeuristicResult_t`. Zeros are an algorithm that works, and needs no workspace.
type Heuristic = [u64; 12];

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulAlgoGetHeuristic(
    _handle: Handle,
    _operation: Handle,
    _a: Handle,
    _b: Handle,
    _c: Handle,
    _d: Handle,
    _preference: Handle,
    _wanted: i32,
    first: Out<Heuristic>,
    found: Out<i32>,
) -> u32 {
    entry::call("cublasLtMatmulAlgoGetHeuristic", || first.set(Heuristic::default()).and(found.set(1)))
}

macro_rules! program_outputs {
    ($($size_of:ident $text_of:ident = $text:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $size_of(_program: Handle, out: Out<usize>) -> u32 {
            entry::call(stringify!($size_of), || out.set($text.len()))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $text_of(_program: Handle, out: Out<[u8; $text.len()]>) -> u32 {
            entry::call(stringify!($text_of), || out.set($text))
        }
    )*};
}

program_outputs! {
    nvrtcGetPTXSize nvrtcGetPTX = PTX;
    nvrtcGetCUBINSize nvrtcGetCUBIN = PTX;
    nvrtcGetProgramLogSize nvrtcGetProgramLog = [0u8];
}

/// A program that is refused asks why, and would crash on anything but a string.
macro_rules! describe_errors {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> *const c_char {
            const TEXT: &CStr = c"not supported by vramtrace's simulator";
            entry::keep_distinct(stringify!($name));
            TEXT.as_ptr()
        }
    )*};
}

describe_errors! {
    cublasGetStatusName cublasGetStatusString cublasLtGetStatusName cublasLtGetStatusString nvrtcGetErrorString
    cudnnGetErrorString ncclGetErrorString ncclGetLastError
}

/// The C calling convention lets a function ignore its arguments.
macro_rules! succeed_without_computing {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> u32 {
            entry::call(stringify!($name), || Ok(()))
        }
    )*};
}

succeed_without_computing! {
    cublasDestroy_v2 cublasSetStream_v2 cublasSetMathMode cublasSetPointerMode_v2 cublasSetWorkspace_v2
    cublasGemmEx cublasGemmStridedBatchedEx cublasHgemm cublasHgemmStridedBatched
    cublasSgemm_v2 cublasSgemmStridedBatched cublasSgemv_v2
    cublasDgemm_v2 cublasDgemmStridedBatched cublasDgemv_v2
    curandDestroyGenerator curandSetStream curandSetPseudoRandomGeneratorSeed curandSetGeneratorOffset
    curandGenerate curandGenerateUniform curandGenerateUniformDouble curandGenerateNormal
    curandGenerateNormalDouble curandGenerateLogNormal curandGenerateLogNormalDouble
    cublasGemmBatchedEx cublasSgemmEx cublasSgemmBatched cublasHgemmBatched cublasDgemmBatched
    cublasLtDestroy cublasLtMatmul cublasLtMatmulDescDestroy cublasLtMatmulDescSetAttribute
    cublasLtMatrixLayoutDestroy cublasLtMatrixLayoutSetAttribute
    cublasLtMatmulPreferenceDestroy cublasLtMatmulPreferenceSetAttribute
    nvrtcCompileProgram nvrtcDestroyProgram
    __cudaRegisterFatBinaryEnd __cudaUnregisterFatBinary __cudaRegisterFunction __cudaRegisterVar __cudaRegisterHostVar
}
