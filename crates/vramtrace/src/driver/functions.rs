//! Every driver function that the recorder hooks or calls: its signature, and what it means.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_int, c_uint, c_void};

use vramtrace_format::{Address, Api, Stream};

use super::abi::*;
use super::arrays::*;
use super::intercept::Intercepted;
use super::{DRIVER_SLOTS, DRIVERS, Driver};
use crate::session::HandleKind;
use crate::stack::Registers;

macro_rules! driver_functions {
    ($($name:ident($($argument:ident: $type:ty),*) $(=> |$call:ident| $meaning:expr)?;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Function { $($name),* }

        impl Function {
            pub const COUNT: usize = [$(Self::$name),*].len();
            pub const ALL: [Self; Self::COUNT] = [$(Self::$name),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }

            /// The address of the hook that forwards to each driver slot.
            pub fn hooks(self) -> Option<[usize; DRIVER_SLOTS]> {
                match self {
                    $(Self::$name => driver_functions!(@hooks $name($($argument: $type),*) $($call $meaning)?)),*
                }
            }

            #[cfg(test)]
            pub fn parameters(self) -> Vec<super::signatures::Parameter> {
                match self { $(Self::$name => vec![$(super::signatures::Parameter::of::<$type>()),*]),* }
            }
        }

        /// The driver's own functions, past the hooks. Safe to call as the C functions are.
        impl Driver {
            $(
                #[inline]
                #[allow(clippy::too_many_arguments)]
                pub(super) unsafe fn $name(&self, $($argument: $type),*) -> CUresult {
                    type Real = unsafe extern "C" fn($($type),*) -> CUresult;
                    // SAFETY: The slot holds zero or the driver's function of this name, whose
                    // signature the conformance suite checks against `cuda.h`.
                    unsafe {
                        let real = std::mem::transmute::<usize, Option<Real>>(self.real(Function::$name));
                        real.map_or(CUresult::NOT_FOUND, |real| real($($argument),*))
                    }
                }
            )*
        }
    };
    (@hooks $name:ident($($argument:ident: $type:ty),*)) => { None };
    (@hooks $name:ident($($argument:ident: $type:ty),*) $call:ident $meaning:expr) => {{
        unsafe extern "C" fn hook<const SLOT: usize>($($argument: $type),*) -> CUresult {
            // Taken here, so that stacks start at the program's call and hold no frame of ours.
            let registers = Registers::here();
            // SAFETY: The program's arguments, unchanged.
            unsafe { handle(&DRIVERS.slots[SLOT], &registers, $($argument),*) }
        }
        #[inline(never)]
        #[allow(unused_unsafe, clippy::too_many_arguments)]
        unsafe fn handle(driver: &'static Driver, registers: &Registers, $($argument: $type),*) -> CUresult {
            // SAFETY: The program vouches for its arguments, and each meaning reads through them
            // only after the driver has accepted them.
            unsafe {
                let $call = Intercepted { driver, registers, real: || driver.$name($($argument),*) };
                $meaning
            }
        }
        Some([hook::<0>, hook::<1>, hook::<2>, hook::<3>].map(|hook| hook as usize))
    }};
}

driver_functions! {
    cuInit(flags: c_uint) => |call| call.init();
    cuGetProcAddress(name: *const c_char, out: *mut *mut c_void, version: c_int, flags: u64)
        => |call| call.lookup(name, out, version);
    cuGetProcAddress_v2(name: *const c_char, out: *mut *mut c_void, version: c_int, flags: u64,
        status: *mut CUdriverProcAddressQueryResult)
        => |call| call.lookup(name, out, version);

    cuMemAlloc_v2(out: *mut CUdeviceptr, size: usize)
        => |call| call.allocate_in_context(Api::MemAlloc, out, size);
    cuMemAllocManaged(out: *mut CUdeviceptr, size: usize, flags: c_uint)
        => |call| call.allocate_in_context(Api::MemAllocManaged, out, size);
    cuMemAllocPitch_v2(out: *mut CUdeviceptr, pitch: *mut usize, width: usize, height: usize, element: c_uint)
        => |call| call.allocate_pitched(out, pitch, width, height);
    cuMemFree_v2(pointer: CUdeviceptr) => |call| call.free(Api::MemFree, Address(pointer.0));

    cuMemAllocAsync(out: *mut CUdeviceptr, size: usize, stream: CUstream)
        => |call| call.allocate_on_stream(out, size, None, stream.or(Stream::Legacy));
    cuMemAllocAsync_ptsz(out: *mut CUdeviceptr, size: usize, stream: CUstream)
        => |call| call.allocate_on_stream(out, size, None, stream.or(Stream::PerThread));
    cuMemAllocFromPoolAsync(out: *mut CUdeviceptr, size: usize, pool: CUmemoryPool, stream: CUstream)
        => |call| call.allocate_on_stream(out, size, Some(pool), stream.or(Stream::Legacy));
    cuMemAllocFromPoolAsync_ptsz(out: *mut CUdeviceptr, size: usize, pool: CUmemoryPool, stream: CUstream)
        => |call| call.allocate_on_stream(out, size, Some(pool), stream.or(Stream::PerThread));
    cuMemFreeAsync(pointer: CUdeviceptr, stream: CUstream)
        => |call| call.free_on_stream(pointer, stream.or(Stream::Legacy));
    cuMemFreeAsync_ptsz(pointer: CUdeviceptr, stream: CUstream)
        => |call| call.free_on_stream(pointer, stream.or(Stream::PerThread));

    cuMemAllocHost_v2(out: *mut *mut c_void, size: usize)
        => |call| call.allocate_pinned(Api::MemAllocHost, out, size);
    cuMemHostAlloc(out: *mut *mut c_void, size: usize, flags: c_uint)
        => |call| call.allocate_pinned(Api::MemHostAlloc, out, size);
    cuMemFreeHost(pointer: *mut c_void) => |call| call.free(Api::MemFreeHost, Address(pointer as u64));
    cuMemHostRegister(pointer: *mut c_void, size: usize, flags: c_uint)
        => |call| call.register_host_memory(pointer, size);
    cuMemHostRegister_v2(pointer: *mut c_void, size: usize, flags: c_uint)
        => |call| call.register_host_memory(pointer, size);
    cuMemHostUnregister(pointer: *mut c_void)
        => |call| call.destroy(Api::MemHostUnregister, HandleKind::RegisteredHostMemory, pointer as usize);

    cuMemPoolCreate(out: *mut CUmemoryPool, properties: *const CUmemPoolProps)
        => |call| call.learn_pool(out, true, || (*properties).location);
    cuDeviceGetDefaultMemPool(out: *mut CUmemoryPool, device: c_int)
        => |call| call.learn_pool(out, false, || CUmemLocation::device(device));
    cuDeviceGetMemPool(out: *mut CUmemoryPool, device: c_int)
        => |call| call.learn_pool(out, false, || CUmemLocation::device(device));
    cuMemPoolDestroy(pool: CUmemoryPool) => |call| call.destroy_pool(pool);

    cuMemCreate(out: *mut CUmemGenericAllocationHandle, size: usize, properties: *const CUmemAllocationProp,
        flags: LongFlags)
        => |call| call.create_physical(out, size, properties);
    cuMemRelease(handle: CUmemGenericAllocationHandle) => |call| call.free(Api::MemRelease, handle.key());
    cuMemRetainAllocationHandle(out: *mut CUmemGenericAllocationHandle, pointer: *mut c_void)
        => |call| call.retain_physical(out);
    cuMemMap(pointer: CUdeviceptr, size: usize, offset: usize, handle: CUmemGenericAllocationHandle,
        flags: LongFlags)
        => |call| call.map(pointer, size, handle);
    cuMemUnmap(pointer: CUdeviceptr, size: usize) => |call| call.unmap(pointer, size);

    cuArrayCreate_v2(out: *mut CUarray, shape: *const CUDA_ARRAY_DESCRIPTOR)
        => |call| call.create_array(out.cast(), || (*shape).bytes());
    cuArray3DCreate_v2(out: *mut CUarray, shape: *const CUDA_ARRAY3D_DESCRIPTOR)
        => |call| call.create_array(out.cast(), || (*shape).bytes(1));
    cuMipmappedArrayCreate(out: *mut CUmipmappedArray, shape: *const CUDA_ARRAY3D_DESCRIPTOR, levels: c_uint)
        => |call| call.create_array(out.cast(), || (*shape).bytes(levels));
    cuArrayDestroy(array: CUarray) => |call| call.destroy(Api::ArrayDestroy, HandleKind::Array, array.0);
    cuMipmappedArrayDestroy(array: CUmipmappedArray)
        => |call| call.destroy(Api::ArrayDestroy, HandleKind::Array, array.0);

    cuIpcOpenMemHandle(out: *mut CUdeviceptr, handle: CUipcMemHandle, flags: c_uint)
        => |call| call.import(Api::IpcOpenMemHandle, out);
    cuIpcOpenMemHandle_v2(out: *mut CUdeviceptr, handle: CUipcMemHandle, flags: c_uint)
        => |call| call.import(Api::IpcOpenMemHandle, out);
    cuIpcCloseMemHandle(pointer: CUdeviceptr) => |call| call.free(Api::IpcCloseMemHandle, Address(pointer.0));
    cuMemPoolImportPointer(out: *mut CUdeviceptr, pool: CUmemoryPool, data: *mut CUmemPoolPtrExportData)
        => |call| call.import(Api::MemPoolImportPointer, out);
    cuExternalMemoryGetMappedBuffer(out: *mut CUdeviceptr, memory: CUexternalMemory,
        part: *const CUDA_EXTERNAL_MEMORY_BUFFER_DESC)
        => |call| call.import(Api::ExternalMemoryGetMappedBuffer, out);

    cuStreamBeginCapture(stream: CUstream) => |call| call.begin_capture();
    cuStreamBeginCapture_ptsz(stream: CUstream) => |call| call.begin_capture();
    cuStreamBeginCapture_v2(stream: CUstream, mode: CUstreamCaptureMode) => |call| call.begin_capture();
    cuStreamBeginCapture_v2_ptsz(stream: CUstream, mode: CUstreamCaptureMode) => |call| call.begin_capture();
    cuStreamBeginCaptureToGraph(stream: CUstream, graph: CUgraph, after: *const CUgraphNode,
        edges: *const CUgraphEdgeData, count: usize, mode: CUstreamCaptureMode)
        => |call| call.begin_capture();
    cuStreamBeginCaptureToGraph_ptsz(stream: CUstream, graph: CUgraph, after: *const CUgraphNode,
        edges: *const CUgraphEdgeData, count: usize, mode: CUstreamCaptureMode)
        => |call| call.begin_capture();
    cuStreamEndCapture(stream: CUstream, out: *mut CUgraph) => |call| call.end_capture();
    cuStreamEndCapture_ptsz(stream: CUstream, out: *mut CUgraph) => |call| call.end_capture();
    cuGraphAddMemAllocNode(out: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        parameters: *mut CUDA_MEM_ALLOC_NODE_PARAMS)
        => |call| call.add_allocation_node(graph, parameters);
    cuGraphAddMemFreeNode(out: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        pointer: CUdeviceptr)
        => |call| call.add_free_node(graph, pointer);
    cuGraphInstantiate(out: *mut CUgraphExec, graph: CUgraph, culprit: *mut CUgraphNode, log: *mut c_char,
        length: usize)
        => |call| call.instantiate(out, graph);
    cuGraphInstantiate_v2(out: *mut CUgraphExec, graph: CUgraph, culprit: *mut CUgraphNode, log: *mut c_char,
        length: usize)
        => |call| call.instantiate(out, graph);
    cuGraphInstantiateWithFlags(out: *mut CUgraphExec, graph: CUgraph, flags: LongFlags)
        => |call| call.instantiate(out, graph);
    cuGraphInstantiateWithParams(out: *mut CUgraphExec, graph: CUgraph,
        parameters: *mut CUDA_GRAPH_INSTANTIATE_PARAMS)
        => |call| call.instantiate(out, graph);
    cuGraphInstantiateWithParams_ptsz(out: *mut CUgraphExec, graph: CUgraph,
        parameters: *mut CUDA_GRAPH_INSTANTIATE_PARAMS)
        => |call| call.instantiate(out, graph);
    cuGraphExecUpdate(executable: CUgraphExec, graph: CUgraph, culprit: *mut CUgraphNode,
        outcome: *mut CUgraphExecUpdateResult)
        => |call| call.update(executable, graph);
    cuGraphExecUpdate_v2(executable: CUgraphExec, graph: CUgraph, outcome: *mut CUgraphExecUpdateResultInfo)
        => |call| call.update(executable, graph);
    cuGraphLaunch(executable: CUgraphExec, stream: CUstream)
        => |call| call.launch(executable, stream.or(Stream::Legacy));
    cuGraphLaunch_ptsz(executable: CUgraphExec, stream: CUstream)
        => |call| call.launch(executable, stream.or(Stream::PerThread));
    cuGraphExecDestroy(executable: CUgraphExec)
        => |call| call.destroy(Api::GraphExecDestroy, HandleKind::GraphExecutable, executable.0);
    cuGraphDestroy(graph: CUgraph) => |call| call.destroy(Api::GraphDestroy, HandleKind::Graph, graph.0);

    cuCtxCreate_v2(out: *mut CUcontext, flags: c_uint, device: c_int)
        => |call| call.create_context(Api::CtxCreate, out, device);
    cuCtxCreate_v3(out: *mut CUcontext, affinities: *mut CUexecAffinityParam, count: c_int, flags: c_uint,
        device: c_int)
        => |call| call.create_context(Api::CtxCreate, out, device);
    cuCtxCreate_v4(out: *mut CUcontext, parameters: *mut CUctxCreateParams, flags: c_uint, device: c_int)
        => |call| call.create_context(Api::CtxCreate, out, device);
    cuCtxDestroy(context: CUcontext) => |call| call.destroy_context(context);
    cuCtxDestroy_v2(context: CUcontext) => |call| call.destroy_context(context);
    cuDevicePrimaryCtxRetain(out: *mut CUcontext, device: c_int)
        => |call| call.create_context(Api::DevicePrimaryCtxRetain, out, device);
    cuDevicePrimaryCtxRelease(device: c_int)
        => |call| call.release_primary(Api::DevicePrimaryCtxRelease, device);
    cuDevicePrimaryCtxRelease_v2(device: c_int)
        => |call| call.release_primary(Api::DevicePrimaryCtxRelease, device);
    cuDevicePrimaryCtxReset(device: c_int) => |call| call.release_primary(Api::DevicePrimaryCtxReset, device);
    cuDevicePrimaryCtxReset_v2(device: c_int)
        => |call| call.release_primary(Api::DevicePrimaryCtxReset, device);

    cuStreamCreate(out: *mut CUstream, flags: c_uint) => |call| call.create_stream(out.cast());
    cuStreamCreateWithPriority(out: *mut CUstream, flags: c_uint, priority: c_int)
        => |call| call.create_stream(out.cast());
    cuStreamDestroy(stream: CUstream)
        => |call| call.destroy(Api::StreamDestroy, HandleKind::Stream, stream.0);
    cuStreamDestroy_v2(stream: CUstream)
        => |call| call.destroy(Api::StreamDestroy, HandleKind::Stream, stream.0);
    cuModuleLoad(out: *mut CUmodule, path: *const c_char) => |call| call.load_module(out.cast());
    cuModuleLoadData(out: *mut CUmodule, image: *const c_void) => |call| call.load_module(out.cast());
    cuModuleLoadFatBinary(out: *mut CUmodule, image: *const c_void) => |call| call.load_module(out.cast());
    cuModuleLoadDataEx(out: *mut CUmodule, image: *const c_void, count: c_uint, options: *mut CUjit_option,
        values: *mut *mut c_void)
        => |call| call.load_module(out.cast());
    cuModuleUnload(module: CUmodule) => |call| call.destroy(Api::ModuleUnload, HandleKind::Module, module.0);
    cuLibraryLoadData(out: *mut CUlibrary, image: *const c_void, jit: *mut CUjit_option,
        jit_values: *mut *mut c_void, jit_count: c_uint, options: *mut CUlibraryOption,
        values: *mut *mut c_void, count: c_uint)
        => |call| call.load_library(out.cast());
    cuLibraryLoadFromFile(out: *mut CUlibrary, path: *const c_char, jit: *mut CUjit_option,
        jit_values: *mut *mut c_void, jit_count: c_uint, options: *mut CUlibraryOption,
        values: *mut *mut c_void, count: c_uint)
        => |call| call.load_library(out.cast());
    cuLibraryUnload(library: CUlibrary)
        => |call| call.destroy(Api::ModuleUnload, HandleKind::Module, library.0);

    cuDevicePrimaryCtxGetState(device: c_int, flags: *mut c_uint, active: *mut c_int);
    cuMemGetAddressRange_v2(base: *mut CUdeviceptr, size: *mut usize, pointer: CUdeviceptr);
    cuMemPoolGetAttribute(pool: CUmemoryPool, attribute: CUmemPool_attribute, out: *mut c_void);
    cuDeviceGetGraphMemAttribute(device: c_int, attribute: CUgraphMem_attribute, out: *mut c_void);
    cuThreadExchangeStreamCaptureMode(mode: *mut CUstreamCaptureMode);
    cuStreamGetCaptureInfo_v2(stream: CUstream, status: *mut CUstreamCaptureStatus, id: *mut u64,
        graph: *mut CUgraph, after: *mut *const CUgraphNode, count: *mut usize);
    cuCtxGetCurrent(out: *mut CUcontext);
    cuCtxGetDevice(out: *mut c_int);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(out: *mut CUcontext);
    cuStreamGetCtx(stream: CUstream, out: *mut CUcontext);
    cuPointerGetAttribute(out: *mut c_void, attribute: CUpointer_attribute, pointer: CUdeviceptr);
    cuDeviceGetCount(out: *mut c_int);
    cuDeviceGetName(out: *mut c_char, length: c_int, device: c_int);
    cuDeviceGetUuid(out: *mut CUuuid, device: c_int);
    cuDeviceGetUuid_v2(out: *mut CUuuid, device: c_int);
    cuDeviceTotalMem_v2(out: *mut usize, device: c_int);
}

impl Function {
    /// Whether the figures would be wrong if its calls went unseen.
    pub fn is_essential(self) -> bool {
        self.hooks().is_some()
            && ["cuMemAlloc", "cuMemFree", "cuMemCreate", "cuMemRelease", "cuGetProc"]
                .iter()
                .any(|start| self.name().starts_with(start))
    }

    /// The name that `cuGetProcAddress` takes.
    pub fn base_name(self) -> &'static str {
        self.name().split('_').next().unwrap_or_default()
    }
}
