//! Graphs, of which only the allocations and frees matter, and the memory behind them.

use super::heap::ALIGNMENT;
use super::layout::CHUNK_BYTES;
use super::{Device, Handle, Simulator, Touched};
use crate::error::{Error, Result};

/// What an executable takes from the card, unseen by any allocation call.
const EXECUTABLE_BYTES: u64 = 2 << 20;

#[derive(Clone)]
pub enum Node {
    Allocate {
        address: u64,
        size: u64,
        device: Device,
    },
    Free(u64),
    /// Kept only while uses are booked.
    Work(Touched),
}

pub struct Executable {
    nodes: Vec<Node>,
    device: Device,
    frees_on_launch: bool,
}

#[derive(Default)]
pub struct GraphMemory {
    pub used: u64,
    /// It comes at a launch, is shared by all graphs, and stays until it is trimmed.
    pub reserved: u64,
}

impl Simulator {
    pub fn create_graph(&mut self) -> Handle {
        let graph = self.new_handle();
        self.graphs.insert(graph, Vec::new());
        graph
    }

    pub fn destroy_graph(&mut self, graph: Handle) -> Result {
        self.graphs.remove(&graph).map(drop).ok_or(Error::InvalidValue)
    }

    /// The address is fixed now, and has no memory until a launch.
    pub fn add_allocation_node(&mut self, graph: Handle, device: Device, size: u64) -> Result<u64> {
        let nodes = self.graphs.get_mut(&graph).ok_or(Error::InvalidValue)?;
        if size == 0 {
            return Ok(0);
        }
        let address =
            size.checked_next_multiple_of(ALIGNMENT).and_then(|length| self.graph_addresses.take(length));
        let address = address.ok_or(Error::OutOfMemory)?;
        nodes.push(Node::Allocate { address, size, device });
        Ok(address)
    }

    pub fn add_free_node(&mut self, graph: Handle, address: u64) -> Result {
        match address {
            0 => Ok(()),
            _ if !super::GRAPH_ADDRESSES.contains(&address) => Err(Error::InvalidValue),
            _ => self
                .graphs
                .get_mut(&graph)
                .map(|nodes| nodes.push(Node::Free(address)))
                .ok_or(Error::InvalidValue),
        }
    }

    pub fn instantiate(&mut self, graph: Handle, frees_on_launch: bool) -> Result<Handle> {
        let (nodes, device) =
            (self.graphs.get(&graph).ok_or(Error::InvalidValue)?.clone(), self.current_device()?);
        self.take_hidden(device, EXECUTABLE_BYTES)?;
        let executable = self.new_handle();
        self.executables.insert(executable, Executable { nodes, device, frees_on_launch });
        Ok(executable)
    }

    pub fn update_executable(&mut self, executable: Handle, graph: Handle) -> Result {
        let nodes = self.graphs.get(&graph).ok_or(Error::InvalidValue)?;
        self.executables.get_mut(&executable).ok_or(Error::InvalidValue)?.nodes.clone_from(nodes);
        Ok(())
    }

    /// Kernels are not kept, so one node stands for all of a graph's work.
    pub fn node_count(&self, graph: Handle) -> Result<usize> {
        self.graphs.get(&graph).map(|nodes| nodes.len() + 1).ok_or(Error::InvalidValue)
    }

    /// Frees none of its allocations.
    pub fn destroy_executable(&mut self, executable: Handle) -> Result {
        let Executable { device, .. } = self.executables.remove(&executable).ok_or(Error::InvalidValue)?;
        self.gpus[device.0].hidden -= EXECUTABLE_BYTES;
        self.machine.release(self.card(device), EXECUTABLE_BYTES);
        Ok(())
    }

    /// Reserves the memory that a launch will need.
    pub fn upload(&mut self, executable: Handle) -> Result {
        let Executable { nodes, device, .. } =
            self.executables.get(&executable).ok_or(Error::InvalidValue)?;
        let size_at = |wanted: u64| {
            let size = |node: &Node| {
                if let Node::Allocate { address, size, .. } = *node {
                    (address == wanted).then_some(size)
                } else {
                    None
                }
            };
            nodes.iter().find_map(size).unwrap_or(0)
        };
        let gpu = &mut self.gpus[device.0];
        let (mut level, mut needed) = (gpu.graph_memory.used, 0);
        for node in nodes {
            match *node {
                Node::Allocate { address, size, .. } if !self.allocations.contains_key(&address) => {
                    level += size
                }
                Node::Allocate { .. } | Node::Work(_) => {}
                Node::Free(address) => level = level.saturating_sub(size_at(address)),
            }
            needed = needed.max(level);
        }
        let growth = needed.next_multiple_of(CHUNK_BYTES).saturating_sub(gpu.graph_memory.reserved);
        if !self.machine.reserve(gpu.card, growth) {
            return Err(Error::OutOfMemory);
        }
        gpu.graph_memory.reserved += growth;
        Ok(())
    }

    pub fn launch_graph(&mut self, executable: Handle) -> Result {
        self.upload(executable)?;
        self.uses.iter_mut().for_each(super::Uses::count_call);
        let Executable { nodes, frees_on_launch, .. } = &self.executables[&executable];
        let (nodes, frees_on_launch) = (nodes.clone(), *frees_on_launch);
        for node in &nodes {
            match *node {
                Node::Allocate { address, .. } if self.allocations.contains_key(&address) => {
                    if !frees_on_launch {
                        return Err(Error::InvalidValue);
                    }
                    self.free_device(address)?;
                }
                _ => {}
            }
        }
        nodes.into_iter().try_for_each(|node| match node {
            Node::Allocate { address, size, device } => self.allocate_for_graph(address, size, device),
            Node::Free(address) => self.free_device(address),
            Node::Work(touched) => {
                self.touch(&touched);
                Ok(())
            }
        })
    }

    pub fn graph_memory(&self, device: Device) -> &GraphMemory {
        &self.gpus[device.0].graph_memory
    }

    pub fn trim_graph_memory(&mut self, device: Device) {
        let gpu = &mut self.gpus[device.0];
        let released =
            gpu.graph_memory.reserved.saturating_sub(gpu.graph_memory.used.next_multiple_of(CHUNK_BYTES));
        gpu.graph_memory.reserved -= released;
        self.machine.release(gpu.card, released);
    }
}
