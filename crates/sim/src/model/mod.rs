//! One process's view of the driver, in safe code.

mod books;
mod capture;
mod code;
mod contents;
mod context;
mod graph;
mod green;
mod heap;
mod layout;
mod managed;
mod memory;
mod order;
mod pool;
mod ranges;
mod sharing;
mod uses;
mod virtual_memory;

use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::ops::Range;

pub use books::Books;
pub use capture::CaptureMode;
pub use context::{Resource, Stream};
pub use memory::{Bytes, Location};
pub use sharing::IpcHandle;
pub use uses::Touched;
pub use virtual_memory::GRANULARITY;

use crate::error::{Error, Result};
use crate::machine::{Card, Machine};
use capture::Capture;
use code::Code;
use context::Context;
use graph::{Executable, GraphMemory, Node};
use heap::Heap;
use managed::ManagedMemory;
use memory::Allocation;
use order::Order;
use pool::Pool;
use ranges::Ranges;
use sharing::Sharing;
use uses::Uses;
use virtual_memory::VirtualMemory;

/// Device addresses lie where Linux maps nothing, so the host cannot dereference them.
const FIRST_ADDRESS: u64 = 0x1000_0000_0000;
const ADDRESSES_PER_HEAP: u64 = 1 << 40;
const IMPORT_ADDRESSES: Range<u64> = 0x4400_0000_0000..0x4800_0000_0000;
const GRAPH_ADDRESSES: Range<u64> = 0x3000_0000_0000..0x3400_0000_0000;
const VIRTUAL_ADDRESSES: Range<u64> = 0x3400_0000_0000..0x4400_0000_0000;
/// Bytes that each kernel launch takes from the card for good, unseen by any allocation call.
const HIDDEN_VARIABLE: &str = "VRAMTRACE_SIM_HIDDEN_PER_LAUNCH";
const FIRST_HANDLE: usize = 0x0f00_0000_0000;

/// Stands for a context, stream, event, module or pool. No value is used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// A valid device ordinal of this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device(pub usize);

/// Something that a program can set and read back, and that changes nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Setting {
    Limit(u32),
    Priority,
    MathMode,
    PointerMode,
    /// The stream of a library's handle.
    Stream,
    Workspace,
}

struct Gpu {
    card: Card,
    heap: Heap,
    pool_addresses: Ranges,
    primary_context: Handle,
    primary_retains: u32,
    default_pool: Handle,
    current_pool: Handle,
    graph_memory: GraphMemory,
    /// Bytes on the card that no allocation call asked for, apart from contexts.
    hidden: u64,
}

pub struct Simulator {
    machine: Machine,
    gpus: Vec<Gpu>,
    handles_issued: usize,
    contexts: HashMap<Handle, Context>,
    /// What each stream, event and module is, and the context that owns it.
    resources: HashMap<Handle, (Resource, Handle)>,
    pools: BTreeMap<Handle, Pool>,
    allocations: BTreeMap<u64, Allocation>,
    /// The plain allocation behind each array.
    arrays: HashMap<Handle, u64>,
    /// The address of each module's variables.
    globals: HashMap<(Handle, CString), u64>,
    captures: Vec<Capture>,
    graphs: HashMap<Handle, Vec<Node>>,
    executables: HashMap<Handle, Executable>,
    graph_addresses: Ranges,
    import_addresses: Ranges,
    sharing: Sharing,
    code: Code,
    managed: ManagedMemory,
    hidden_per_launch: u64,
    /// Only if the books are to have them.
    uses: Option<Uses>,
    pub order: Order,
    pub settings: HashMap<(Handle, Setting), u64>,
    pub virtual_memory: VirtualMemory,
    pub books: Books,
}

