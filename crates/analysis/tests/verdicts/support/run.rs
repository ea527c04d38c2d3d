//! Writes down what the recorder would, for a program that a test makes up.

use vramtrace_format::{
    Address, Api, Bytes, Call, CallResult, Chunk, Definitions, Device, DeviceIndex, End, Event, EventIndex,
    EventRun, Fingerprint, GpuWork, HostSample, Nanos, Note, ObjectKind, Place, StepId, StepStart,
    SubAllocatorId, Tag, TagSetId,
};

use super::card::{CARD_BYTES, Card, Nvml, PAGE_BYTES};
use super::judged::{self, Judged};
use super::stacks::{Line, Stacks};
use super::{GIB, MIB, Random};

const SAMPLE_INTERVAL: Nanos = Nanos(10_000_000);
const SUB_ALLOCATOR: (SubAllocatorId, &str) = (SubAllocatorId(0), "pages");
/// On a noisy machine, the scheduler interrupts one call in this many.
const CALLS_PER_INTERRUPTION: u64 = 2000;

/// What a call asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Pool,
    Plain,
    Graph,
    PinnedHost,
    /// Part of a [slab](Run::slab).
    Page,
    Object(ObjectKind),
}

pub struct Block {
    memory: Memory,
    device: usize,
    call: Call,
}

/// One process on a machine with two GPUs. NVML and the host are sampled as virtual time passes.
#[derive(Default)]
pub struct Run {
    /// The process's own memory on the host, pinned memory aside.
    pub heap_bytes: u64,
    /// As in release 1, launches are not counted.
    pub hides_launches: bool,
    work: GpuWork,
    noted_calls: u64,
    exit_code: Option<i32>,
    events: Vec<Event>,
    now: Nanos,
    next_sample: Nanos,
    noise: Option<Random>,
    stacks: Stacks,
    last_address: u64,
    cards: [Card; 2],
    device: usize,
    pinned_bytes: u64,
    slab_bytes: u64,
    page_bytes: u64,
    tag_sets: Vec<Tag>,
    tags: TagSetId,
    steps_begun: u32,
    step: StepId,
}

impl Run {
    /// With a context on GPU 0. Each call takes a microsecond.
    pub fn new() -> Self {
        Self::with_nvml(Nvml::CardAndProcess)
    }

    pub fn with_nvml(nvml: Nvml) -> Self {
        let mut run = Self { heap_bytes: 100 * MIB, ..Self::default() };
        run.cards.iter_mut().for_each(|card| card.nvml = nvml);
        run.use_device(0);
        run
    }

    /// The first reading comes after the context, as when NVML is slow to start, and has no listing.
    pub fn read_late(nvml: Nvml) -> Self {
        let mut run = Self { heap_bytes: 100 * MIB, ..Self::default() };
        run.create("primary context", ObjectKind::Context);
        let card = run.card();
        (card.nvml, card.is_in_use, card.is_between_listings) = (nvml, true, true);
        run
    }

    /// The recording begins in a process that has 2 GiB in its pool, and 4 GiB of `hidden_bytes`.
    pub fn joined(nvml: Nvml) -> Self {
        let mut run = Self::read_late(nvml);
        let card = run.card();
        (card.is_joined, card.hidden_bytes) = (true, 4 * GIB);
        card.pool.change(|_| 2 * GIB);
        run
    }

    /// Calls take uneven times, and now and then the scheduler holds one up for milliseconds.
    pub fn on_a_noisy_machine(seed: u32) -> Self {
        Self { noise: Some(Random::new(seed)), ..Self::new() }
    }

    pub fn use_device(&mut self, device: usize) {
        self.device = device;
        if !std::mem::replace(&mut self.card().is_in_use, true) {
            self.sample();
            self.create("primary context", ObjectKind::Context);
            self.sample();
        }
    }

    /// The GPU that is in use.
    pub fn card(&mut self) -> &mut Card {
        &mut self.cards[self.device]
    }

    pub fn wait_micros(&mut self, micros: u64) {
        self.pass(Nanos(micros * 1000));
    }

    /// Launches kernels. Their total is noted as seldom as the recorder does.
    pub fn launch(&mut self, kernels: u64) {
        self.work.launches += kernels;
        self.pass(Nanos(kernels * 1000));
        if !self.hides_launches && self.work.calls() > self.noted_calls + self.noted_calls / 100 {
            self.noted_calls = self.work.calls();
            self.note(Note::Work(self.work));
        }
    }

    pub fn synchronise(&mut self) {
        self.work.synchronisations += 1;
        self.launch(0);
    }

    pub fn copy(&mut self) {
        self.work.copies += 1;
        self.launch(0);
    }

    pub fn launch_graph(&mut self) {
        self.work.graph_launches += 1;
        self.launch(1);
    }

    pub fn seconds(&self) -> f64 {
        self.now.as_seconds()
    }

    /// From the pool, as `cuMemAllocAsync` does.
    pub fn alloc(&mut self, line: Line, bytes: u64) -> Block {
        self.alloc_in(Memory::Pool, line, bytes)
    }

