//! Remembers verified stacks, innermost frame first, each frame with the step to its caller.
//!
//! A walk carries out every step on the live stack, so it depends on nothing that it does not
//! read again: a frame grown by `alloca` is followed, not assumed.

use foldhash::HashMap;
use framehop::FrameAddress;
use vramtrace_format::StackId;

use super::reference::Trace;
use super::registers::Registers;
use super::rules::Rule;
use super::unwind::{StackMemory, UnwindStep};

/// About 8 MiB a thread. A full trie is thrown away and learned again.
const MAX_NODES: usize = 1 << 18;

/// Stands for the parent of the innermost frames.
const START: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct Walk {
    pub stack: StackId,
    /// The stack runs through a library that the program could unload.
    pub may_be_unloaded: bool,
}

enum Node {
    /// The node of the first caller that was seen follows directly.
    Inner {
        step: UnwindStep,
        first_caller: u64,
    },
    Outermost(Walk),
    /// The fast rule is wrong for this frame.
    Unsupported,
}

#[derive(Default)]
pub struct Trie {
    nodes: Vec<Node>,
    /// From a node and a return address to the node of any caller but the first.
    branches: HashMap<(u32, u64), u32>,
}

impl Trie {
    /// `taken` is called with each step.
    #[inline]
    pub fn walk(
        &self,
        registers: &Registers,
        memory: &StackMemory,
        mut taken: impl FnMut(UnwindStep),
    ) -> Option<Walk> {
        let mut registers = *registers;
        let mut index = *self.branches.get(&(START, registers.ip))?;
        loop {
            match self.nodes.get(index as usize)? {
                Node::Inner { step, first_caller } => {
                    taken(*step);
                    registers = step.take(registers, memory)?;
                    index = self.caller(index, *first_caller, registers.ip)?;
                }
                Node::Outermost(walk) => return Some(*walk),
                Node::Unsupported => return None,
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.nodes.len() >= MAX_NODES
    }

    /// Adds the stack that `trace` found, as far as the rules lead to the same frames.
    pub fn learn(
        &mut self,
        registers: &Registers,
        memory: &StackMemory,
        trace: &Trace,
        walk: Walk,
        mut rule_at: impl FnMut(FrameAddress) -> Rule,
    ) {
        let mut registers = *registers;
        let mut rule = rule_at(FrameAddress::from_instruction_pointer(registers.ip));
        let mut index = self.branch(START, registers.ip);
        for expected in &trace.frames {
            let verified = match (rule, self.nodes.get(index as usize)) {
                (Rule::Known(step), None | Some(Node::Inner { .. })) => step
                    .take(registers, memory)
                    .filter(|caller| (caller.ip, caller.sp) == (expected.return_address, expected.sp))
                    .map(|caller| (step, caller)),
                _ => None,
            };
            let Some((step, caller)) = verified else { return self.set(index, Node::Unsupported) };
            if index as usize == self.nodes.len() {
                self.nodes.push(Node::Inner { step, first_caller: caller.ip });
            }
            index = match self.nodes[index as usize] {
                Node::Inner { first_caller, .. } if first_caller == caller.ip => index + 1,
                _ => self.branch(index, caller.ip),
            };
            registers = caller;
            rule = FrameAddress::from_return_address(caller.ip).map_or(Rule::Unknown, &mut rule_at);
        }
        let ends_here = trace.truncated || matches!(rule, Rule::Outermost);
        self.set(index, if ends_here { Node::Outermost(walk) } else { Node::Unsupported });
    }

    #[inline]
    fn caller(&self, index: u32, first_caller: u64, return_address: u64) -> Option<u32> {
        if return_address == first_caller {
            Some(index + 1)
        } else {
            self.branches.get(&(index, return_address)).copied()
        }
    }

    /// The index of a branch's node. A new branch gets that of the next node to be set.
    fn branch(&mut self, parent: u32, address: u64) -> u32 {
        *self.branches.entry((parent, address)).or_insert(self.nodes.len() as u32)
    }

    fn set(&mut self, index: u32, node: Node) {
        match self.nodes.get_mut(index as usize) {
            Some(existing) => *existing = node,
            None => self.nodes.push(node),
        }
    }
}
