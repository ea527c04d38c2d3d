//! Passes allocations and frees to the recorder, in the order in which they happened.
//!
//! A block may get its address before it is known which line asked for it. It then waits here, and so
//! does everything after it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use vramtrace_format::{Address, Bytes, DeviceIndex, Framework, Stream};
use vramtrace_recorder::capture::frameworks::adapter::{self, Origin, Tensor};

use crate::block::{BlockKey, BlockWatch};

pub const CUBECL: Framework = Framework::Cubecl;

static JOURNAL: LazyLock<Mutex<Journal>> = LazyLock::new(Mutex::default);

pub fn lock() -> MutexGuard<'static, Journal> {
    JOURNAL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Who asked for a block.
#[derive(Clone)]
pub struct Requester {
    pub settled: Arc<OnceLock<Option<Origin>>>,
    /// The program's latest operation when the block was asked for.
    pub latest_call: Option<Origin>,
}

impl Requester {
    pub fn known(origin: Option<Origin>) -> Self {
        Self { settled: Arc::new(origin.into()), latest_call: origin }
    }

    pub fn origin(&self) -> Option<Origin> {
        self.settled.get().copied().unwrap_or(self.latest_call)
    }
}

/// cubecl has a pool for each stream of each device.
#[derive(Clone, Copy, PartialEq)]
pub struct Pool {
    pub device: DeviceIndex,
    pub stream_index: u64,
}

pub struct LiveBlock {
    pub watch: BlockWatch,
    pub pool: Pool,
    pub address: Address,
    pub size: Bytes,
}

enum Entry {
    Allocated(Address, Bytes, Requester),
    Freed(Address),
}

#[derive(Default)]
pub struct Journal {
    /// Of the blocks that have no address yet.
    requesters: HashMap<BlockKey, Requester>,
    live: Vec<LiveBlock>,
    waiting: VecDeque<Entry>,
}

impl Journal {
    pub fn expect(&mut self, block: BlockKey, requester: Requester) {
        self.requesters.insert(block, requester);
    }

    pub fn take_requester(&mut self, block: BlockKey) -> Requester {
        self.requesters.remove(&block).unwrap_or_else(|| Requester::known(None))
    }

    pub fn allocated(&mut self, block: LiveBlock, requester: Requester) {
        // The new block may lie where one of these did.
        self.note_frees();
        self.waiting.push_back(Entry::Allocated(block.address, block.size, requester));
        self.live.push(block);
        self.pass_on();
    }

    /// This looks at every live block, as cubecl itself does to place a new one.
    pub fn note_frees(&mut self) {
        let freed = self.live.extract_if(.., |block| block.watch.is_free());
        self.waiting.extend(freed.map(|block| Entry::Freed(block.address)));
    }

    pub fn bytes_in_use(&mut self, pool: Pool) -> u64 {
        self.note_frees();
        self.live.iter().filter(|block| block.pool == pool).map(|block| block.size.0).sum()
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Stops at the first block whose line is still open.
    pub fn pass_on(&mut self) {
        let is_open = |entry: &Entry| matches!(entry, Entry::Allocated(.., by) if by.settled.get().is_none());
        let ready = self.waiting.iter().position(is_open).unwrap_or(self.waiting.len());
        self.waiting.drain(..ready).for_each(record);
    }

    pub fn pass_on_everything(&mut self) {
        self.note_frees();
        self.waiting.drain(..).for_each(record);
    }
}

fn record(entry: Entry) {
    match entry {
        Entry::Allocated(address, size, requester) => {
            let tensor = Tensor { address, requested: size, block: size, stream: Stream::NONE };
            adapter::allocated(CUBECL, tensor, requester.origin());
        }
        Entry::Freed(address) => adapter::freed(CUBECL, address),
    }
}
