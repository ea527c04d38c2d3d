//! The stacks and modules of a recording, shared by all threads and used on the slow path only.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{ControlFlow, Range};
use std::sync::Mutex;

use foldhash::HashMap;
use framehop::FrameAddress;
use vramtrace_format::{
    Caller, Definitions, Frame, Location, Module, ModuleId, NamedAddress, Parts, Stack, StackId,
};

use super::modules::ModuleFile;
use super::reference::Trace;
use super::rules::{Rule, Rules};
use crate::labels::in_force::CallSite;
use crate::os;
use crate::python::{Item, SourceLine};

#[derive(Default)]
pub struct StackTable {
    /// By 128-bit fingerprint, so that memory does not grow with the stacks' depth.
    stacks: HashMap<[u64; 2], StackId>,
    /// The stacks that consist of another stack and the line of a `#[track_caller]` call.
    with_callers: HashMap<(StackId, CallSite), StackId>,
    composites: HashMap<Parts, StackId>,
    /// The frames that come with their names, each with its offset in its module.
    named: HashMap<(ModuleId, SourceLine), u64>,
    module_ids: HashMap<ModuleFile, ModuleId>,
    /// Modules that have an ID and are not yet in the definitions.
    new_modules: Vec<Module>,
    loaded: Vec<LoadedModule>,
    rules: Rules,
    /// The loader's count of unloads, for which `loaded` and `rules` hold.
    unload_count: u64,
    /// Beyond this many, a new stack is [`StackId::UNKNOWN`].
    max_stacks: Option<usize>,
    has_left_out: bool,
}

#[derive(Clone, Copy)]
pub struct Interned {
    pub stack: StackId,
    /// The stack runs through a library that the program could unload.
    pub may_be_unloaded: bool,
}

#[derive(Clone)]
struct LoadedModule {
    id: ModuleId,
    extent: Range<usize>,
    bias: usize,
    is_permanent: bool,
}

impl StackTable {
    pub fn with_limit(max_stacks: usize) -> Self {
        Self { max_stacks: Some(max_stacks), ..Self::default() }
    }

    pub(super) fn intern(
        &mut self,
        trace: &Trace,
        unload_count: u64,
        definitions: &Mutex<Definitions>,
    ) -> Interned {
        if self.unload_count != unload_count {
            (self.loaded, self.rules, self.unload_count) = (Vec::new(), Rules::default(), unload_count);
        }
        let mut may_be_unloaded = false;
        let frames = trace.frames.iter().map(|frame| {
            let module = self.module_at(frame.return_address - 1);
            may_be_unloaded |= !module.as_ref().is_some_and(|module| module.is_permanent);
            let (module, bias) = module.map_or((ModuleId::UNKNOWN, 0), |module| (module.id, module.bias));
            Frame { module, offset: frame.return_address.wrapping_sub(bias as u64) }
        });
        let frames: Vec<_> = frames.collect();
        Interned { stack: self.of_frames(frames, trace.truncated, definitions), may_be_unloaded }
    }

    /// A stack of Python frames alone.
    pub(super) fn of_python(
        &mut self,
        items: Vec<Item>,
        truncated: bool,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        let module = self.module_id(ModuleFile::without_binary(Module::PYTHON));
        let frames = items.into_iter().map(|item| match item {
            Item::Line(line) => self.named_frame(module, line, definitions),
            Item::Entry => Frame { module, offset: Frame::INTERPRETER_ENTRY },
        });
        let frames = frames.collect();
        self.of_frames(frames, truncated, definitions)
    }

    /// `stack`, with the name of the tensor that it allocated as its innermost frame.
    pub fn with_tensor_name(
        &mut self,
        stack: StackId,
        name: String,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        let module = self.module_id(ModuleFile::without_binary(Module::TENSORS));
        let frame = self.named_frame(
            module,
            SourceLine { function: Some(name), file: None, line: None },
            definitions,
        );
        let inner = self.of_frames(vec![frame], false, definitions);
        self.of_parts(Parts::Nested { inner, outer: stack }, definitions)
    }

    pub(super) fn of_parts(&mut self, parts: Parts, definitions: &Mutex<Definitions>) -> StackId {
        if let Some(known) = self.composites.get(&parts) {
            return *known;
        }
        self.add(definitions, |table, id, _| {
            table.composites.insert(parts, id);
            Stack { id, parts: Some(parts), ..Stack::default() }
        })
    }

