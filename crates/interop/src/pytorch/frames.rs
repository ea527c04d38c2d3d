//! Interns frames and stacks by value, looking at each shared list once.

use foldhash::HashMap;
use vramtrace_format::{Definitions, Frame, Location, Module, ModuleId, NamedAddress, Names, Stack, StackId};

use super::SIMULATED_FRAME;
use crate::ImportError;
use crate::pickle::{Arena, Value};

const MAX_DEPTH: usize = 512;
const MAX_FRAMES: usize = 200_000;
const MAX_STACKS: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 512;
const MODULES: [(ModuleId, &str); 2] = [(ModuleId(1), Module::PYTHON), (ModuleId(2), Module::NATIVE)];

type FrameKey<'a> = (&'a [u8], &'a [u8], u64);

pub struct Frames<'a> {
    arena: &'a Arena,
    /// For each container, one more than the number of its frame or stack.
    known: Vec<u32>,
    frames: HashMap<FrameKey<'a>, u32>,
    names: Vec<NamedAddress>,
    stacks: HashMap<(Vec<u32>, bool), StackId>,
    scratch: Vec<u32>,
    simulated: Option<u32>,
}

impl<'a> Frames<'a> {
    pub fn new(arena: &'a Arena) -> Self {
        let (frames, names, stacks, scratch, simulated) = Default::default();
        Self { arena, known: vec![0; arena.containers()], frames, names, stacks, scratch, simulated }
    }

    pub fn stack(&mut self, list: Value) -> Result<StackId, ImportError> {
        let Some((container, items)) = list.container().zip(self.arena.list(list)) else {
            return Ok(StackId::UNKNOWN);
        };
        if self.known[container] == 0 {
            let mut key = (std::mem::take(&mut self.scratch), items.len() > MAX_DEPTH);
            key.0.clear();
            for item in items.iter().take(MAX_DEPTH) {
                key.0.push(self.frame(*item)?);
            }
            key.0.pop_if(|outermost| Some(*outermost) == self.simulated);
            let id = match self.stacks.get(&key) {
                _ if key.0.is_empty() => StackId::UNKNOWN,
                Some(id) => *id,
                None if self.stacks.len() >= MAX_STACKS => {
                    return Err(ImportError::TooMany { what: "different stacks", limit: MAX_STACKS });
                }
                None => {
                    let id = StackId(self.stacks.len() as u32 + 1);
                    *self.stacks.entry(key.clone()).or_insert(id)
                }
            };
            (self.known[container], self.scratch) = (id.0 + 1, key.0);
        }
        Ok(StackId(self.known[container] - 1))
    }

    pub fn are_simulated(&self) -> bool {
        self.simulated.is_some()
    }

    pub fn finish(self) -> (Definitions, Names) {
        let module = |(id, path): (ModuleId, &str)| Module {
            id,
            path: path.to_owned(),
            identity: None,
            is_program: false,
        };
        let stack = |((frames, truncated), id): ((Vec<u32>, bool), StackId)| {
            let frames = frames.into_iter().map(|number| self.names[number as usize].frame).collect();
            Stack { id, frames, truncated, ..Stack::default() }
        };
        let stacks = self.stacks.into_iter().map(stack).collect();
        (
            Definitions { modules: MODULES.map(module).into(), stacks, ..Definitions::default() },
            Names { addresses: self.names },
        )
    }

    #[inline]
    fn frame(&mut self, dict: Value) -> Result<u32, ImportError> {
        match dict
            .container()
            .filter(|_| self.arena.dict(dict).is_some())
            .map(|container| self.known[container])
        {
            Some(known @ 1..) => Ok(known - 1),
            _ => self.new_frame(dict),
        }
    }

    fn new_frame(&mut self, dict: Value) -> Result<u32, ImportError> {
        let fields = dict.container().zip(self.arena.fields(dict, ["name", "filename", "line"]));
        let (container, [name, file, line]) =
            fields.ok_or_else(|| ImportError::NotPyTorch("a frame is not a dict".to_owned()))?;
        let key = (self.arena.text(name), self.arena.text(file), self.arena.number(line).unwrap_or(0));
        let number = *self.frames.entry(key).or_insert(self.names.len() as u32);
        if number as usize == self.names.len() {
            if self.names.len() >= MAX_FRAMES {
                return Err(ImportError::TooMany { what: "different frames", limit: MAX_FRAMES });
            }
            self.simulated = self.simulated.or((key.0 == SIMULATED_FRAME.as_bytes()).then_some(number));
            self.names.push(named(key, number));
        }
        self.known[container] = number + 1;
        Ok(number)
    }
}

fn named((name, file, line): FrameKey<'_>, number: u32) -> NamedAddress {
    let known = |text: &[u8]| {
        (![&b""[..], b"??"].contains(&text))
            .then(|| String::from_utf8_lossy(&text[..text.len().min(MAX_NAME_BYTES)]).into_owned())
    };
    let (function, path) = (known(name), known(file));
    let is_python = path.as_deref().is_some_and(|path| {
        path.starts_with('<')
            || [".py", ".pyw", ".ipynb"].iter().any(|end| path.ends_with(end))
            || !vramtrace_sites::file_name(path).contains('.')
    });
    let location = Location {
        function: function.map(|function| if is_python { function } else { without_parameters(function) }),
        line: line.try_into().ok().filter(|line| *line > 0 && path.is_some()),
        path,
        ..Location::default()
    };
    let frame = Frame { module: MODULES[usize::from(!is_python)].0, offset: number.into() };
    NamedAddress { frame, locations: vec![location] }
}

/// PyTorch's C++ names take several lines with them.
fn without_parameters(mut function: String) -> String {
    let mut depth = 0;
    let is_opening = |character: char| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    };
    let signature = function.trim_end_matches(" const");
    if let Some(start) = signature.rfind(is_opening).filter(|start| *start > 0 && signature.ends_with(')')) {
        function.truncate(start);
    }
    // A node of the autograd graph is known by its class.
    if let Some(node) = function.strip_suffix("::apply").filter(|node| node.starts_with("torch::autograd::"))
    {
        function.truncate(node.len());
    }
    function
}
