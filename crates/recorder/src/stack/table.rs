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
        let id = self.next_id();
        *self.composites.entry(parts).or_insert_with(|| {
            os::lock(definitions).stacks.push(Stack { id, parts: Some(parts), ..Stack::default() });
            id
        })
    }

    fn of_frames(
        &mut self,
        frames: Vec<Frame>,
        truncated: bool,
        definitions: &Mutex<Definitions>,
    ) -> StackId {
        let id = self.next_id();
        *self.stacks.entry(fingerprint(&frames)).or_insert_with(|| {
            let mut definitions = os::lock(definitions);
            let is_used = |module: &mut Module| frames.iter().any(|frame| frame.module == module.id);
            definitions.modules.extend(self.new_modules.extract_if(.., is_used));
            definitions.stacks.push(Stack { id, frames, truncated, ..Stack::default() });
            id
        })
    }

    fn named_frame(&mut self, module: ModuleId, line: SourceLine, definitions: &Mutex<Definitions>) -> Frame {
        let next = self.named.len() as u64;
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
        let id = self.next_id();
        *self.with_callers.entry((stack, site)).or_insert_with(|| {
            let caller = Some(Caller { file: site.file().to_owned(), line: site.line(), frames_of: stack });
            os::lock(definitions).stacks.push(Stack { id, caller, ..Stack::default() });
            id
        })
    }

    pub fn callers(&self) -> HashMap<StackId, CallSite> {
        self.with_callers.iter().map(|((_, site), id)| (*id, *site)).collect()
    }

    fn next_id(&self) -> StackId {
        StackId((self.stacks.len() + self.with_callers.len() + self.composites.len()) as u32 + 1)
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
