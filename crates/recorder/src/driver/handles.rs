//! Keys for the things that have a handle and no address.

use vramtrace_format::Address;

/// A handle may have the same value as an address, so each kind gets its own range of keys, above all
/// addresses.
#[derive(Clone, Copy)]
pub enum HandleKind {
    Context = 1,
    Stream,
    Module,
    Graph,
    GraphExecutable,
    VirtualMemory,
    Array,
    RegisteredHostMemory,
    SubAllocation,
    Event,
    UnmappedHandle,
    MemoryPool,
}

impl HandleKind {
    pub fn key(self, handle: usize) -> Address {
        Address(handle as u64 ^ (self as u64) << 60)
    }

    /// The inverse of `key`.
    pub fn handle(self, key: Address) -> usize {
        self.key(key.0 as usize).0 as usize
    }
}
