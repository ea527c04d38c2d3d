//! Every driver function that the recorder hooks: its signature, and what a call to it means.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use vramtrace_format::{Address, Api, Stream};

use super::declare::hooks;
use super::intercept::{End, Intercepted};
use crate::driver::abi::*;
use crate::driver::arrays::*;
use crate::driver::function_table::function_table;
use crate::driver::{Driver, HandleKind, Image, coverage};
use crate::session::{Touch, WorkKind};
use crate::stack::Registers;

/// A process can load several copies of the driver, such as a compatibility one beside the
/// system's. Each gets a slot, and a set of hooks that forwards to that slot.
pub const DRIVER_SLOTS: usize = 4;

/// Lookups for older versions get functions with 32-bit sizes, which no 64-bit program uses.
const FIRST_64_BIT_VERSION: c_int = 3020;

/// All zeros at first, so that the auditing copy can fill it in before its twin is relocated.
pub static SLOTS: [Slot; DRIVER_SLOTS] =
    [const { Slot { driver: Driver::unloaded(), real: RealFunctions::empty() } }; _];

pub struct Slot {
    pub driver: Driver,
    /// The driver's own code, to which the hooks forward.
    pub real: RealFunctions,
}

hooks! {
    cuInit(flags: c_uint) => |call| call.init();
    cuGetProcAddress(name: *const c_char, out: *mut *mut c_void, version: c_int, flags: u64)
        => |call| swap_for_hook((call.real)(), name, out, version);
    cuGetProcAddress_v2(name: *const c_char, out: *mut *mut c_void, version: c_int, flags: u64,
        status: *mut CUdriverProcAddressQueryResult)
        => |call| swap_for_hook((call.real)(), name, out, version);

    cuMemAlloc_v2(out: *mut CUdeviceptr, size: usize)
        => |call| call.allocate_in_context(Api::MemAlloc, out, size);
    cuMemAllocManaged(out: *mut CUdeviceptr, size: usize, flags: c_uint)
        => |call| call.allocate_in_context(Api::MemAllocManaged, out, size);
    cuMemAllocPitch_v2(out: *mut CUdeviceptr, pitch: *mut usize, width: usize, height: usize, element: c_uint)
        => |call| call.allocate_pitched(out, pitch, width, height);
    cuMemFree_v2(pointer: CUdeviceptr) => |call| call.free(Api::MemFree, Address(pointer.0));

    cuMemAllocAsync / cuMemAllocAsync_ptsz(out: *mut CUdeviceptr, size: usize, stream: CUstream)
        => |call| call.allocate_on_stream(out, size, None, stream);
    cuMemAllocFromPoolAsync / cuMemAllocFromPoolAsync_ptsz(out: *mut CUdeviceptr, size: usize, pool: CUmemoryPool, stream: CUstream)
        => |call| call.allocate_on_stream(out, size, Some(pool), stream);
    cuMemFreeAsync / cuMemFreeAsync_ptsz(pointer: CUdeviceptr, stream: CUstream)
        => |call| call.free_on_stream(pointer, stream);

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
        => |call| call.create_pool(out, properties);
    cuDeviceGetDefaultMemPool(out: *mut CUmemoryPool, device: c_int)
        => |call| call.learn_pool(out, || (CUmemLocation::device(device), CUmemAllocationType::PINNED));
    cuDeviceGetMemPool(out: *mut CUmemoryPool, device: c_int)
        => |call| call.learn_pool(out, || (CUmemLocation::device(device), CUmemAllocationType::PINNED));
    cuMemGetDefaultMemPool(out: *mut CUmemoryPool, location: *mut CUmemLocation, kind: CUmemAllocationType)
        => |call| call.learn_pool(out, || (*location, kind));
    cuMemGetMemPool(out: *mut CUmemoryPool, location: *mut CUmemLocation, kind: CUmemAllocationType)
        => |call| call.learn_pool(out, || (*location, kind));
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

    cuStreamBeginCapture / cuStreamBeginCapture_ptsz(stream: CUstream) => |call| call.begin_capture();
    cuStreamBeginCapture_v2 / cuStreamBeginCapture_v2_ptsz(stream: CUstream, mode: CUstreamCaptureMode) => |call| call.begin_capture();
    cuStreamBeginCaptureToGraph / cuStreamBeginCaptureToGraph_ptsz(stream: CUstream, graph: CUgraph, after: *const CUgraphNode,
        edges: *const CUgraphEdgeData, count: usize, mode: CUstreamCaptureMode)
        => |call| call.begin_capture();
    cuStreamEndCapture / cuStreamEndCapture_ptsz(stream: CUstream, out: *mut CUgraph) => |call| call.end_capture();
    cuGraphAddMemAllocNode(out: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        parameters: *mut CUDA_MEM_ALLOC_NODE_PARAMS)
        => |call| call.add_allocation_node(graph, parameters);
    cuGraphAddMemFreeNode(out: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        pointer: CUdeviceptr)
        => |call| call.add_free_node(graph, pointer);
    cuGraphAddNode(out: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        parameters: *mut CUgraphNodeParams)
        => |call| call.add_node(graph, parameters);
    cuGraphAddNode_v2(out: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode,
        edges: *const CUgraphEdgeData, count: usize, parameters: *mut CUgraphNodeParams)
        => |call| call.add_node(graph, parameters);
    cuGraphAddNode_v3(out: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode,
        edges: *const CUgraphEdgeData, count: usize, parameters: *mut CUgraphNodeParams)
        => |call| call.add_node(graph, parameters);
    cuGraphInstantiate(out: *mut CUgraphExec, graph: CUgraph, culprit: *mut CUgraphNode, log: *mut c_char,
        length: usize)
        => |call| call.instantiate(out, graph);
    cuGraphInstantiate_v2(out: *mut CUgraphExec, graph: CUgraph, culprit: *mut CUgraphNode, log: *mut c_char,
        length: usize)
        => |call| call.instantiate(out, graph);
    cuGraphInstantiateWithFlags(out: *mut CUgraphExec, graph: CUgraph, flags: LongFlags)
        => |call| call.instantiate(out, graph);
    cuGraphInstantiateWithParams / cuGraphInstantiateWithParams_ptsz(out: *mut CUgraphExec, graph: CUgraph,
        parameters: *mut CUDA_GRAPH_INSTANTIATE_PARAMS)
        => |call| call.instantiate(out, graph);
    cuGraphExecUpdate(executable: CUgraphExec, graph: CUgraph, culprit: *mut CUgraphNode,
        outcome: *mut CUgraphExecUpdateResult)
        => |call| call.update(executable, graph);
    cuGraphExecUpdate_v2(executable: CUgraphExec, graph: CUgraph, outcome: *mut CUgraphExecUpdateResultInfo)
        => |call| call.update(executable, graph);
    cuGraphLaunch / cuGraphLaunch_ptsz(executable: CUgraphExec, stream: CUstream)
        => |call| call.launch(executable, stream);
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

    cuLaunchKernel / cuLaunchKernel_ptsz(kernel: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared: c_uint, stream: CUstream,
        arguments: *mut *mut c_void, extra: *mut *mut c_void)
        => |call| call.launch_kernel(kernel, || stream, arguments, extra);
    cuLaunchCooperativeKernel / cuLaunchCooperativeKernel_ptsz(kernel: CUfunction, grid_x: c_uint, grid_y: c_uint,
        grid_z: c_uint, block_x: c_uint, block_y: c_uint, block_z: c_uint, shared: c_uint, stream: CUstream,
        arguments: *mut *mut c_void)
        => |call| call.launch_kernel(kernel, || stream, arguments, null_mut());
    cuLaunchKernelEx / cuLaunchKernelEx_ptsz(config: *const CUlaunchConfig, kernel: CUfunction,
        arguments: *mut *mut c_void, extra: *mut *mut c_void)
        => |call| call.launch_kernel(kernel, || (*config).stream, arguments, extra);

    cuMemcpy / cuMemcpy_ptds(to: CUdeviceptr, from: CUdeviceptr, size: usize)
        => |call| call.copy(None, End::Either(to.0), End::Either(from.0), size);
    cuMemcpyAsync / cuMemcpyAsync_ptsz(to: CUdeviceptr, from: CUdeviceptr, size: usize, stream: CUstream)
        => |call| call.copy(Some(stream), End::Either(to.0), End::Either(from.0), size);
    cuMemcpyHtoD_v2 / cuMemcpyHtoD_v2_ptds(to: CUdeviceptr, from: *const c_void, size: usize)
        => |call| call.copy(None, End::Device(to.0), End::Host(from as u64), size);
    cuMemcpyHtoDAsync_v2 / cuMemcpyHtoDAsync_v2_ptsz(to: CUdeviceptr, from: *const c_void, size: usize, stream: CUstream)
        => |call| call.copy(Some(stream), End::Device(to.0), End::Host(from as u64), size);
    cuMemcpyDtoH_v2 / cuMemcpyDtoH_v2_ptds(to: *mut c_void, from: CUdeviceptr, size: usize)
        => |call| call.copy(None, End::Host(to as u64), End::Device(from.0), size);
    cuMemcpyDtoHAsync_v2 / cuMemcpyDtoHAsync_v2_ptsz(to: *mut c_void, from: CUdeviceptr, size: usize, stream: CUstream)
        => |call| call.copy(Some(stream), End::Host(to as u64), End::Device(from.0), size);
    cuMemcpyDtoD_v2 / cuMemcpyDtoD_v2_ptds(to: CUdeviceptr, from: CUdeviceptr, size: usize)
        => |call| call.copy(None, End::Device(to.0), End::Device(from.0), size);
    cuMemcpyDtoDAsync_v2 / cuMemcpyDtoDAsync_v2_ptsz(to: CUdeviceptr, from: CUdeviceptr, size: usize, stream: CUstream)
        => |call| call.copy(Some(stream), End::Device(to.0), End::Device(from.0), size);
    cuMemcpyPeer / cuMemcpyPeer_ptds(to: CUdeviceptr, to_context: CUcontext, from: CUdeviceptr,
        from_context: CUcontext, size: usize)
        => |call| call.copy(None, End::Device(to.0), End::Device(from.0), size);
    cuMemcpyPeerAsync / cuMemcpyPeerAsync_ptsz(to: CUdeviceptr, to_context: CUcontext, from: CUdeviceptr,
        from_context: CUcontext, size: usize, stream: CUstream)
        => |call| call.copy(Some(stream), End::Device(to.0), End::Device(from.0), size);
    cuMemcpy2D_v2 / cuMemcpy2D_v2_ptds | cuMemcpy2DUnaligned_v2 / cuMemcpy2DUnaligned_v2_ptds(copy: *const CUDA_MEMCPY2D)
        => |call| call.copy_rectangle(None, copy);
    cuMemcpy2DAsync_v2 / cuMemcpy2DAsync_v2_ptsz(copy: *const CUDA_MEMCPY2D, stream: CUstream)
        => |call| call.copy_rectangle(Some(stream), copy);

    cuMemsetD8_v2 / cuMemsetD8_v2_ptds | cuMemsetD16_v2 / cuMemsetD16_v2_ptds
        | cuMemsetD32_v2 / cuMemsetD32_v2_ptds(to: Word, value: Word, count: Word)
        => |call| call.fill(CUstream(0), to);
    cuMemsetD8Async / cuMemsetD8Async_ptsz | cuMemsetD16Async / cuMemsetD16Async_ptsz
        | cuMemsetD32Async / cuMemsetD32Async_ptsz(to: Word, value: Word, count: Word, stream: Word)
        => |call| call.fill(CUstream(stream.0), to);
    cuMemsetD2D8_v2 / cuMemsetD2D8_v2_ptds | cuMemsetD2D16_v2 / cuMemsetD2D16_v2_ptds
        | cuMemsetD2D32_v2 / cuMemsetD2D32_v2_ptds(to: Word, pitch: Word, value: Word, width: Word, height: Word)
        => |call| call.fill(CUstream(0), to);
    cuMemsetD2D8Async / cuMemsetD2D8Async_ptsz | cuMemsetD2D16Async / cuMemsetD2D16Async_ptsz
        | cuMemsetD2D32Async / cuMemsetD2D32Async_ptsz(to: Word, pitch: Word, value: Word, width: Word, height: Word,
        stream: Word)
        => |call| call.fill(CUstream(stream.0), to);
    cuStreamWaitValue32 / cuStreamWaitValue32_ptsz | cuStreamWaitValue32_v2 / cuStreamWaitValue32_v2_ptsz
        | cuStreamWaitValue64 / cuStreamWaitValue64_ptsz | cuStreamWaitValue64_v2 / cuStreamWaitValue64_v2_ptsz
        | cuStreamWriteValue32 / cuStreamWriteValue32_ptsz | cuStreamWriteValue32_v2 / cuStreamWriteValue32_v2_ptsz
        | cuStreamWriteValue64 / cuStreamWriteValue64_ptsz | cuStreamWriteValue64_v2 / cuStreamWriteValue64_v2_ptsz
        (stream: Word, address: Word, value: Word, flags: Word)
        => |call| call.signal(CUstream(stream.0), address, value);

    cuIpcGetMemHandle | cuMemPoolExportPointer(out: Word, address: Word) => |call| call.hand_on(Touch::Export, address);
    cuMemGetHandleForAddressRange(out: Word, address: Word, size: Word, kind: Word, flags: Word)
        => |call| call.hand_on(Touch::Export, address);
    cuTensorMapReplaceAddress(map: Word, address: Word) => |call| call.hand_on(Touch::Describe, address);
    cuTensorMapEncodeTiled(a: Word, b: Word, c: Word, address: Word, e: Word, f: Word,
        g: Word, h: Word, i: Word, j: Word, k: Word, l: Word)
        => |call| call.hand_on(Touch::Describe, address);
    cuTensorMapEncodeIm2col(a: Word, b: Word, c: Word, address: Word, e: Word, f: Word,
        g: Word, h: Word, i: Word, j: Word, k: Word, l: Word, m: Word, n: Word, o: Word)
        => |call| call.hand_on(Touch::Describe, address);
    cuTensorMapEncodeIm2colWide(a: Word, b: Word, c: Word, address: Word, e: Word, f: Word,
        g: Word, h: Word, i: Word, j: Word, k: Word, l: Word, m: Word, n: Word, o: Word, p: Word)
        => |call| call.hand_on(Touch::Describe, address);
    cuTexRefSetAddress_v2 | cuTexRefSetAddress2D_v3(a: Word, b: Word, address: Word, d: Word)
        => |call| call.hand_on(Touch::Describe, address);
    cuTexObjectCreate(out: Word, resource: Word, texture: Word, view: Word)
        => |call| call.create_texture(resource.0 as *const CUDA_RESOURCE_DESC);

    // These are rare, so their arguments are not read. Each counts as a use of every live block.
    cuLaunch | cuMemcpy3D_v2 / cuMemcpy3D_v2_ptds | cuMemcpy3DPeer / cuMemcpy3DPeer_ptds(a: Word)
        => |call| call.touch_anything();
    cuMemcpy3DAsync_v2 / cuMemcpy3DAsync_v2_ptsz | cuMemcpy3DPeerAsync / cuMemcpy3DPeerAsync_ptsz(a: Word, b: Word)
        => |call| call.touch_anything();
    cuLaunchGrid | cuLaunchCooperativeKernelMultiDevice
        | cuMemcpy3DWithAttributesAsync / cuMemcpy3DWithAttributesAsync_ptsz(a: Word, b: Word, c: Word)
        => |call| call.touch_anything();
    cuLaunchGridAsync | cuMemExportToShareableHandle | cuMemcpyAtoD_v2 / cuMemcpyAtoD_v2_ptds
        | cuMemcpyDtoA_v2 / cuMemcpyDtoA_v2_ptds | cuMemcpy3DBatchAsync_v2 / cuMemcpy3DBatchAsync_v2_ptsz
        | cuStreamBatchMemOp / cuStreamBatchMemOp_ptsz | cuStreamBatchMemOp_v2 / cuStreamBatchMemOp_v2_ptsz
        (a: Word, b: Word, c: Word, d: Word)
        => |call| call.touch_anything();
    cuMulticastBindAddr | cuMemcpy3DBatchAsync / cuMemcpy3DBatchAsync_ptsz
        | cuMemcpyWithAttributesAsync / cuMemcpyWithAttributesAsync_ptsz
        | cuMemBatchDecompressAsync / cuMemBatchDecompressAsync_ptsz(a: Word, b: Word, c: Word, d: Word, e: Word)
        => |call| call.touch_anything();
    cuMulticastBindAddr_v2(a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) => |call| call.touch_anything();
    cuMemcpyBatchAsync_v2 / cuMemcpyBatchAsync_v2_ptsz(a: Word, b: Word, c: Word, d: Word, e: Word,
        f: Word, g: Word, h: Word)
        => |call| call.touch_anything();
    cuMemcpyBatchAsync / cuMemcpyBatchAsync_ptsz(a: Word, b: Word, c: Word, d: Word, e: Word,
        f: Word, g: Word, h: Word, i: Word)
        => |call| call.touch_anything();

    cuGraphClone | cuGraphNodeSetParams | cuGraphKernelNodeSetParams | cuGraphKernelNodeSetParams_v2
        | cuGraphMemcpyNodeSetParams | cuGraphMemsetNodeSetParams | cuGraphBatchMemOpNodeSetParams(a: Word, b: Word)
        => |call| call.edit_graph();
    cuGraphExecNodeSetParams | cuGraphExecKernelNodeSetParams | cuGraphExecKernelNodeSetParams_v2
        | cuGraphExecBatchMemOpNodeSetParams | cuGraphExecChildGraphNodeSetParams(a: Word, b: Word, c: Word)
        => |call| call.edit_graph();
    cuGraphExecMemcpyNodeSetParams | cuGraphExecMemsetNodeSetParams(a: Word, b: Word, c: Word, d: Word)
        => |call| call.edit_graph();
    cuGraphAddKernelNode | cuGraphAddKernelNode_v2 | cuGraphAddChildGraphNode
        | cuGraphAddBatchMemOpNode(a: Word, b: Word, c: Word, d: Word, e: Word)
        => |call| call.edit_graph();
    cuGraphAddMemcpyNode | cuGraphAddMemsetNode(a: Word, b: Word, c: Word, d: Word, e: Word, f: Word)
        => |call| call.edit_graph();

    cuCtxSynchronize() => |call| call.work(WorkKind::Synchronisation);
    cuCtxSynchronize_v2(context: CUcontext) => |call| call.work(WorkKind::Synchronisation);
    cuStreamSynchronize / cuStreamSynchronize_ptsz(stream: CUstream) => |call| call.work(WorkKind::Synchronisation);
    cuEventSynchronize(event: CUevent) => |call| call.work(WorkKind::Synchronisation);

    cuGreenCtxCreate(out: *mut CUgreenCtx, resources: CUdevResourceDesc, device: c_int, flags: c_uint)
        => |call| call.create_green_context(out, device);
    cuGreenCtxDestroy(green: CUgreenCtx) => |call| call.destroy_green_context(green);
    cuGreenCtxStreamCreate(out: *mut CUstream, green: CUgreenCtx, flags: c_uint, priority: c_int)
        => |call| call.create_green_stream(out, green);

    cuEventCreate(out: *mut CUevent, flags: c_uint) => |call| call.create_event(out);
    cuIpcOpenEventHandle(out: *mut CUevent, handle: CUipcEventHandle) => |call| call.create_event(out);
    cuEventDestroy(event: CUevent) => |call| call.destroy_event(event);
    cuEventDestroy_v2(event: CUevent) => |call| call.destroy_event(event);

    cuStreamCreate(out: *mut CUstream, flags: c_uint) => |call| call.create_stream(out.cast());
    cuStreamCreateWithPriority(out: *mut CUstream, flags: c_uint, priority: c_int)
        => |call| call.create_stream(out.cast());
    cuStreamDestroy(stream: CUstream)
        => |call| call.destroy(Api::StreamDestroy, HandleKind::Stream, stream.0);
    cuStreamDestroy_v2(stream: CUstream)
        => |call| call.destroy(Api::StreamDestroy, HandleKind::Stream, stream.0);
    cuModuleLoad(out: *mut CUmodule, path: *const c_char) => |call| call.load_module(out.cast(), Image::File(path));
    cuModuleLoadData(out: *mut CUmodule, image: *const c_void)
        => |call| call.load_module(out.cast(), Image::InMemory(image));
    cuModuleLoadFatBinary(out: *mut CUmodule, image: *const c_void)
        => |call| call.load_module(out.cast(), Image::InMemory(image));
    cuModuleLoadDataEx(out: *mut CUmodule, image: *const c_void, count: c_uint, options: *mut CUjit_option,
        values: *mut *mut c_void)
        => |call| call.load_module(out.cast(), Image::InMemory(image));
    cuModuleUnload(module: CUmodule) => |call| call.destroy(Api::ModuleUnload, HandleKind::Module, module.0);
    cuLibraryLoadData(out: *mut CUlibrary, image: *const c_void, jit: *mut CUjit_option,
        jit_values: *mut *mut c_void, jit_count: c_uint, options: *mut CUlibraryOption,
        values: *mut *mut c_void, count: c_uint)
        => |call| call.load_library(out.cast(), Image::InMemory(image));
    cuLibraryLoadFromFile(out: *mut CUlibrary, path: *const c_char, jit: *mut CUjit_option,
        jit_values: *mut *mut c_void, jit_count: c_uint, options: *mut CUlibraryOption,
        values: *mut *mut c_void, count: c_uint)
        => |call| call.load_library(out.cast(), Image::File(path));
    cuLibraryUnload(library: CUlibrary)
        => |call| call.destroy(Api::ModuleUnload, HandleKind::Module, library.0);
}

