//! The runtime's functions that are one call to the driver.

use std::ptr::from_mut;

use super::client::{Word, finish, in_context, without_context};
use crate::api::{Out, device, entry, toolkit};

const NULL: usize = 6;

/// Each function is the driver's, with the arguments at the given positions. `NULL` stands for zero.
macro_rules! forward {
    ($call:ident: $($($name:ident)+ = $function:literal $positions:tt;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name(a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> u32 {
            entry::keep_distinct(stringify!($name));
            finish($call($function, &$positions.map(|position: usize| [a, b, c, d, e, f, 0][position])))
        }
    )+)*};
}

forward! { without_context:
    cudaGetDeviceCount = c"cuDeviceGetCount" [0];
    cudaDeviceGetAttribute = c"cuDeviceGetAttribute" [0, 1, 2];
    cudaDeviceGetDefaultMemPool = c"cuDeviceGetDefaultMemPool" [0, 1];
    cudaDeviceGetMemPool = c"cuDeviceGetMemPool" [0, 1];
    cudaDeviceGetPCIBusId = c"cuDeviceGetPCIBusId" [0, 1, 2];
    cudaDeviceCanAccessPeer = c"cuDeviceCanAccessPeer" [0, 1, 2];
    cudaDeviceGetGraphMemAttribute = c"cuDeviceGetGraphMemAttribute" [0, 1, 2];
    cudaDeviceGraphMemTrim = c"cuDeviceGraphMemTrim" [0];
    cudaGetDriverEntryPointByVersion cudaGetDriverEntryPointByVersion_ptsz = c"cuGetProcAddress_v2" [0, 1, 2, 3, 4];
    cudaThreadExchangeStreamCaptureMode = c"cuThreadExchangeStreamCaptureMode" [0];
    cudaMemPoolCreate = c"cuMemPoolCreate" [0, 1];
    cudaMemPoolDestroy = c"cuMemPoolDestroy" [0];
    cudaMemPoolSetAccess = c"cuMemPoolSetAccess" [0, 1, 2];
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
    cudaMallocFromPoolAsync = c"cuMemAllocFromPoolAsync" [0, 1, 2, 3];
    cudaMallocFromPoolAsync_ptsz = c"cuMemAllocFromPoolAsync_ptsz" [0, 1, 2, 3];
    cudaMallocManaged = c"cuMemAllocManaged" [0, 1, 2];
    cudaMallocHost = c"cuMemAllocHost_v2" [0, 1];
    cudaHostAlloc = c"cuMemHostAlloc" [0, 1, 2];
    cudaFreeHost = c"cuMemFreeHost" [0];
    cudaHostRegister = c"cuMemHostRegister_v2" [0, 1, 2];
    cudaHostUnregister = c"cuMemHostUnregister" [0];
    cudaHostGetDevicePointer = c"cuMemHostGetDevicePointer_v2" [0, 1, 2];
    cudaMemGetInfo = c"cuMemGetInfo_v2" [0, 1];
    cudaMemcpy cudaMemcpy_ptds = c"cuMemcpy" [0, 1, 2];
    cudaMemcpyAsync = c"cuMemcpyAsync" [0, 1, 2, 4];
    cudaMemcpyAsync_ptsz = c"cuMemcpyAsync_ptsz" [0, 1, 2, 4];
    cudaMemcpyPeer = c"cuMemcpy" [0, 2, 4];
    cudaMemcpyPeerAsync = c"cuMemcpyAsync" [0, 2, 4, 5];
    cudaMemset2DAsync = c"cuMemsetD2D8Async" [0, 1, 2, 3, 4, 5];
    cudaDeviceGetLimit = c"cuCtxGetLimit" [0, 1];
    cudaDeviceSetLimit = c"cuCtxSetLimit" [0, 1];
    cudaSetDeviceFlags = c"cuCtxSetFlags" [0];
    cudaDeviceEnablePeerAccess = c"cuCtxEnablePeerAccess" [NULL, NULL];
    cudaDeviceDisablePeerAccess = c"cuCtxDisablePeerAccess" [NULL];
    cudaDeviceGetStreamPriorityRange = c"cuCtxGetStreamPriorityRange" [0, 1];
    cudaDeviceSynchronize = c"cuCtxSynchronize" [];
    cudaStreamCreate = c"cuStreamCreate" [0];
    cudaStreamCreateWithFlags = c"cuStreamCreate" [0, 1];
    cudaStreamCreateWithPriority = c"cuStreamCreateWithPriority" [0, 1, 2];
    cudaStreamGetPriority = c"cuStreamGetPriority" [0, 1];
    cudaStreamQuery = c"cuStreamQuery" [0];
    cudaStreamQuery_ptsz = c"cuStreamQuery_ptsz" [0];
    cudaLaunchHostFunc = c"cuLaunchHostFunc" [0, 1, 2];
    cudaStreamDestroy = c"cuStreamDestroy_v2" [0];
    cudaStreamSynchronize = c"cuStreamSynchronize" [0];
    cudaStreamSynchronize_ptsz = c"cuStreamSynchronize_ptsz" [0];
    cudaStreamWaitEvent = c"cuStreamWaitEvent" [0, 1, 2];
    cudaStreamWaitEvent_ptsz = c"cuStreamWaitEvent_ptsz" [0, 1, 2];
    cudaStreamIsCapturing = c"cuStreamIsCapturing" [0, 1];
    cudaStreamIsCapturing_ptsz = c"cuStreamIsCapturing_ptsz" [0, 1];
    cudaStreamBeginCapture = c"cuStreamBeginCapture_v2" [0, 1];
    cudaStreamBeginCapture_ptsz = c"cuStreamBeginCapture_v2_ptsz" [0, 1];
    cudaStreamEndCapture = c"cuStreamEndCapture" [0, 1];
    cudaStreamEndCapture_ptsz = c"cuStreamEndCapture_ptsz" [0, 1];
    cudaStreamGetCaptureInfo_v2 = c"cuStreamGetCaptureInfo_v2" [0, 1, 2, 3, 4, 5];
    cudaGraphGetNodes = c"cuGraphGetNodes" [0, 1, 2];
    cudaGraphInstantiateWithFlags = c"cuGraphInstantiateWithFlags" [0, 1, 2];
    cudaGraphExecUpdate = c"cuGraphExecUpdate_v2" [0, 1, 2];
    cudaGraphLaunch = c"cuGraphLaunch" [0, 1];
    cudaGraphLaunch_ptsz = c"cuGraphLaunch_ptsz" [0, 1];
    cudaGraphDestroy = c"cuGraphDestroy" [0];
    cudaGraphExecDestroy = c"cuGraphExecDestroy" [0];
    cudaEventQuery = c"cuEventQuery" [0];
    cudaEventRecordWithFlags = c"cuEventRecord" [0, 1];
    cudaEventRecordWithFlags_ptsz = c"cuEventRecord_ptsz" [0, 1];
    cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
        = c"cuOccupancyMaxActiveBlocksPerMultiprocessor" [0];
    cudaEventCreate = c"cuEventCreate" [0];
    cudaEventCreateWithFlags = c"cuEventCreate" [0, 1];
    cudaEventRecord = c"cuEventRecord" [0, 1];
    cudaEventRecord_ptsz = c"cuEventRecord_ptsz" [0, 1];
    cudaEventSynchronize = c"cuEventSynchronize" [0];
    cudaEventElapsedTime cudaEventElapsedTime_v2 = c"cuEventElapsedTime" [0, 1, 2];
    cudaEventDestroy = c"cuEventDestroy_v2" [0];
    cudaFuncSetAttribute cudaFuncSetCacheConfig = c"cuFuncSetAttribute" [];
}