    fn of_frames(
        &mut self,
        frames: Vec<Frame>,
        truncated: bool,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        let key = fingerprint(&frames);
        if let Some(known) = self.stacks.get(&key) {
            return *known;
        }
        self.add(definitions, |table, id, definitions| {
            table.stacks.insert(key, id);
            let is_used = |module: &mut Module| frames.iter().any(|frame| frame.module == module.id);
            definitions.modules.extend(table.new_modules.extract_if(.., is_used));
            Stack { id, frames, truncated, ..Stack::default() }
        })
    }

    fn named_frame(&mut self, module: ModuleId, line: SourceLine, definitions: &Mutex<Definitions>) -> Frame {
        let next = self.named.len() as u64;
        if self.next_id().is_none() {
            // No stack has a frame at `next`, so one with a new line is left out.
            return Frame { module, offset: self.named.get(&(module, line)).copied().unwrap_or(next) };
        }
        let offset = *self.named.entry((module, line)).or_insert_with_key(|(_, line)| {
            let SourceLine { file, function, line } = line.clone();
            let locations = vec![Location { function, path: file, line, ..Location::default() }];
            let mut definitions = os::lock(definitions);
            definitions.modules.extend(self.new_modules.extract_if(.., |new| new.id == module));
            definitions.names.push(NamedAddress { frame: Frame { module, offset: next }, locations });
            next
        });
        Frame { module, offset }
    }

    pub(super) fn with_caller(
        &mut self,
        stack: StackId,
        site: CallSite,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        if let Some(known) = self.with_callers.get(&(stack, site)) {
            return *known;
        }
        self.add(definitions, |table, id, _| {
            table.with_callers.insert((stack, site), id);
            let caller = Some(Caller { file: site.file().to_owned(), line: site.line(), frames_of: stack });
            Stack { id, caller, ..Stack::default() }
        })
    }

    pub fn callers(&self) -> HashMap<StackId, CallSite> {
        self.with_callers.iter().map(|((_, site), id)| (*id, *site)).collect()
    }

    /// `None` once the table is full.
    fn next_id(&self) -> Option<StackId> {
        let count = self.stacks.len() + self.with_callers.len() + self.composites.len();
        self.max_stacks.is_none_or(|max| count < max).then_some(StackId(count as u32 + 1))
    }

    /// Defines the stack that `enter` makes, unless the table is full.
    fn add(
        &mut self,
        definitions: &Mutex<Definitions>,
        enter: impl FnOnce(&mut Self, StackId, &mut Definitions) -> Stack,
    ) -> StackId {
        let Some(id) = self.next_id() else {
            if !std::mem::replace(&mut self.has_left_out, true) {
                os::lock(definitions).stacks_left_out = true;
            }
            return StackId::UNKNOWN;
        };
        let mut definitions = os::lock(definitions);
        let stack = enter(self, id, &mut definitions);
        definitions.stacks.push(stack);
        id
    }

    /// The rule for an address on the calling thread's stack.
    pub(super) fn rule(&mut self, address: FrameAddress) -> Rule {
        match self.module_at(address.address_for_lookup()) {
            Some(_) => self.rules.at(address),
            None => Rule::Unknown,
        }
    }

    fn module_at(&mut self, address: u64) -> Option<LoadedModule> {
        let address = address as usize;
        if let Some(module) = self.loaded.iter().find(|module| module.extent.contains(&address)) {
            return Some(module.clone());
        }
        os::for_each_object(|object| {
            let extent = object.extent();
            if !extent.contains(&address) {
                return ControlFlow::Continue(());
            }
            self.rules.add_module(object);
            let file = ModuleFile::of(object);
            let is_permanent = file.is_program
                || object.soname() == Some(c"libc.so.6")
                || extent.contains(&(fingerprint as *const () as usize));
            let module = LoadedModule { id: self.module_id(file), extent, bias: object.bias, is_permanent };
            self.loaded.push(module.clone());
            ControlFlow::Break(module)
        })
    }

    fn module_id(&mut self, file: ModuleFile) -> ModuleId {
        let id = ModuleId(self.module_ids.len() as u32 + 1);
        *self.module_ids.entry(file).or_insert_with_key(|file| {
            let ModuleFile { path, identity, is_program } = file.clone();
            self.new_modules.push(Module { id, path, identity, is_program });
            id
        })
    }
}

fn fingerprint(frames: &[Frame]) -> [u64; 2] {
    [0u8, 1].map(|half| {
        let mut hasher = DefaultHasher::new();
        (half, frames).hash(&mut hasher);
        hasher.finish()
    })
}
