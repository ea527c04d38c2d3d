//! The Python stacks that one thread has met.

use std::hash::{BuildHasher, Hasher};
use std::sync::Mutex;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use vramtrace_format::{Definitions, StackId};

use super::reference::MAX_DEPTH;
use super::table::StackTable;
use crate::os;
use crate::python::{self, Frames};

const MAX_KNOWN: usize = 1 << 16;

#[derive(Default)]
pub struct PythonStacks {
    /// By a keyed hash of their frames. Two stacks collide with a chance of 2⁻⁶⁴.
    known: HashMap<u64, StackId>,
    key: RandomState,
    /// The one in which `known` holds.
    generation: u64,
}

impl PythonStacks {
    #[inline]
    pub fn capture(
        &mut self,
        frames: &Frames,
        table: &Mutex<StackTable>,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        let generation = python::generation();
        if generation != self.generation || self.known.len() >= MAX_KNOWN {
            self.known.clear();
            self.generation = generation;
        }
        let mut hasher = self.key.build_hasher();
        frames.keys().take(MAX_DEPTH + 1).for_each(|key| hasher.write_u128(key));
        *self.known.entry(hasher.finish()).or_insert_with(|| capture_slowly(frames, table, definitions))
    }
}

#[cold]
fn capture_slowly(frames: &Frames, table: &Mutex<StackTable>, definitions: &Mutex<Definitions>) -> StackId {
    let _undisturbed = os::Undisturbed::new();
    let (items, truncated) = (frames.items(MAX_DEPTH).collect(), frames.keys().nth(MAX_DEPTH).is_some());
    os::lock(table).of_python(items, truncated, definitions)
}
