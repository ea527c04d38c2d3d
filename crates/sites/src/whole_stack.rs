//! Puts together the stacks that are stored in parts.

use vramtrace_format::{Frame, Parts, StackId};

use crate::Catalog;
use crate::ownership::file_name;

/// A backward pass may begin another, and so on. The limit also bounds what a hostile file can ask for.
const MAX_PARTS: usize = 64;
const INTERPRETER_LOOP: &str = "_PyEval_EvalFrameDefault";

#[derive(Default)]
pub struct WholeStack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Some of its outer frames are missing.
    pub truncated: bool,
}

impl WholeStack {
    pub fn of(catalog: &Catalog, stack: StackId) -> Self {
        let (mut whole, mut outwards) = (Self::default(), vec![stack]);
        for _ in 0..MAX_PARTS {
            let Some(next) = outwards.pop() else { break };
            let Some(stack) = catalog.stack(next) else { continue };
            match stack.parts {
                Some(Parts::Nested { inner, outer }) => outwards.extend([outer, inner]),
                Some(Parts::Interpreted { native, python }) => {
                    let [native, python] = [native, python].map(|part| catalog.stack(part));
                    whole.truncated |= [native, python].iter().flatten().any(|part| part.truncated);
                    let [native, python] =
                        [native, python].map(|part| part.map_or(&[][..], |part| &part.frames));
                    whole.frames.extend(merge(catalog, native, python));
                }
                None => {
                    whole.frames.extend(&stack.frames);
                    whole.truncated |= stack.truncated;
                }
            }
        }
        whole.truncated |= !outwards.is_empty();
        whole
    }
}

/// The Python frames of each call into the interpreter go right inside the native frame of that call. If those
/// cannot be paired, as in a Python without symbols, all go inside the interpreter's innermost frame.
fn merge(catalog: &Catalog, native: &[Frame], python: &[Frame]) -> Vec<Frame> {
    let is_entry = |frame: &Frame| frame.offset == Frame::INTERPRETER_ENTRY;
    let runs_bytecode = |frame: &Frame| {
        let outermost = catalog.locations(*frame).last().and_then(|location| location.function.as_deref());
        outermost.is_some_and(|function| function.starts_with(INTERPRETER_LOOP))
    };
    let is_interpreters = |frame: &Frame| {
        let binary = catalog.module(frame.module).map(|module| file_name(&module.path));
        runs_bytecode(frame)
            || binary.is_some_and(|name| name.starts_with("python") || name.starts_with("libpython"))
    };
    let mut calls = python.split_inclusive(is_entry);
    let mut merged = Vec::new();
    if native.iter().filter(|frame| runs_bytecode(frame)).count() == calls.clone().count() {
        for frame in native {
            merged.extend(runs_bytecode(frame).then(|| calls.next()).flatten().unwrap_or_default());
            merged.push(*frame);
        }
    } else {
        let (inner, outer) = native.split_at(native.iter().position(is_interpreters).unwrap_or(native.len()));
        merged = [inner, python, outer].concat();
    }
    merged.retain(|frame| !is_entry(frame));
    merged
}

#[cfg(test)]
mod tests {
    use vramtrace_format::{Definitions, Location, Module, ModuleId, NamedAddress, Stack};

    use super::*;

    const ENTRY: u64 = Frame::INTERPRETER_ENTRY;
    const LOOP: u64 = 0;

    /// Offsets below 10 are in Python's binary, those below 100 in an extension, and the rest are Python frames.
    fn frames(offsets: &[u64]) -> Vec<Frame> {
        let module = |offset| ModuleId([10, 100].iter().filter(|limit| offset >= **limit).count() as u32);
        offsets.iter().map(|offset| Frame { module: module(*offset), offset: *offset }).collect()
    }

    fn whole(stacks: Vec<Stack>) -> WholeStack {
        let module = |(id, path): (u32, &str)| Module {
            id: ModuleId(id),
            path: path.into(),
            identity: None,
            is_program: false,
        };
        let location = Location { function: Some(INTERPRETER_LOOP.into()), ..Location::default() };
        let (last, mut catalog) = (stacks.last().unwrap().id, Catalog::default());
        catalog.define(Definitions {
            modules: [(0, "/lib/libpython3.so"), (1, "/app/ext.so"), (2, Module::PYTHON)].map(module).into(),
            names: vec![NamedAddress { frame: frames(&[LOOP])[0], locations: vec![location] }],
            stacks,
            ..Definitions::default()
        });
        WholeStack::of(&catalog, last)
    }

    fn merged(native: &[u64], python: &[u64]) -> Vec<u64> {
        let plain = |id, offsets| Stack { id: StackId(id), frames: frames(offsets), ..Stack::default() };
        let parts = Some(Parts::Interpreted { native: StackId(1), python: StackId(2) });
        let stacks =
            vec![plain(1, native), plain(2, python), Stack { id: StackId(3), parts, ..Stack::default() }];
        whole(stacks).frames.iter().map(|frame| frame.offset).collect()
    }

    #[test]
    fn python_frames_go_where_the_interpreter_ran_them() {
        let python = [100, 101, ENTRY, 102, ENTRY];
        assert_eq!(merged(&[10, 1, LOOP, 11, LOOP, 2], &python), [10, 1, 100, 101, LOOP, 11, 102, LOOP, 2]);
        assert_eq!(merged(&[10, 1, 3, 11, 3, 2], &python), [10, 100, 101, 102, 1, 3, 11, 3, 2]);
        assert_eq!(merged(&[10], &python), [10, 100, 101, 102]);
    }

    #[test]
    fn a_stack_that_is_made_of_itself_ends() {
        let parts = Some(Parts::Nested { inner: StackId(1), outer: StackId(1) });
        let whole = whole(vec![Stack { id: StackId(1), parts, ..Stack::default() }]);
        assert!(whole.truncated && whole.frames.is_empty());
    }
}
