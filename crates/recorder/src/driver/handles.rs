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
}

impl HandleKind {
    pub fn key(self, handle: usize) -> Address {
        Address(handle as u64 ^ (self as u64) << 60)
    }
}
