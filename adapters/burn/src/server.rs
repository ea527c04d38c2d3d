//! cubecl's CUDA server, which owns the pools, with a look at each block that it places.

use std::sync::Arc;

use cubecl::cuda::CudaRuntime;
use cubecl::ir::ElemType;
use cubecl_common::bytes::Bytes as HostBytes;
use cubecl_common::device::{DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl_common::future::DynFut;
use cubecl_common::profile::ProfileDuration;
use cubecl_common::stream_id::StreamId;
use cubecl_runtime::allocator::PitchedMemoryLayoutPolicy;
use cubecl_runtime::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::memory_management::{ManagedMemoryHandle, MemoryAllocationMode, MemoryUsage};
use cubecl_runtime::runtime::Runtime;
use cubecl_runtime::server::*;
use cubecl_runtime::storage::{ComputeStorage, ManagedResource};
use vramtrace_format::{Address, Bytes, DeviceIndex, HookProblem};
use vramtrace_recorder::capture::frameworks::adapter;
use vramtrace_recorder::linked;

use crate::block::{self, BlockWatch};
use crate::journal::{self, CUBECL, LiveBlock, Pool, Requester};
use crate::{origins, upkeep};

type CudaServer = <CudaRuntime as Runtime>::Server;
type Resource = <<CudaServer as ComputeServer>::Storage as ComputeStorage>::Resource;
type Fallible<T = ()> = Result<T, ServerError>;

const BLOCKS_BETWEEN_CHECKS: u64 = 64;

/// Runs on whichever thread asks for a block.
pub struct LayoutPolicy(PitchedMemoryLayoutPolicy);

impl MemoryLayoutPolicy for LayoutPolicy {
    fn apply(&self, stream: StreamId, wanted: &[MemoryLayoutDescriptor]) -> (Handle, Vec<MemoryLayout>) {
        let (handle, layouts) = self.0.apply(stream, wanted);
        if adapter::is_followed(CUBECL) {
            origins::note_request(BlockWatch::new(&handle.memory), stream);
        }
        (handle, layouts)
    }
}

pub struct Server {
    real: CudaServer,
    utilities: Arc<ServerUtilities<Self>>,
    device: DeviceIndex,
    pools: u64,
    blocks_placed: u64,
}

impl std::fmt::Debug for Server {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.real.fmt(formatter)
    }
}

impl DeviceService for Server {
    fn init(device: DeviceId) -> Self {
        if linked::is_on() && block::layout_is_known() {
            adapter::follow(CUBECL);
        } else if linked::is_on() {
            adapter::stand_down(CUBECL, HookProblem::UnknownVersion);
        }
        let real = CudaServer::init(device);
        let ServerUtilities { properties, logger, .. } = &*ComputeServer::utilities(&real);
        let policy = LayoutPolicy(PitchedMemoryLayoutPolicy::new(properties.memory.alignment as usize));
        Self {
            real,
            utilities: Arc::new(ServerUtilities::new(properties.clone(), logger.clone(), (), policy)),
            device: DeviceIndex(device.index_id.into()),
            pools: CubeClRuntimeConfig::get().streaming.max_streams.into(),
            blocks_placed: 0,
        }
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        self.utilities.clone()
    }
}

impl Server {
    /// Records the block that `place` gives an address to.
    fn watch_placing<T>(&mut self, handle: Handle, place: impl FnOnce(&mut CudaServer, Handle) -> T) -> T {
        if !adapter::is_followed(CUBECL) {
            return place(&mut self.real, handle);
        }
        let (watch, binding) = (BlockWatch::new(&handle.memory), handle.clone().binding());
        let (size, stream) = (Bytes(binding.size), binding.stream);
        let requester = journal::lock().take_requester(watch.key());
        let refusal = RefusalIfDropped { device: self.device, size, requester: &requester };
        let outcome = place(&mut self.real, handle);
        std::mem::forget(refusal);
        if let Some(resource) = self.real.get_resource(binding, stream).ok().filter(|_| size.0 > 0) {
            let address = Address(resource.resource().ptr);
            journal::lock().allocated(LiveBlock { watch, pool: self.pool(stream), address, size }, requester);
        }
        if self.blocks_placed.is_multiple_of(BLOCKS_BETWEEN_CHECKS) {
            let _ = self.memory_usage(stream);
        }
        self.blocks_placed += 1;
        outcome
    }