impl Simulator {
    pub fn start() -> Result<Self> {
        let machine = Machine::from_environment().map_err(|error| {
            eprintln!("vramtrace simulator: {error}");
            Error::OperatingSystem
        })?;
        let cards = machine.visible_cards(std::env::var("CUDA_VISIBLE_DEVICES").ok().as_deref());
        if cards.is_empty() {
            return Err(Error::NoDevice);
        }
        let mut simulator = Self {
            machine,
            gpus: Vec::new(),
            handles_issued: 0,
            contexts: HashMap::new(),
            resources: HashMap::new(),
            pools: BTreeMap::new(),
            allocations: BTreeMap::new(),
            arrays: HashMap::new(),
            globals: HashMap::new(),
            captures: Vec::new(),
            graphs: HashMap::new(),
            executables: HashMap::new(),
            graph_addresses: Ranges::new(GRAPH_ADDRESSES.start, GRAPH_ADDRESSES.end - GRAPH_ADDRESSES.start),
            import_addresses: Ranges::new(
                IMPORT_ADDRESSES.start,
                IMPORT_ADDRESSES.end - IMPORT_ADDRESSES.start,
            ),
            sharing: Sharing::default(),
            order: Order::default(),
            code: Code::default(),
            managed: ManagedMemory::default(),
            settings: HashMap::new(),
            uses: Uses::if_wanted(),
            hidden_per_launch: std::env::var(HIDDEN_VARIABLE)
                .ok()
                .and_then(|bytes| bytes.parse().ok())
                .unwrap_or(0),
            virtual_memory: VirtualMemory::new(Ranges::new(
                VIRTUAL_ADDRESSES.start,
                VIRTUAL_ADDRESSES.end - VIRTUAL_ADDRESSES.start,
            )),
            books: Books { devices: vec![Default::default(); cards.len()], ..Books::default() },
        };
        cards.into_iter().for_each(|card| simulator.add_gpu(card));
        Ok(simulator)
    }

    pub fn device_count(&self) -> usize {
        self.gpus.len()
    }

    pub fn device(&self, ordinal: i32) -> Result<Device> {
        usize::try_from(ordinal)
            .ok()
            .filter(|index| *index < self.gpus.len())
            .map(Device)
            .ok_or(Error::InvalidDevice)
    }

    pub fn card(&self, device: Device) -> Card {
        self.gpus[device.0].card
    }

    pub fn capacity(&self, device: Device) -> u64 {
        self.machine.capacity(self.card(device))
    }

    pub fn free_bytes(&self, device: Device) -> u64 {
        self.machine.free_bytes(self.card(device))
    }

    pub fn new_handle(&mut self) -> Handle {
        self.handles_issued += 1;
        Handle(FIRST_HANDLE + 16 * self.handles_issued)
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub fn launch_kernel(&mut self, kernel: Handle, stream: Stream) -> Result {
        self.capturing_graph(stream)?;
        let device = self.stream_device(stream)?;
        self.load_kernel(kernel)?;
        self.touch_managed(device);
        self.take_hidden(device, self.hidden_per_launch)
    }

    fn take_hidden(&mut self, device: Device, bytes: u64) -> Result {
        if !self.machine.reserve(self.card(device), bytes) {
            return Err(Error::OutOfMemory);
        }
        self.gpus[device.0].hidden += bytes;
        Ok(())
    }

    fn add_gpu(&mut self, card: Card) {
        let device = Device(self.gpus.len());
        let addresses = |heap: u64| {
            Ranges::new(FIRST_ADDRESS + (2 * device.0 as u64 + heap) * ADDRESSES_PER_HEAP, ADDRESSES_PER_HEAP)
        };
        let (primary_context, default_pool) = (self.new_handle(), self.create_pool(Location::Device(device)));
        self.gpus.push(Gpu {
            card,
            heap: Heap::new(addresses(0)),
            pool_addresses: addresses(1),
            primary_context,
            primary_retains: 0,
            default_pool,
            current_pool: default_pool,
            graph_memory: GraphMemory::default(),
            hidden: 0,
        });
    }
}
