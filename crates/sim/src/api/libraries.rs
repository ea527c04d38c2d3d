//! As much of cuBLAS, cuDNN, cuRAND and NVRTC as the frameworks need. Their work runs in kernels, or
//! makes them, so it is not done, and it needs no workspace. `operands` has the functions that launch those.

use std::ffi::{CStr, c_char};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Out, entry, toolkit};
use crate::error::Error;
use crate::model::{Handle, Setting};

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

#[unsafe(no_mangle)]
extern "C" fn cudnnCreate(out: Out<Handle>) -> u32 {
    const CUDNN_STATUS_NOT_INITIALIZED: u32 = 1001;
    create("cudnnCreate", out, CUDNN_STATUS_NOT_INITIALIZED)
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
    cublasLtCreate cublasLtMatmulDescCreate cublasLtMatrixLayoutCreate cublasLtMatmulPreferenceCreate
    cublasLtMatrixTransformDescCreate cudnnCreateTensorDescriptor cudnnCreateFilterDescriptor cudnnCreateConvolutionDescriptor
    cudnnCreateActivationDescriptor cudnnCreatePoolingDescriptor
}

#[unsafe(no_mangle)]
extern "C" fn cudnnBackendCreateDescriptor(_kind: u32, out: Out<Handle>) -> u32 {
    entry::call("cudnnBackendCreateDescriptor", || out.set(Handle(1)))
}

/// Any work has one engine, which has no knobs or notes, and whose numbers are all zero.
#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnBackendGetAttribute(
    _of: Handle,
    name: u32,
    kind: u32,
    room: i64,
    count: Out<i64>,
    values: *mut u8,
) -> u32 {
    const KNOBS_AND_LAYOUTS: [u32; 3] = [302, 1302, 1304];
    const NUMBER_OF_ENGINES: u32 = 802;
    entry::call("cudnnBackendGetAttribute", || {
        let (found, value_bytes) = match kind {
            _ if KNOBS_AND_LAYOUTS.contains(&name) => (0, 0),
            11 | 19 => (0, 0),       // notes
            15 => (1, 0),            // a descriptor, which the caller has made
            2 | 24 => (1, 1),        // a boolean or a character
            0 | 3 | 5 | 6 => (1, 8), // a handle, a long, a double or a pointer
            _ => (1, 4),
        };
        if found > 0 && room > 0 && !values.is_null() {
            let value = u64::from(name == NUMBER_OF_ENGINES).to_le_bytes();
            // SAFETY: The caller has room for at least one value of that kind.
            unsafe { values.copy_from(value.as_ptr(), value_bytes) };
        }
        // The count is optional.
        let _ = count.set(found);
        Ok(())
    })
}

macro_rules! no_workspace {
    ($($name:ident($($ignored:ident)*))*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($ignored: usize,)* out: Out<usize>) -> u32 {
            entry::call(stringify!($name), || out.set(0))
        }
    )*};
}

no_workspace! {
    cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(_handle _mode _operation _x _z _y _scale _activation)
    cudnnGetBatchNormalizationBackwardExWorkspaceSize(_handle _mode _operation _x _y _dy _dz _dx _scale _activation)
    cudnnGetBatchNormalizationTrainingExReserveSpaceSize(_handle _mode _operation _activation _x)
}

macro_rules! settings {
    ($($set:ident $get:ident = $setting:ident: $type:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $set(handle: Handle, value: $type) -> u32 {
            entry::call(stringify!($set), || entry::simulator().map(|mut sim| _ = sim.settings.insert((handle, Setting::$setting), value.into())))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $get(handle: Handle, out: Out<$type>) -> u32 {
            entry::call(stringify!($get), || {
                let value = entry::simulator()?.settings.get(&(handle, Setting::$setting)).copied().unwrap_or(0);
                out.set(<$type>::try_from(value).map_err(|_| Error::InvalidValue)?)
            })
        }
    )*};
}

settings! {
    cublasSetMathMode cublasGetMathMode = MathMode: u32;
    cublasSetPointerMode_v2 cublasGetPointerMode_v2 = PointerMode: u32;
    cublasSetStream_v2 cublasGetStream_v2 = Stream: u64;
    cudnnSetStream cudnnGetStream = Stream: u64;
}

/// A framework accepts any later release of the major version that it was built with.
#[unsafe(no_mangle)]
extern "C" fn cudnnGetVersion() -> usize {
    if toolkit::has_loaded(toolkit::CUDNN_8) { 8_907 } else { 99_900 }
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetCudartVersion() -> usize {
    super::device::DRIVER_VERSION as usize
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetLastErrorString(text: Out<u8>, room: usize) {
    entry::call("cudnnGetLastErrorString", || if room > 0 { text.set(0) } else { Ok(()) });
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtGetVersion() -> usize {
    130_200
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcVersion(major: Out<i32>, minor: Out<i32>) -> u32 {
    entry::call("nvrtcVersion", || major.set(13).and(minor.set(2)))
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

/// A program's handle is a hash of its source.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCreateProgram(out: Out<Handle>, source: *const c_char) -> u32 {
    let mut hasher = DefaultHasher::new();
    // SAFETY: The caller passes a C string.
    (!source.is_null()).then(|| unsafe { CStr::from_ptr(source) }).hash(&mut hasher);
    entry::call("nvrtcCreateProgram", || out.set(Handle(hasher.finish() as usize | 1)))
}

/// Only a comment, which differs where the sources do.
fn ptx(program: Handle) -> [u8; 19] {
    let text = format!("//{:016x}\0", program.0);
    std::array::from_fn(|index| text.as_bytes()[index])
}

macro_rules! program_outputs {
    ($($size_of:ident $text_of:ident: $length:literal = $text:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $size_of(_program: Handle, out: Out<usize>) -> u32 {
            entry::call(stringify!($size_of), || out.set($length))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $text_of(program: Handle, out: Out<[u8; $length]>) -> u32 {
            entry::call(stringify!($text_of), || out.set($text(program)))
        }
    )*};
}

program_outputs! {
    nvrtcGetPTXSize nvrtcGetPTX: 19 = ptx;
    nvrtcGetCUBINSize nvrtcGetCUBIN: 19 = ptx;
    nvrtcGetProgramLogSize nvrtcGetProgramLog: 1 = |_| [0];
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
    cublasDestroy_v2 curandDestroyGenerator curandSetPseudoRandomGeneratorSeed curandSetGeneratorOffset
    cublasLtDestroy cublasLtMatmulDescDestroy cublasLtMatrixLayoutDestroy cublasLtMatrixLayoutSetAttribute
    cublasLtMatmulPreferenceDestroy cublasLtMatmulPreferenceSetAttribute cublasLtLoggerOpenFile
    cublasLtLoggerSetLevel cublasLtMatrixTransformDescDestroy cudnnDestroy cudnnBackendDestroyDescriptor
    cudnnBackendFinalize cudnnSetTensorNdDescriptor cudnnSetTensor4dDescriptor cudnnDeriveBNTensorDescriptor
    cudnnDestroyTensorDescriptor cudnnSetFilterNdDescriptor cudnnDestroyFilterDescriptor
    cudnnDestroyConvolutionDescriptor cudnnSetActivationDescriptor cudnnDestroyActivationDescriptor
    cudnnDestroyPoolingDescriptor nvrtcCompileProgram nvrtcDestroyProgram __cudaRegisterFatBinaryEnd
    __cudaRegisterVar __cudaRegisterHostVar
}
