//! The rules that have reproduced `backtrace`'s frames, by address, and the plain walk that they allow.
//!
//! A walk carries out every step on the live stack, so it depends on nothing that it does not read again:
//! a frame grown by `alloca` is followed, not assumed.

use foldhash::HashMap;
use framehop::FrameAddress;

use super::reference::{MAX_DEPTH, Trace};
use super::registers::Registers;
use super::rules::Rule;
use super::unwind::{StackMemory, UnwindStep};

/// A live frame, and the way to its caller if it has one.
#[derive(Clone, Copy)]
pub struct WalkedFrame {
    pub registers: Registers,
    pub step: Option<UnwindStep>,
}

#[derive(Default)]
pub struct VerifiedRules(HashMap<u64, Rule>);

impl VerifiedRules {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Fills `frames` with the one of `registers` and at most [`MAX_DEPTH`] above it. Says whether the last is
    /// the outermost. `None` at a frame that has no verified rule.
    pub fn walk(
        &self,
        mut registers: Registers,
        memory: &StackMemory,
        frames: &mut Vec<WalkedFrame>,
    ) -> Option<bool> {
        frames.clear();
        loop {
            match self.0.get(&registers.ip) {
                rule if frames.len() == MAX_DEPTH || matches!(rule, Some(Rule::Outermost)) => {
                    frames.push(WalkedFrame { registers, step: None });
                    return Some(frames.len() <= MAX_DEPTH);
                }
                Some(Rule::Known(step)) => {
                    frames.push(WalkedFrame { registers, step: Some(*step) });
                    registers = step.take(registers, memory)?;
                }
                _ => return None,
            }
        }
    }

    /// Tries the rule of each frame of `trace`. One that leads elsewhere is given up for good.
    pub fn verify(
        &mut self,
        mut registers: Registers,
        memory: &StackMemory,
        trace: &Trace,
        mut rule_at: impl FnMut(FrameAddress) -> Rule,
    ) -> Verified {
        let mut address = Some(FrameAddress::from_instruction_pointer(registers.ip));
        for expected in trace.frames.iter().map(Some).chain((!trace.truncated).then_some(None)) {
            let was_trusted = self.0.contains_key(&registers.ip);
            let rule =
                self.0.entry(registers.ip).or_insert_with(|| address.map_or(Rule::Unknown, &mut rule_at));
            let caller = match (*rule, expected) {
                (Rule::Outermost, None) => break,
                (Rule::Unknown, _) => return Verified::NotAll,
                (Rule::Known(step), Some(expected)) => step
                    .take(registers, memory)
                    .filter(|caller| (caller.ip, caller.sp) == (expected.return_address, expected.sp)),
                _ => None,
            };
            let Some(caller) = caller else {
                *rule = Rule::Unknown;
                return if was_trusted { Verified::OneWithdrawn } else { Verified::NotAll };
            };
            (registers, address) = (caller, FrameAddress::from_return_address(caller.ip));
        }
        Verified::All
    }
}

pub enum Verified {
    All,
    NotAll,
    /// A rule that had held on other stacks did not on this one.
    OneWithdrawn,
}
