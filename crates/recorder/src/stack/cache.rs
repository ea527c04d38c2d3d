//! Takes a stack by the fastest way that the calling thread has learned for it.

use std::ops::Range;
use std::sync::Mutex;

use foldhash::HashMap;
use vramtrace_format::{Definitions, Parts, StackId};

use super::layouts::{self, Layouts};
use super::python::PythonStacks;
use super::reference;
use super::registers::Registers;
use super::table::StackTable;
use super::trie::{Trie, Walk};
use super::unwind::{Slots, StackMemory};
use crate::labels::in_force::CallSite;
use crate::os::{self, ForkBlocker};
use crate::python::Interpreter;

/// The stacks that one thread has learned. When the thread ends, another can take the cache over.
#[derive(Default)]
pub struct StackCache {
    trie: Trie,
    layouts: Layouts,
    /// The loader's count of unloads when the trie was built.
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
        let Walk { stack, may_be_unloaded } =
            self.layouts.recall(registers, memory).or_else(|| self.walk(registers, memory))?;
        // Another library may since have been loaded at the same addresses.
        let stale = may_be_unloaded && {
            let _no_fork = ForkBlocker::new();
            os::unload_count() != self.unload_count
        };
        (!stale).then_some(stack)
    }

    #[inline(never)]
    fn walk(&mut self, registers: &Registers, memory: &StackMemory) -> Option<Walk> {
        if self.trie.is_empty() {
            return None;
        } else if !self.layouts.has_room(registers) {
            return self.trie.walk(registers, memory, drop);
        }
        let mut steps = Vec::new();
        let walk = self.trie.walk(registers, memory, |step| steps.push(step))?;
        if let Some(slots) = Slots::of(&steps, *registers, memory) {
            self.layouts.learn(registers, memory, slots, walk);
        }
        Some(walk)
    }

    /// Drops the layouts, which depend on the addresses of this thread's stack.
    pub fn for_another_thread(self) -> Self {
        Self { layouts: Layouts::default(), ..self }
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
        layouts::prepare();
        let trace = reference::trace(registers);
        let unload_count = os::unload_count();
        if self.unload_count != unload_count || self.trie.is_full() {
            *self = Self { unload_count, ..Self::default() };
        }
        self.has_met_new_code = true;
        let mut table = os::lock(table);
        let walk = table.intern(&trace, unload_count, definitions);
        if let Some(memory) = memory {
            self.trie.learn(registers, &memory, &trace, walk, |address| table.rule(address));
        }
        walk.stack
    }
}
