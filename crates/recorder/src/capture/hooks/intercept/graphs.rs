//! Calls that capture, instantiate and launch graphs.

use vramtrace_format::{Address, Api, ObjectKind, Place, Stream};

use super::call::{Footprint, Intercepted, aside, raw, written};
use super::work;
use crate::driver::HandleKind;
use crate::driver::abi::*;
use crate::session::{RawCall, WorkKind};

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    /// Allocations ask whether their stream is capturing only while some capture is under way.
    pub fn begin_capture(self) -> CUresult {
        let result = (self.real)();
        if result.succeeded() {
            aside(|session| session.watch().capture_begins());
        }
        result
    }

    pub fn end_capture(self) -> CUresult {
        let result = (self.real)();
        if result.succeeded() || result == CUresult::CAPTURE_INVALIDATED {
            aside(|session| session.watch().capture_ended());
        }
        result
    }

    pub unsafe fn add_allocation_node(
        self,
        graph: CUgraph,
        parameters: *const CUDA_MEM_ALLOC_NODE_PARAMS,
    ) -> CUresult {
        self.acquire(Footprint::Stays, |_, result| {
            // SAFETY: The driver has just read and written the parameters.
            let node = result.succeeded().then(|| unsafe { &*parameters })?;
            let request = raw(
                Api::GraphAddMemAllocNode,
                Address(node.pointer.0),
                node.size,
                node.pool.location.place(),
                Stream::NONE,
            );
            Some(RawCall { related: HandleKind::Graph.key(graph.0), ..request })
        })
    }

    /// Only the nodes that allocate and free are read.
    pub unsafe fn add_node(self, graph: CUgraph, parameters: *const CUgraphNodeParams) -> CUresult {
        let (Self { driver, registers, null_stream, real }, added) = (self, || CUresult::SUCCESS);
        let result = real();
        if result.succeeded() {
            let call = Intercepted { driver, registers, null_stream, real: added };
            // SAFETY: The driver has just read the parameters, and filled in an allocation's address.
            unsafe {
                let node = &raw const (*parameters).allocation;
                match (*parameters).kind {
                    CUgraphNodeParams::ALLOCATES => _ = call.add_allocation_node(graph, node),
                    CUgraphNodeParams::FREES => _ = call.add_free_node(graph, *node.cast()),
                    _ => _ = call.edit_graph(),
                }
            }
        }
        result
    }

    pub fn add_free_node(self, graph: CUgraph, pointer: CUdeviceptr) -> CUresult {
        self.involving(
            graph,
            raw(Api::GraphAddMemFreeNode, Address(pointer.0), 0, Place::Unknown, Stream::NONE),
        )
    }

    pub unsafe fn instantiate(self, out: *mut CUgraphExec, graph: CUgraph) -> CUresult {
        self.acquire(Footprint::Changes, |session, result| {
            session.watch().graph_was_made();
            // SAFETY: Passed on from the caller.
            let key = HandleKind::GraphExecutable.key(unsafe { written(result, out) }.0);
            let executable =
                raw(Api::GraphInstantiate, key, 1, Place::Objects(ObjectKind::GraphExecutable), Stream::NONE);
            result
                .looked_for_memory()
                .then_some(RawCall { related: HandleKind::Graph.key(graph.0), ..executable })
        })
    }

    pub fn update(self, executable: CUgraphExec, graph: CUgraph) -> CUresult {
        let key = HandleKind::GraphExecutable.key(executable.0);
        self.involving(graph, raw(Api::GraphExecUpdate, key, 0, Place::Unknown, Stream::NONE))
    }

    pub fn launch(self, executable: CUgraphExec, stream: CUstream) -> CUresult {
        let stream = stream.or(self.null_stream);
        work::count(WorkKind::GraphLaunch);
        let launch =
            raw(Api::GraphLaunch, HandleKind::GraphExecutable.key(executable.0), 0, Place::Unknown, stream);
        self.acquire(Footprint::Stays, |_, result| result.succeeded().then_some(launch))
    }

    fn involving(self, graph: CUgraph, request: RawCall) -> CUresult {
        let related = HandleKind::Graph.key(graph.0);
        self.acquire(Footprint::Stays, |_, result| {
            result.succeeded().then_some(RawCall { related, ..request })
        })
    }
}
