//! Which blocks each launch, copy and fill could reach, for tests to hold the recorder's advice against.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::graph::Node;
use super::{Bytes, Simulator, Stream};
use crate::error::Result;

const VARIABLE: &str = "VRAMTRACE_SIM_BOOK_USES";

#[derive(Clone)]
pub enum Touched {
    Only(Vec<u64>),
    /// These, and whatever the addresses that are stored in them lead to.
    Reachable(Vec<u64>),
    Anything,
}

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Uses {
    /// For each block in the order of their allocation, the numbers of the calls that used it.
    by_block: Vec<BTreeSet<u64>>,
    /// Of the latest block at each address.
    #[serde(skip)]
    positions: HashMap<u64, usize>,
    /// How many launches, copies, fills and graph launches there have been.
    #[serde(skip)]
    calls: u64,
}

impl Uses {
    pub(super) fn if_wanted() -> Option<Self> {
        std::env::var_os(VARIABLE).map(|_| Self::default())
    }

    pub(super) fn add_block(&mut self, address: u64) {
        self.positions.insert(address, self.by_block.len());
        self.by_block.push(BTreeSet::new());
    }

    pub(super) fn count_call(&mut self) {
        self.calls += 1;
    }
}

impl Simulator {
    /// A call that is being captured uses its blocks at each launch of the graph.
    #[inline]
    pub fn book_uses(&mut self, stream: Stream, touched: impl FnOnce(&Self) -> Touched) -> Result {
        let Some(uses) = &mut self.uses else { return Ok(()) };
        uses.count_call();
        let touched = touched(self);
        match self.capturing_graph(stream)? {
            Some(graph) => self.graphs.entry(graph).or_default().push(Node::Work(touched)),
            None => self.touch(&touched),
        }
        Ok(())
    }

    pub(super) fn touch(&mut self, touched: &Touched) {
        let mut waiting = match touched {
            Touched::Only(addresses) | Touched::Reachable(addresses) => addresses.clone(),
            Touched::Anything => self.allocations.keys().copied().collect(),
        };
        let mut starts = BTreeSet::new();
        while let Some(address) = waiting.pop() {
            let Ok((start, size)) = self.extent_of(address) else { continue };
            if starts.insert(start) && matches!(touched, Touched::Reachable(_)) {
                waiting.extend(self.words_at(start, size as usize));
            }
        }
        if let Some(Uses { by_block, positions, calls }) = &mut self.uses {
            starts
                .iter()
                .filter_map(|start| positions.get(start))
                .for_each(|at| _ = by_block[*at].insert(*calls));
        }
    }

    /// Memory that the host can reach is not searched.
    fn words_at(&mut self, start: u64, size: usize) -> Vec<u64> {
        match self.bytes_at(start, size) {
            Ok(Bytes::Device { contents, .. }) => contents.words().collect(),
            _ => Vec::new(),
        }
    }
}
