//! Watches a block of cubecl's without keeping it alive.
//!
//! cubecl announces no free. A block is free once its pool has the only reference to it, and that count
//! is private. So this relies on cubecl 0.10.0's layout, which `layout_is_known` checks.

#![allow(unsafe_code)]

use std::sync::{Arc, Weak};

use cubecl_runtime::memory_management::{ManagedMemoryBinding, ManagedMemoryHandle};

/// Has the size and alignment of `ManagedMemoryDescriptor`, which has nothing to drop. It is never read.
type Descriptor = std::mem::MaybeUninit<[u64; 2]>;

/// Differs between any two blocks that exist or are being watched.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlockKey(usize);

pub struct BlockWatch(Weak<Descriptor>);

impl BlockWatch {
    pub fn new(memory: &ManagedMemoryHandle) -> Self {
        // SAFETY: A binding is one `Arc` of a descriptor, in the exact version that Cargo.toml asks for.
        let descriptor =
            unsafe { std::mem::transmute::<ManagedMemoryBinding, Arc<Descriptor>>(memory.clone().binding()) };
        Self(Arc::downgrade(&descriptor))
    }

    pub fn key(&self) -> BlockKey {
        BlockKey(self.0.as_ptr() as usize)
    }

    pub fn is_free(&self) -> bool {
        self.0.strong_count() <= 1
    }
}

/// Whether a watch agrees with cubecl's own answer, on a block that no pool has.
pub fn layout_is_known() -> bool {
    let pools = ManagedMemoryHandle::new();
    let (watch, users) = (BlockWatch::new(&pools), pools.clone());
    let while_used = [watch.is_free(), pools.is_free()];
    drop(users);
    while_used == [false; 2] && watch.is_free() && pools.is_free()
}