/// The hook that stands in for the driver function at `address`.
pub fn hook_for(address: usize) -> Option<usize> {
    let loaded = SLOTS.iter().enumerate().filter(|(_, slot)| slot.driver.bias() != 0);
    loaded.filter(|_| address != 0).find_map(|(index, slot)| {
        let function = Hooked::ALL.into_iter().find(|function| slot.real.get(*function) == address)?;
        Some(function.hooks()[index])
    })
}

fn is_hook(address: usize) -> bool {
    Hooked::ALL.into_iter().any(|function| function.hooks().contains(&address))
}

/// Replaces the function that `cuGetProcAddress` found by its hook. It goes by address, not by name:
/// the driver has picked the variant, and returns the same address that it exports.
///
/// # Safety
///
/// The arguments and `result` must be those of the call.
unsafe fn swap_for_hook(
    result: CUresult,
    name: *const c_char,
    out: *mut *mut c_void,
    version: c_int,
) -> CUresult {
    if !result.succeeded() || out.is_null() || name.is_null() {
        return result;
    }
    // SAFETY: The driver has just read `name` and written `out`.
    let (name, found) = unsafe { (CStr::from_ptr(name).to_bytes(), &mut *out) };
    let address = *found as usize;
    if let Some(hook) = hook_for(address) {
        *found = hook as *mut c_void;
    } else if address != 0 && version >= FIRST_64_BIT_VERSION && !is_hook(address) {
        coverage::note_unhooked(name);
        let is_variant_of =
            |function: Hooked| function.name().split('_').next().map(str::as_bytes) == Some(name);
        let gives_work =
            [&b"cuLaunch"[..], b"cuMemcpy", b"cuMemset"].iter().any(|start| name.starts_with(start));
        if gives_work && Hooked::ALL.into_iter().any(is_variant_of) {
            coverage::note_unhooked_use();
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_essential_functions_are_the_hooked_ones_that_allocate_free_or_look_up() {
        let starts = ["cuMemAlloc", "cuMemFree", "cuMemCreate", "cuMemRelease", "cuGetProc"];
        let names = Hooked::ALL.into_iter().filter_map(|function| function.name().split('_').next());
        let essential = names.filter(|name| starts.iter().any(|start| name.starts_with(start)));
        assert_eq!(BTreeSet::from_iter(essential), BTreeSet::from(coverage::ESSENTIAL));
    }
}
