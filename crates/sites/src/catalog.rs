//! What a recording's IDs stand for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use vramtrace_format::{
    Definitions, Device, DeviceIndex, Frame, Framework, Hook, Location, Module, ModuleId, NamedAddress,
    Parts, Stack, StackId, SubAllocator, SubAllocatorId, ThreadId,
};

#[derive(Clone, Default)]
pub struct Catalog {
    modules: BTreeMap<ModuleId, Module>,
    /// They are most of it, so a clone shares them.
    stacks: BTreeMap<StackId, Arc<Stack>>,
    frames: foldhash::HashSet<Frame>,
    /// For the stacks that came with their caller's line.
    callers: HashMap<StackId, Location>,
    sub_allocators: BTreeMap<SubAllocatorId, SubAllocator>,
    devices: BTreeMap<DeviceIndex, Device>,
    threads: HashMap<ThreadId, String>,
    nvml_error: Option<String>,
    exit_code: Option<i32>,
    fatal_signal: Option<i32>,
    hooks: BTreeMap<Framework, Hook>,
    unknown_python: Option<String>,
    has_live_python: bool,
    names: foldhash::HashMap<Frame, Vec<Location>>,
}

impl Catalog {
    pub fn define(&mut self, definitions: Definitions) {
        self.threads
            .extend(definitions.threads.into_iter().filter_map(|thread| Some((thread.id, thread.name?))));
        self.nvml_error = definitions.nvml_error.or(self.nvml_error.take());
        self.exit_code = definitions.exit_code.or(self.exit_code);
        self.fatal_signal = definitions.fatal_signal.or(self.fatal_signal);
        self.unknown_python = definitions.unknown_python.or(self.unknown_python.take());
        self.hooks.extend(definitions.hooks.into_iter().map(|hook| (hook.framework, hook)));
        self.add_names(definitions.names);
        self.modules.extend(definitions.modules.into_iter().map(|module| (module.id, module)));
        for mut stack in definitions.stacks {
            if let Some(caller) = stack.caller.take() {
                if let Some(base) = self.stacks.get(&caller.frames_of) {
                    stack = Stack { id: stack.id, ..Stack::clone(base) };
                }
                let location =
                    Location { path: Some(caller.file), line: Some(caller.line), ..Location::default() };
                self.callers.insert(stack.id, location);
            }
            self.has_live_python |= matches!(stack.parts, Some(Parts::Interpreted { .. }));
            self.frames.extend(stack.frames.iter().filter(|frame| frame.offset != Frame::INTERPRETER_ENTRY));
            stack.frames.shrink_to_fit();
            self.stacks.insert(stack.id, Arc::new(stack));
        }
        self.sub_allocators.extend(definitions.sub_allocators.into_iter().map(|each| (each.id, each)));
        self.devices.extend(definitions.devices.into_iter().map(|device| (device.index, device)));
    }

    /// A name replaces an earlier one for the same address, unless it says less.
    pub fn add_names(&mut self, names: impl IntoIterator<Item = NamedAddress>) {
        for NamedAddress { frame, locations } in names {
            let known = self.names.entry(frame).or_default();
            if detail(&locations) >= detail(known) {
                *known = locations;
            }
        }
    }

    /// The addresses that no resolver has looked at.
    pub fn unnamed_frames(&self) -> BTreeSet<Frame> {
        self.distinct_frames().filter(|frame| !self.names.contains_key(frame)).collect()
    }

    /// The addresses that a debug file could say more about.
    pub fn frames_without_lines(&self) -> BTreeSet<Frame> {
        self.distinct_frames().filter(|frame| !has_line(self.locations(*frame))).collect()
    }

    /// The text that came from the program, for whoever has to find fonts for it.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let locations = self.names.values().flatten().chain(self.callers.values());
        let of_code =
            locations.flat_map(|location| [&location.function, &location.path, &location.source]).flatten();
        let of_heaps = self.sub_allocators.values().map(|each| &each.name);
        of_code.chain(self.threads.values()).chain(of_heaps).map(String::as_str)
    }

    pub fn module(&self, id: ModuleId) -> Option<&Module> {
        self.modules.get(&id)
    }

    pub fn device(&self, index: DeviceIndex) -> Option<&Device> {
        self.devices.get(&index)
    }

    pub fn sub_allocator(&self, id: SubAllocatorId) -> Option<&SubAllocator> {
        self.sub_allocators.get(&id)
    }

    pub(crate) fn caller(&self, stack: StackId) -> Option<&Location> {
        self.callers.get(&stack)
    }

    pub fn thread_name(&self, id: ThreadId) -> Option<&str> {
        self.threads.get(&id).map(String::as_str)
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code
    }

    pub fn fatal_signal(&self) -> Option<i32> {
        self.fatal_signal
    }

    /// `None` for a framework that the recorder did not find in the process.
    pub fn hook(&self, framework: Framework) -> Option<Hook> {
        self.hooks.get(&framework).copied()
    }

    /// The recorder read Python frames itself. They did not come from a snapshot of PyTorch's.
    pub fn has_live_python(&self) -> bool {
        self.has_live_python
    }

    /// The version of a Python whose frames the stacks lack.
    pub fn unknown_python(&self) -> Option<&str> {
        self.unknown_python.as_deref()
    }

    pub fn nvml_error(&self) -> Option<&str> {
        self.nvml_error.as_deref()
    }

    pub fn stack(&self, id: StackId) -> Option<&Stack> {
        self.stacks.get(&id).map(|stack| &**stack)
    }

    pub(crate) fn modules(&self) -> impl Iterator<Item = &Module> {
        self.modules.values()
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = (&Frame, &Vec<Location>)> {
        self.names.iter()
    }

    pub fn locations(&self, frame: Frame) -> &[Location] {
        self.names.get(&frame).map_or(&[], Vec::as_slice)
    }

    /// In no order.
    pub(crate) fn distinct_frames(&self) -> impl Iterator<Item = Frame> {
        self.frames.iter().copied()
    }

    /// For a report that must not quote the program.
    pub fn forget_source_text(&mut self) {
        self.names.values_mut().flatten().for_each(|location| location.source = None);
    }

    /// Each stack's frames from the outermost in, with repeats.
    pub(crate) fn frames(&self) -> impl Iterator<Item = Frame> {
        let all = self.stacks.values().flat_map(|stack| stack.frames.iter().rev().copied());
        all.filter(|frame| frame.offset != Frame::INTERPRETER_ENTRY)
    }
}

fn has_line(locations: &[Location]) -> bool {
    locations.iter().any(|location| location.line.is_some())
}

fn detail(locations: &[Location]) -> (bool, bool, bool) {
    (has_line(locations), !locations.is_empty(), locations.iter().any(|location| location.source.is_some()))
}
