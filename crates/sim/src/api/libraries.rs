//! As much of cuBLAS and cuRAND as candle needs. Their work runs in kernels, so it is not done.

use super::{Out, entry};
use crate::model::Handle;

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
}