// The runtime's launch configuration has its stream where the driver's does.
forward! { in_context:
    cudaLaunchKernelExC = c"cuLaunchKernelEx" [0, 1, 2];
    cudaLaunchKernelExC_ptsz = c"cuLaunchKernelEx_ptsz" [0, 1, 2];
}

/// CUDA 11's has three arguments, and CUDA 13's has seven.
#[unsafe(no_mangle)]
extern "C" fn cudaStreamGetCaptureInfo(
    stream: Word,
    status: Word,
    id: Word,
    graph: Word,
    _after: Word,
    _edges: Word,
    count: Word,
) -> u32 {
    let [graph, count] = if toolkit::has_loaded(toolkit::RUNTIME_13) { [graph, count] } else { [0, 0] };
    finish(in_context(c"cuStreamGetCaptureInfo_v2", &[stream, status, id, graph, 0, count]))
}

/// CUDA 11's has no flags in that place.
#[unsafe(no_mangle)]
extern "C" fn cudaGraphInstantiate(out: Word, graph: Word, flags: Word) -> u32 {
    let flags = if toolkit::has_loaded(toolkit::RUNTIME_11) { 0 } else { flags };
    finish(in_context(c"cuGraphInstantiateWithFlags", &[out, graph, flags]))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDriverEntryPoint(name: Word, out: Word, flags: Word, status: Out<u32>) -> u32 {
    let is_13 = toolkit::has_loaded(toolkit::RUNTIME_13);
    let status = status
        .0
        .filter(|_| !toolkit::has_loaded(toolkit::RUNTIME_11))
        .map_or(0, |status| from_mut(status) as Word);
    let version = if is_13 { device::DRIVER_VERSION as Word } else { 12000 };
    finish(without_context(c"cuGetProcAddress_v2", &[name, out, version, flags, status]))
}
