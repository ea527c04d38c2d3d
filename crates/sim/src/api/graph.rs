//! Stream capture and graphs.

use super::Out;
use super::memory::Properties;
use crate::error::{Error, Result};
use crate::model::{CaptureMode, Handle, Location, Simulator};

const AUTO_FREE_ON_LAUNCH: u64 = 1;
const DEVICE_LAUNCH: u64 = 4;
const GRAPH_MEMORY_USED: u32 = 0;
const GRAPH_MEMORY_RESERVED: u32 = 2;

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
pub struct AllocationNode {
    pool: Properties,
    rest_of_pool_and_access: [u64; 11],
    size: u64,
    address: u64,
}

/// The start of `CUgraphNodeParams`. A node that frees has its address where `node` begins.
#[repr(C)]
pub struct AnyNode {
    kind: u32,
    reserved: [u32; 3],
    node: AllocationNode,
}

impl AnyNode {
    const ALLOCATES: u32 = 10;
    const FREES: u32 = 11;
}

fn add_allocation(sim: &mut Simulator, graph: Handle, node: &mut AllocationNode) -> Result {
    let Location::Device(device) = node.pool.location(sim)? else { return Err(Error::InvalidValue) };
    sim.add_allocation_node(graph, device, node.size).map(|address| node.address = address)
}

fn add_node(sim: &mut Simulator, graph: Handle, parameters: Option<&mut AnyNode>) -> Result<Handle> {
    let AnyNode { kind, node, .. } = parameters.ok_or(Error::InvalidValue)?;
    match *kind {
        AnyNode::ALLOCATES => add_allocation(sim, graph, node)?,
        AnyNode::FREES => {
            // SAFETY: The node is aligned for an address, and starts with plain integers.
            let address = unsafe { std::ptr::from_mut(node).cast::<u64>().read() };
            sim.add_free_node(graph, address)?
        }
        _ => _ = sim.node_count(graph)?,
    }
    Ok(sim.new_handle())
}

/// A `CUstreamCaptureStatus`, and the graph.
fn status(capture: Result<Option<Handle>>) -> Result<(u32, Handle)> {
    match capture {
        Err(Error::CaptureInvalidated) => Ok((2, Handle(0))),
        capture => capture.map(|graph| (graph.is_some().into(), graph.unwrap_or_default())),
    }
}

exports! {
    fn cuStreamBeginCapture_v2 / cuStreamBeginCapture_v2_ptsz(stream: Handle, mode: u32) |sim, stream| {
        sim.begin_capture(stream, CaptureMode::new(mode)?)
    }
    fn cuStreamEndCapture / cuStreamEndCapture_ptsz(stream: Handle, out: Out<Handle>) |sim, stream| {
        out.set_with(|| sim.end_capture(stream))
    }
    fn cuStreamIsCapturing / cuStreamIsCapturing_ptsz(stream: Handle, out: Out<u32>) |sim, stream| {
        out.set(status(sim.capturing_graph(stream))?.0)
    }
    fn cuStreamGetCaptureInfo_v2 / cuStreamGetCaptureInfo_v2_ptsz(
        stream: Handle, out: Out<u32>, id: Out<usize>, graph: Out<Handle>, _after: usize, count: Out<usize>
    ) |sim, stream| {
        let (status, handle) = status(sim.capturing_graph(stream))?;
        // Only the status is required.
        let _ = (id.set(handle.0), graph.set(handle), count.set(0));
        out.set(status)
    }
    fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut u32>) {
        let mode = mode.ok_or(Error::InvalidValue)?;
        *mode = CaptureMode::new(*mode)?.exchange() as u32;
        Ok(())
    }
    fn cuGraphCreate(out: Out<Handle>, _flags: u32) |sim| {
        out.set_with(|| Ok(sim.create_graph()))
    }
    fn cuGraphDestroy(graph: Handle) |sim| {
        sim.destroy_graph(graph)
    }
    fn cuGraphAddMemAllocNode(out: Out<Handle>, graph: Handle, _after: usize, _count: usize, node: Option<&mut AllocationNode>) |sim| {
        add_allocation(sim, graph, node.ok_or(Error::InvalidValue)?).and_then(|()| out.set(sim.new_handle()))
    }
    fn cuGraphAddNode(out: Out<Handle>, graph: Handle, _after: usize, _count: usize, node: Option<&mut AnyNode>) |sim| {
        out.set_with(|| add_node(sim, graph, node))
    }
    fn cuGraphAddNode_v2(out: Out<Handle>, graph: Handle, _after: usize, _edges: usize, _count: usize, node: Option<&mut AnyNode>) |sim| {
        out.set_with(|| add_node(sim, graph, node))
    }
    fn cuGraphAddNode_v3(out: Out<Handle>, graph: Handle, _after: usize, _edges: usize, _count: usize, node: Option<&mut AnyNode>) |sim| {
        out.set_with(|| add_node(sim, graph, node))
    }
    fn cuGraphAddMemFreeNode(out: Out<Handle>, graph: Handle, _after: usize, _count: usize, address: u64) |sim| {
        sim.add_free_node(graph, address).and_then(|()| out.set(sim.new_handle()))
    }
    fn cuGraphInstantiateWithFlags(out: Out<Handle>, graph: Handle, flags: u64) |sim| {
        if flags & AUTO_FREE_ON_LAUNCH != 0 && flags & DEVICE_LAUNCH != 0 {
            return Err(Error::InvalidValue);
        }
        out.set_with(|| sim.instantiate(graph, flags & AUTO_FREE_ON_LAUNCH != 0))
    }
    fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: Option<&mut usize>) |sim| {
        let (count, all) = (count.ok_or(Error::InvalidValue)?, sim.node_count(graph)?);
        *count = if nodes.is_null() { all } else { all.min(*count) };
        // SAFETY: The caller has room for as many as it stated.
        (0..*count).filter(|_| !nodes.is_null()).for_each(|index| unsafe { nodes.add(index).write(sim.new_handle()) });
        Ok(())
    }
    fn cuGraphExecUpdate_v2(executable: Handle, graph: Handle, outcome: Out<[u64; 3]>) |sim| {
        sim.update_executable(executable, graph).and_then(|()| outcome.set([0; 3]))
    }
    fn cuGraphExecDestroy(executable: Handle) |sim| {
        sim.destroy_executable(executable)
    }
    fn cuGraphUpload / cuGraphUpload_ptsz(executable: Handle, stream: Handle) |sim, stream| {
        sim.stream_context(stream).and_then(|_| sim.upload(executable))
    }
    fn cuGraphLaunch / cuGraphLaunch_ptsz(executable: Handle, stream: Handle) |sim, stream| {
        sim.stream_context(stream).and_then(|_| sim.launch_graph(executable))
    }
    fn cuDeviceGraphMemTrim(device: i32) |sim| {
        sim.device(device).map(|device| sim.trim_graph_memory(device))
    }
    fn cuDeviceGetGraphMemAttribute(device: i32, attribute: u32, out: Out<u64>) |sim| {
        sim.forbid_during_capture()?;
        let memory = sim.graph_memory(sim.device(device)?);
        out.set(match attribute {
            GRAPH_MEMORY_USED => memory.used,
            GRAPH_MEMORY_RESERVED => memory.reserved,
            _ => return Err(Error::NotSupported),
        })
    }
}
