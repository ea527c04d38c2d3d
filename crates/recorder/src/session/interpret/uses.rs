//! Works out which blocks a call used, or may have, from the addresses that it was given.
//!
//! Whatever is in doubt counts as a use. That can only withhold advice, and never makes any unsafe.

mod blocks;

use std::collections::BTreeSet;

use foldhash::HashMap;
use vramtrace_format::{Access, Address, Call, Stream, ThreadId};

use self::blocks::{Blocks, Known, Slot, Target};
use crate::driver::coverage;
use crate::session::intake::{Queue, RawUse, Touch};

/// A kernel can store its arguments in a table for a later one, as is done for batched GEMMs. Such a table
/// is taken to be at most this large, and this many times smaller than what it points into.
const MAX_TABLE_BYTES: u64 = 64 << 10;
const MIN_TARGET_RATIO: u64 = 16;
/// A table is followed to this many blocks. Older ones count as having escaped.
const MAX_TARGETS: usize = 16;

#[derive(Default)]
pub struct UseFinder {
    blocks: Blocks,
    /// The addresses so far of each thread's call that takes several entries.
    unfinished: HashMap<ThreadId, Vec<Address>>,
    /// What each graph has captured, and each executable that was made from one.
    graphs: HashMap<Address, Captured>,
    /// A graph was given a node, or new arguments, by a call that is not followed.
    has_edited_graphs: bool,
    /// How many live blocks the CPU can write addresses into, and a kernel can find without being told.
    hidden_host_blocks: u64,
    has_exports: bool,
    /// These two are kept for their room.
    addresses: Vec<Address>,
    named: Vec<Slot>,
    found: Found,
}

#[derive(Clone, Default)]
struct Captured {
    addresses: BTreeSet<Address>,
    is_unknown: bool,
}

#[derive(Default)]
struct Found(Vec<(Address, Access)>);

impl Found {
    fn anything(&mut self) {
        self.0.push((Address(0), Access::Unknown));
    }

    /// The CPU's own uses cannot be seen, so those of a block that it can reach are left out.
    fn tell(&mut self, block: &Known, access: Access) {
        if !block.is_open_to_host {
            self.0.push((block.key, access));
        }
    }

    /// False if it had been told before.
    fn tell_once(&mut self, block: &mut Known, access: Access) -> bool {
        let is_new = !block.was_told(access);
        if is_new {
            block.told |= 1 << access as u8;
            self.tell(block, access);
        }
        is_new
    }

    fn tell_on(&mut self, block: &mut Known, access: Access, stream: Stream, thread: ThreadId) {
        self.tell(block, access);
        if block.is_stranger(stream, thread) {
            self.tell_once(block, Access::OtherStream);
        }
    }
}

impl UseFinder {
    pub fn take_found(&mut self) -> impl Iterator<Item = (Address, Access)> {
        self.found.0.drain(..)
    }

    pub fn add(&mut self, allocation: &Call) {
        let Some(slot) = self.blocks.add(allocation) else { return };
        let slab = self.has_exports.then(|| self.blocks.of_driver_at(allocation.device_address())).flatten();
        if slab.is_some_and(|slab| self.blocks[slab].was_told(Access::Exported)) {
            self.found.tell_once(&mut self.blocks[slot], Access::Exported);
        }
    }

    #[inline(never)]
    pub fn remove(&mut self, allocation: &Call) {
        if self
            .blocks
            .remove(allocation)
            .is_some_and(|gone| gone.is_open_to_host && gone.was_told(Access::Uploaded))
        {
            self.hidden_host_blocks -= 1;
        }
    }

    pub fn touch(&mut self, raw: &RawUse) {
        let given = raw.addresses.into_iter().filter(|address| address.0 != 0);
        if raw.has_more {
            return self.unfinished.entry(raw.thread).or_default().extend(given);
        }
        let mut addresses = std::mem::take(&mut self.addresses);
        if !self.unfinished.is_empty() {
            addresses.extend(self.unfinished.remove(&raw.thread).into_iter().flatten());
        }
        addresses.extend(given);
        match (raw.queue, raw.touch, &*addresses) {
            (Queue::Graph(graph), touch, all) => self.capture(graph, touch, all),
            (Queue::Stream(stream), Touch::Launch, all) => self.launch(all, stream, raw.thread),
            (Queue::Stream(stream), Touch::Copy, [to, from @ ..]) => {
                self.copy(*to, from.first(), stream, raw.thread)
            }
            (Queue::Stream(stream), Touch::Upload, [to, inside @ ..]) => {
                self.upload(*to, inside, stream, raw.thread)
            }
            (_, Touch::Describe, all) => self.escape(all, Access::Described),
            (_, Touch::Export, all) => self.export(all),
            (_, Touch::Copy | Touch::Upload, []) => {}
            (_, Touch::Unknown | Touch::EditGraph, _) => {
                self.has_edited_graphs |= raw.touch == Touch::EditGraph;
                self.found.anything();
            }
        }
        addresses.clear();
        self.addresses = addresses;
    }

    pub fn instantiate(&mut self, executable: Address, graph: Address) {
        self.graphs.insert(executable, self.graphs.get(&graph).cloned().unwrap_or_default());
    }

    pub fn forget_graph(&mut self, graph: Address) {
        self.graphs.remove(&graph);
    }