    pub fn alloc_in(&mut self, memory: Memory, line: Line, bytes: u64) -> Block {
        self.try_alloc_in(memory, line, bytes).unwrap_or_else(|| panic!("there is no room at `{line}`"))
    }

    pub fn create(&mut self, line: Line, kind: ObjectKind) -> Block {
        self.alloc_in(Memory::Object(kind), line, 1)
    }

    /// A module whose code is the same as that of any other with this `fingerprint`.
    pub fn load_code(&mut self, line: Line, fingerprint: u64) -> Block {
        let module = self.create(line, ObjectKind::Module);
        self.note(Note::CodeLoaded { module: module.call.address, fingerprint: Fingerprint(fingerprint) });
        module
    }

    /// `None` if there is no room. The refusal is recorded.
    pub fn try_alloc_in(&mut self, memory: Memory, line: Line, bytes: u64) -> Option<Block> {
        let (place, api, _) = memory.place_and_calls(self.device);
        let mut call = Call { place, size: Bytes(bytes), ..self.call(line, api) };
        (call.tags, call.step) = (self.tags, self.step);
        let before = (self.cards, self.page_bytes);
        self.book(memory, self.device, bytes, u64::wrapping_add);
        if self.card().is_overfull() || self.page_bytes > self.slab_bytes {
            (self.cards, self.page_bytes) = before;
            self.sample();
            self.events.push(Event::Allocation(Call { result: CallResult::OUT_OF_MEMORY, ..call }));
            return None;
        }
        call.address = Address(self.last_address + PAGE_BYTES);
        self.last_address += bytes.next_multiple_of(PAGE_BYTES);
        self.events.push(Event::Allocation(call));
        Some(Block { memory, device: self.device, call })
    }

    /// A block that the run's one sub-allocator hands out as [`Memory::Page`]s.
    pub fn slab(&mut self, line: Line, bytes: u64) {
        self.tagged(Tag::SLAB, SUB_ALLOCATOR.1, |run| run.alloc_in(Memory::Plain, line, bytes));
        self.slab_bytes += bytes;
    }

    /// Frees each of `blocks`, which may be an `Option` or a `Vec`.
    pub fn free_all(&mut self, line: Line, blocks: impl IntoIterator<Item = Block>) {
        blocks.into_iter().for_each(|block| self.free(line, block));
    }

    pub fn free(&mut self, line: Line, block: Block) {
        self.try_free(line, block, CallResult::SUCCESS);
    }

    /// A free to which the driver answers `result`.
    pub fn try_free(&mut self, line: Line, block: Block, result: CallResult) {
        let (place, _, api) = block.memory.place_and_calls(block.device);
        let Call { address, size, .. } = block.call;
        let call = Call { place, address, size, result, ..self.call(line, api) };
        if result.succeeded() {
            self.book(block.memory, block.device, size.0, u64::wrapping_sub);
        }
        self.events.push(Event::Free(call));
    }

    /// Puts `line` on the stack of every call until [`leave`](Self::leave).
    pub fn enter(&mut self, line: Line) {
        self.stacks.callers.push(line);
    }

    pub fn leave(&mut self) {
        self.stacks.callers.pop();
    }

    /// The tag replaces any that was in force.
    pub fn tagged<T>(&mut self, key: &str, value: &str, body: impl FnOnce(&mut Self) -> T) -> T {
        let tag = Tag::new(key, value);
        let known = self.tag_sets.iter().position(|known| *known == tag);
        let id = TagSetId(known.unwrap_or(self.tag_sets.len()) as u32 + 1);
        if known.is_none() {
            self.tag_sets.push(tag.clone());
            self.note(Note::TagSet { id, tags: vec![tag] });
        }
        let outer = std::mem::replace(&mut self.tags, id);
        let result = body(self);
        self.tags = outer;
        result
    }

    pub fn step<T>(&mut self, name: &str, body: impl FnOnce(&mut Self) -> T) -> T {
        let (id, result) = self.unfinished_step(name, body);
        self.end_step(id);
        result
    }

    /// The step stays open after `body`, as a request does while it waits in a queue.
    pub fn unfinished_step<T>(&mut self, name: &str, body: impl FnOnce(&mut Self) -> T) -> (StepId, T) {
        self.steps_begun += 1;
        let (id, parent) = (StepId(self.steps_begun), self.step);
        self.note(Note::StepBegan(StepStart { id, parent, name: name.to_owned(), tags: self.tags }));
        self.step = id;
        let result = body(self);
        self.step = parent;
        (id, result)
    }

    pub fn end_step(&mut self, id: StepId) {
        self.note(Note::StepEnded { id });
    }

    pub fn exit_with(self, code: i32) -> Judged {
        Self { exit_code: Some(code), ..self }.exit()
    }