    fn pool(&self, stream: StreamId) -> Pool {
        Pool { device: self.device, stream_index: stream.value % self.pools }
    }
}

/// cubecl panics when it cannot place a block.
struct RefusalIfDropped<'a> {
    device: DeviceIndex,
    size: Bytes,
    requester: &'a Requester,
}

impl Drop for RefusalIfDropped<'_> {
    fn drop(&mut self) {
        upkeep::catch_up();
        adapter::refused(CUBECL, self.device, self.size, self.requester.origin());
    }
}

macro_rules! pass_on {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name(&mut self, $($argument: $type),*) $(-> $result)? {
            self.real.$name($($argument),*)
        })*
    };
}

impl ComputeServer for Server {
    type Kernel = <CudaServer as ComputeServer>::Kernel;
    type Info = ();
    type MemoryLayoutPolicy = LayoutPolicy;
    type Storage = <CudaServer as ComputeServer>::Storage;

    fn initialize_memory(&mut self, memory: ManagedMemoryHandle, size: u64, stream: StreamId) {
        let handle = Handle::from_memory(memory, stream, size);
        self.watch_placing(handle, |real, handle| real.initialize_memory(handle.memory, size, stream));
    }

    /// Also checks the journal against the answer. Other threads can only lower the total meanwhile.
    fn memory_usage(&mut self, stream: StreamId) -> Fallible<MemoryUsage> {
        let pool = self.pool(stream);
        let before = journal::lock().bytes_in_use(pool);
        let usage = self.real.memory_usage(stream)?;
        let after = journal::lock().bytes_in_use(pool);
        if adapter::is_followed(CUBECL) && !(after..=before).contains(&usage.bytes_in_use) {
            adapter::stand_down(CUBECL, HookProblem::Mismatch);
        }
        Ok(usage)
    }

    fn memory_cleanup(&mut self, stream: StreamId) {
        // The tensors in a slab have to be recorded before the slab is freed.
        upkeep::catch_up();
        self.real.memory_cleanup(stream);
    }

    fn logger(&self) -> Arc<ServerLogger> {
        self.real.logger()
    }

    fn utilities(&self) -> Arc<ServerUtilities<Self>> {
        self.utilities.clone()
    }

    #[allow(unsafe_code)]
    unsafe fn launch(
        &mut self,
        kernel: Self::Kernel,
        count: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
        stream: StreamId,
    ) {
        // SAFETY: The caller's own arguments.
        unsafe { self.real.launch(kernel, count, arguments, mode, stream) }
    }

    pass_on! {
        fn staging(sizes: &[usize], stream: StreamId) -> Fallible<Vec<HostBytes>>;
        fn read(copies: Vec<CopyDescriptor>, stream: StreamId) -> DynFut<Fallible<Vec<HostBytes>>>;
        fn write(copies: Vec<(CopyDescriptor, HostBytes)>, stream: StreamId);
        fn sync(stream: StreamId) -> DynFut<Fallible>;
        fn get_resource(binding: Binding, stream: StreamId) -> Fallible<ManagedResource<Resource>>;
        fn flush(stream: StreamId) -> Fallible;
        fn start_profile(stream: StreamId) -> Fallible<ProfilingToken>;
        fn end_profile(stream: StreamId, token: ProfilingToken) -> Result<ProfileDuration, ProfileError>;
        fn allocation_mode(mode: MemoryAllocationMode, stream: StreamId);
    }
}

impl ServerCommunication for Server {
    const SERVER_COMM_ENABLED: bool = CudaServer::SERVER_COMM_ENABLED;

    fn recv(&mut self, handle: Handle, element: ElemType, stream: StreamId, from: DeviceId) -> Fallible {
        self.watch_placing(handle, |real, handle| real.recv(handle, element, stream, from))
    }

    pass_on! {
        fn sync_collective(stream: StreamId) -> Fallible;
        fn comm_init(devices: Vec<DeviceId>) -> Fallible;
        fn send(copy: CopyDescriptor, element: ElemType, stream: StreamId, to: DeviceId) -> Fallible;
        fn all_reduce(
            from: Binding,
            to: Binding,
            element: ElemType,
            stream: StreamId,
            operation: ReduceOperation,
            devices: Vec<DeviceId>
        ) -> Fallible;
    }
}
