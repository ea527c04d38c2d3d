//! The C spelling of each type in a driver function's signature, for the test against `cuda.h`.

use std::ffi::c_void;

use super::abi::*;
use super::arrays::*;

pub trait CType {
    fn c_name() -> String;
}

macro_rules! c_types {
    ($($rust:ty => $c:expr),*; $($same:ident),*) => {
        $(impl CType for $rust {
            fn c_name() -> String {
                $c.to_owned()
            }
        })*
        $(c_types!($same => stringify!($same););)*
    };
}

c_types! {
    c_void => "void", std::ffi::c_char => "char", i32 => "int", u32 => "unsigned int", u64 => "cuuint64_t",
    usize => "size_t", LongFlags => "unsigned long long";
    CUdeviceptr, CUcontext, CUstream, CUmemoryPool, CUpointer_attribute, CUdriverProcAddressQueryResult, CUuuid,
    CUmemPoolProps, CUarray, CUmipmappedArray, CUmodule, CUlibrary, CUgraph, CUgraphExec, CUgraphNode, CUexternalMemory,
    CUmemGenericAllocationHandle, CUmemPool_attribute, CUgraphMem_attribute, CUstreamCaptureMode, CUstreamCaptureStatus,
    CUjit_option, CUlibraryOption, CUgraphExecUpdateResult, CUexecAffinityParam, CUctxCreateParams, CUgraphEdgeData,
    CUmemPoolPtrExportData, CUDA_EXTERNAL_MEMORY_BUFFER_DESC, CUDA_GRAPH_INSTANTIATE_PARAMS, CUgraphExecUpdateResultInfo,
    CUipcMemHandle, CUmemAllocationProp, CUDA_MEM_ALLOC_NODE_PARAMS, CUDA_ARRAY_DESCRIPTOR, CUDA_ARRAY3D_DESCRIPTOR,
    CUfunction, CUevent, CUgreenCtx, CUdevResourceDesc, CUipcEventHandle, CUgraphNodeParams,
    CUlaunchConfig, CUkernel, CUDA_MEMCPY2D, Word, CUmemLocation, CUmemAllocationType
}

impl<T: CType> CType for *mut T {
    fn c_name() -> String {
        format!("{} *", T::c_name())
    }
}

impl<T: CType> CType for *const T {
    fn c_name() -> String {
        format!("{} const *", T::c_name())
    }
}

pub struct Parameter {
    pub c_name: String,
    pub size: usize,
}

impl Parameter {
    pub fn of<T: CType>() -> Self {
        Self { c_name: T::c_name(), size: size_of::<T>() }
    }
}
