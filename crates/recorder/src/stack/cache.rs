//! Takes a stack by the fastest way that the calling thread has learned for it.

use std::ops::Range;
use std::sync::Mutex;

use foldhash::HashMap;
use vramtrace_format::{Definitions, Parts, StackId};

use super::frames::{Verified, VerifiedRules, WalkedFrame};
use super::hash::{Part, Point, StackHash, Unfinished};
use super::python::PythonStacks;
use super::reference;
use super::registers::Registers;
use super::runs::Runs;
use super::table::{Interned, StackTable};
use super::unwind::StackMemory;
use crate::labels::in_force::CallSite;
use crate::os;
use crate::python::Interpreter;

/// What a thread has learned is thrown away and learned again beyond these, at about 12 MiB in all.
const MAX_RUN_BYTES: usize = 6 << 20;
const MAX_RULES: usize = 50_000;
const MAX_STACKS: usize = 200_000;

/// The stacks that one thread has learned. When the thread ends, another can take the cache over.
#[derive(Default)]
pub struct StackCache {
    runs: Runs,
    stacks: HashMap<StackHash, Interned>,
    rules: VerifiedRules,
    point: Point,
    /// Those of the latest walk by single frames.
    frames: Vec<WalkedFrame>,
    /// The loader's count of unloads for which all that holds.
    unload_count: u64,
    /// By the address of the caller's location.
    with_callers: HashMap<(StackId, usize), StackId>,
    composites: HashMap<Parts, StackId>,
    python: PythonStacks,
    has_met_new_code: bool,
}

impl StackCache {
    /// The stack above the function that took `registers`, which must not have returned.
    /// `bounds` is the calling thread's stack. New stacks and modules go to `definitions`.
    #[inline]
    pub fn capture(
        &mut self,
        registers: &Registers,
        bounds: &Range<u64>,
        table: &Mutex<StackTable>,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        let memory = StackMemory::above(registers, bounds);
        let known = memory.as_ref().and_then(|memory| self.recall(registers, memory));
        known.unwrap_or_else(|| self.capture_slowly(registers, memory, table, definitions))
    }

    /// `native`, with the thread's Python frames if it has any.
    #[inline]
    pub fn with_python(
        &mut self,
        native: StackId,
        table: &Mutex<StackTable>,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        let Some(frames) = Interpreter::get().and_then(Interpreter::frames) else { return native };
        let python = self.python.capture(&frames, table, definitions);
        self.of_parts(Parts::Interpreted { native, python }, table, definitions)
    }

    pub fn of_parts(
        &mut self,
        parts: Parts,
        table: &Mutex<StackTable>,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        *self.composites.entry(parts).or_insert_with(|| os::lock(table).of_parts(parts, definitions))
    }

    /// Whether a stack had to be unwound since the last call. Any library's first call is such a stack.
    #[inline]
    pub fn take_has_met_new_code(&mut self) -> bool {
        std::mem::take(&mut self.has_met_new_code)
    }

    /// A stack that has the frames of `stack`, and says that `site` made the call.
    pub fn with_caller(
        &mut self,
        stack: StackId,
        site: CallSite,
        table: &Mutex<StackTable>,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        let known = self.with_callers.entry((stack, std::ptr::from_ref(site) as usize));
        *known.or_insert_with(|| os::lock(table).with_caller(stack, site, definitions))
    }

    #[inline]
    pub(super) fn recall(&mut self, registers: &Registers, memory: &StackMemory) -> Option<StackId> {
        let known = self.runs.walk(*registers, memory).and_then(|hash| self.stacks.get(&hash).copied());
        let Interned { stack, may_be_unloaded } = known.or_else(|| {
            let hash = self.walk_by_frames(registers, memory)?;
            self.stacks.get(&hash).copied()
        })?;
        // Another library may since have been loaded at the same addresses.
        (!may_be_unloaded || os::unload_count() == self.unload_count).then_some(stack)
    }

    /// Also teaches the runs this stack.
    #[inline(never)]
    fn walk_by_frames(&mut self, registers: &Registers, memory: &StackMemory) -> Option<StackHash> {
        let is_whole = self.rules.walk(*registers, memory, &mut self.frames)?;
        if self.runs.size_bytes() > MAX_RUN_BYTES {
            self.runs = Runs::default();
        }
        if is_whole {
            self.runs.learn(&self.frames, memory, &self.point);
        }
        let all =
            self.frames.iter().fold(Part::EMPTY, |part, frame| part.and(frame.registers.ip, &self.point));
        Some(Unfinished::EMPTY.and(all).finish())
    }

    #[cold]
    fn capture_slowly(
        &mut self,
        registers: &Registers,
        memory: Option<StackMemory>,
        table: &Mutex<StackTable>,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        let _undisturbed = os::Undisturbed::new();
        if os::is_short_of_memory() {
            return StackId::UNKNOWN;
        }
        let trace = reference::trace(registers);
        let unload_count = os::unload_count();
        if self.unload_count != unload_count || self.rules.len() > MAX_RULES || self.stacks.len() > MAX_STACKS
        {
            *self = Self { unload_count, ..Self::default() };
        }
        self.has_met_new_code = true;
        let mut table = os::lock(table);
        let interned = table.intern(&trace, unload_count, definitions);
        let Some(memory) = memory else { return interned.stack };
        let verified = self.rules.verify(*registers, &memory, &trace, |address| table.rule(address));
        drop(table);
        match verified {
            Verified::All => {
                let hash = self.walk_by_frames(registers, &memory);
                self.stacks.extend(hash.map(|hash| (hash, interned)));
            }
            Verified::OneWithdrawn => self.runs = Runs::default(),
            Verified::NotAll => {}
        }
        interned.stack
    }
}
