//! Replays the allocations and frees of a graph at each launch.

use vramtrace_format::{Api, Call};

use super::Interpreter;

impl Interpreter {
    /// An allocation in a graph only gets an address when it is captured. Each launch allocates it again.
    pub(super) fn launch(&mut self, launch: &Call) {
        let Some(nodes) = self.nodes.remove(&launch.address) else { return };
        let replayed = |node: &Call| Call {
            stack: node.stack,
            place: node.place,
            address: node.address,
            size: node.size,
            ..*launch
        };
        let allocations = nodes.iter().filter(|node| node.api == Api::GraphAddMemAllocNode);
        // The driver launches over a live allocation only if it was told to free it first.
        for node in allocations {
            if self.tally.has_block(node.address) {
                self.free(Call { address: node.address, ..*launch });
            }
        }
        for node in &nodes {
            match node.api {
                Api::GraphAddMemAllocNode => self.allocate(replayed(node)),
                _ => self.free(replayed(node)),
            }
        }
        self.nodes.insert(launch.address, nodes);
    }
}