    /// A framework's pool for graphs may have put other tensors at the addresses since.
    pub fn launch_graph(&mut self, executable: Address) {
        let Some(captured) = self.graphs.get(&executable) else { return self.found.anything() };
        let mut slots: Vec<_> = captured.addresses.iter().filter_map(|at| self.blocks.at(*at)).collect();
        slots.dedup();
        if captured.is_unknown || self.has_edited_graphs || self.may_miss_uses() {
            self.found.anything();
        }
        for slot in slots {
            self.found.tell_once(&mut self.blocks[slot], Access::Captured);
            self.found.tell(&self.blocks[slot], Access::Replay);
        }
    }

    fn may_miss_uses(&self) -> bool {
        self.hidden_host_blocks > 0 || coverage::may_miss_uses()
    }

    fn launch(&mut self, addresses: &[Address], stream: Stream, thread: ThreadId) {
        let mut named = std::mem::take(&mut self.named);
        named.extend(addresses.iter().filter_map(|address| self.blocks.at(*address)));
        named.sort_unstable();
        named.dedup();
        if self.may_miss_uses() || named.iter().any(|slot| self.blocks[*slot].is_open_to_host) {
            self.found.anything();
        }
        for slot in &named {
            self.found.tell_on(&mut self.blocks[*slot], Access::Kernel, stream, thread);
        }
        // A table may lead to another.
        let (given, mut next) = (named.len(), 0);
        while let Some(table) = named.get(next).copied() {
            for index in 0..self.blocks[table].targets.len() {
                let target = self.blocks[table].targets[index];
                if self.blocks.is_live(target) && !named.contains(&target.slot) {
                    self.found.tell_on(&mut self.blocks[target.slot], Access::Indirect, stream, thread);
                    named.push(target.slot);
                }
            }
            next += 1;
        }
        for table in &named[..given] {
            let size = self.blocks[*table].size;
            if size <= MAX_TABLE_BYTES && size.is_multiple_of(8) {
                for slot in &named[..given] {
                    if self.blocks[*slot].size >= MIN_TARGET_RATIO * size {
                        self.point(*table, self.blocks.target(*slot));
                    }
                }
            }
        }
        named.clear();
        self.named = named;
    }

    /// From now on `table` may hold an address in `target`.
    fn point(&mut self, table: Slot, target: Target) {
        let mut targets = std::mem::take(&mut self.blocks[table].targets);
        targets.retain(|known| *known != target && self.blocks.is_live(*known));
        if targets.len() == MAX_TARGETS {
            self.found.tell_once(&mut self.blocks[targets.remove(0).slot], Access::Stored);
        }
        targets.push(target);
        self.blocks[table].targets = targets;
    }

    fn copy(&mut self, to: Address, from: Option<&Address>, stream: Stream, thread: ThreadId) {
        let (to, from) = (self.blocks.at(to), from.and_then(|from| self.blocks.at(*from)));
        // A call uses a block once, or it would look like a loop.
        if let Some(to) = to.filter(|to| Some(*to) != from) {
            self.found.tell_on(&mut self.blocks[to], Access::Write, stream, thread);
        }
        let Some(from) = from else { return };
        self.found.tell_on(&mut self.blocks[from], Access::Read, stream, thread);
        let Some(to) = to else { return };
        if self.blocks[from].is_open_to_host && !self.blocks[to].is_open_to_host {
            self.found.anything();
        }
        for target in self.blocks[from].targets.clone() {
            if self.blocks.is_live(target) {
                self.point(to, target);
            }
        }
    }

    fn upload(&mut self, to: Address, inside: &[Address], stream: Stream, thread: ThreadId) {
        if let Some(slot) = self.blocks.at(to) {
            self.found.tell_on(&mut self.blocks[slot], Access::Write, stream, thread);
        }
        self.escape(inside, Access::Uploaded);
    }

    /// Kernels can reach the blocks from now on, without being given their addresses.
    fn escape(&mut self, addresses: &[Address], how: Access) {
        for address in addresses {
            let Some(slot) = self.blocks.at(*address) else { continue };
            let block = &mut self.blocks[slot];
            if self.found.tell_once(block, how) && block.is_open_to_host && how == Access::Uploaded {
                self.hidden_host_blocks += 1;
            }
            for target in std::mem::take(&mut block.targets) {
                if self.blocks.is_live(target) {
                    self.found.tell_once(&mut self.blocks[target.slot], Access::Stored);
                }
            }
        }
    }

    /// A handle is to a whole block of the driver's, with every tensor that is ever in it.
    fn export(&mut self, addresses: &[Address]) {
        self.has_exports = true;
        for address in addresses {
            let Some(slab) = self.blocks.of_driver_at(*address) else { return self.found.anything() };
            for slot in self.blocks.tensors_in(slab).into_iter().chain([slab]) {
                self.found.tell_once(&mut self.blocks[slot], Access::Exported);
            }
        }
    }

    fn capture(&mut self, graph: Address, touch: Touch, addresses: &[Address]) {
        let is_open = |address: &Address| {
            self.blocks.at(*address).is_some_and(|slot| self.blocks[slot].is_open_to_host)
        };
        let is_unknown = match touch {
            Touch::Launch => addresses.iter().any(is_open),
            Touch::Copy => addresses.iter().skip(1).any(is_open),
            // What a captured upload copies is known only at each launch.
            _ => true,
        };
        let captured = self.graphs.entry(graph).or_default();
        captured.addresses.extend(addresses);
        captured.is_unknown |= is_unknown;
        if is_unknown {
            self.found.anything();
        }
        self.escape(addresses, Access::Captured);
    }
}