    pub fn exit(mut self) -> Judged {
        if !self.hides_launches {
            self.note(Note::Work(self.work));
        }
        self.sample();
        let end = End { time: self.now, events: EventIndex(self.events.len() as u64) };
        Judged::new(self.chunks().into_iter().chain([Chunk::End(end)]))
    }

    /// The recording just stops.
    pub fn kill(self) -> Judged {
        Judged::new(self.chunks())
    }

    fn chunks(self) -> [Chunk; 3] {
        let device = |index| Device {
            index: DeviceIndex(index),
            uuid: None,
            name: None,
            capacity: Some(Bytes(CARD_BYTES)),
        };
        let definitions = Definitions {
            modules: vec![Stacks::module()],
            stacks: self.stacks.definitions(),
            devices: vec![device(0), device(1)],
            sub_allocators: vec![judged::sub_allocator(SUB_ALLOCATOR.0, SUB_ALLOCATOR.1)],
            exit_code: self.exit_code,
            joined: self.cards[0].is_joined,
            ..Definitions::default()
        };
        [
            Chunk::Definitions(definitions),
            Chunk::Names(self.stacks.names()),
            Chunk::Events(EventRun { first: EventIndex(0), events: self.events }),
        ]
    }

    fn call(&mut self, line: Line, api: Api) -> Call {
        self.pass(Nanos(match &self.noise {
            None => 1000,
            Some(noise) if noise.between(1, CALLS_PER_INTERRUPTION) == 1 => noise.between(1, 8) * 1_000_000,
            Some(noise) => noise.between(200, 3000),
        }));
        Call { time: self.now, stack: self.stacks.at(line), api, ..Call::default() }
    }

    /// Adds a block to the books that it counts in, or subtracts it.
    fn book(&mut self, memory: Memory, device: usize, bytes: u64, change: fn(u64, u64) -> u64) {
        let card = &mut self.cards[device];
        match memory {
            Memory::Pool => card.pool.change(|live| change(live, bytes)),
            Memory::Graph => card.graphs.change(|live| change(live, bytes)),
            Memory::Plain => card.plain_bytes = change(card.plain_bytes, bytes.next_multiple_of(PAGE_BYTES)),
            Memory::PinnedHost => self.pinned_bytes = change(self.pinned_bytes, bytes),
            Memory::Page => self.page_bytes = change(self.page_bytes, bytes),
            Memory::Object(ObjectKind::Context) => card.contexts = change(card.contexts, 1),
            Memory::Object(_) => {}
        }
    }

    fn pass(&mut self, time: Nanos) {
        let until = self.now + time;
        while self.next_sample <= until {
            self.now = self.next_sample;
            self.next_sample += SAMPLE_INTERVAL;
            self.sample();
        }
        self.now = until;
    }

    fn sample(&mut self) {
        for (card, index) in self.cards.into_iter().zip(0..).filter(|(card, _)| card.is_in_use) {
            self.note(Note::DeviceSample(card.sample(DeviceIndex(index))));
        }
        let resident = Bytes(self.heap_bytes + self.pinned_bytes);
        self.note(Note::HostSample(HostSample { resident, anonymous: resident, ..HostSample::default() }));
    }

    fn note(&mut self, note: Note) {
        self.events.push(Event::Note(self.now, Box::new(note)));
    }
}

impl Memory {
    /// Where such a block lives, the call that makes it, and the call that ends it.
    fn place_and_calls(self, device: usize) -> (Place, Api, Api) {
        let gpu = Place::Device(DeviceIndex(device as u32));
        match self {
            Self::Pool => (gpu, Api::MemAllocAsync, Api::MemFreeAsync),
            Self::Plain => (gpu, Api::MemAlloc, Api::MemFree),
            Self::Graph => (gpu, Api::GraphLaunch, Api::MemFreeAsync),
            Self::PinnedHost => (Place::PinnedHost, Api::MemAllocHost, Api::MemFreeHost),
            Self::Page => (Place::SubAllocator(SUB_ALLOCATOR.0), Api::SubAllocate, Api::SubFree),
            Self::Object(kind) => {
                let (create, destroy) = match kind {
                    ObjectKind::Context => (Api::CtxCreate, Api::CtxDestroy),
                    ObjectKind::GraphExecutable => (Api::GraphInstantiate, Api::GraphExecDestroy),
                    ObjectKind::Stream => (Api::StreamCreate, Api::StreamDestroy),
                    ObjectKind::Module => (Api::ModuleLoad, Api::ModuleUnload),
                    ObjectKind::Event => (Api::EventCreate, Api::EventDestroy),
                    ObjectKind::GreenContext => (Api::GreenCtxCreate, Api::GreenCtxDestroy),
                    ObjectKind::UnmappedHandle => (Api::MemUnmap, Api::MemRelease),
                    ObjectKind::MemoryPool => (Api::MemPoolCreate, Api::MemPoolDestroy),
                    ObjectKind::Import => (Api::IpcOpenMemHandle, Api::IpcCloseMemHandle),
                };
                (Place::Objects(kind), create, destroy)
            }
        }
    }
}
