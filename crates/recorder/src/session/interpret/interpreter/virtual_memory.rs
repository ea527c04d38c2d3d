//! Follows virtual memory handles through their mappings. A handle that has been unmapped everywhere, and
//! not released, is a driver object until it is mapped again or released.

use std::collections::hash_map::Entry;

use vramtrace_format::{Address, Bytes, Call, ObjectKind, Place};

use super::Interpreter;
use crate::driver::HandleKind;

impl Interpreter {
    pub(super) fn map(&mut self, call: Call, handle: Address) {
        // A handle that was not created here was imported, and only now shows its size.
        if !self.tally.has_block(handle) {
            // It may as well be from before the recording.
            if self.is_joined {
                return;
            }
            self.allocate(Call { address: handle, place: Place::Imported, ..call });
        }
        self.end_unmapped(handle, &call);
        self.mappings.insert(call.address, handle);
        *self.mapping_counts.entry(handle).or_default() += 1;
        *self.extra_references.entry(handle).or_default() += 1;
    }

    pub(super) fn unmap(&mut self, call: Call) {
        let range = call.address..Address(call.address.0.saturating_add(call.size.0));
        let unmapped =
            Vec::from_iter(self.mappings.range(range).map(|(address, handle)| (*address, *handle)));
        for (address, handle) in unmapped {
            self.return_slab(address, &call);
            self.mappings.remove(&address);
            self.drop_reference(Call { address: handle, ..call });
            match self.mapping_counts.entry(handle) {
                Entry::Occupied(mut count) if *count.get() > 1 => *count.get_mut() -= 1,
                _ => {
                    self.mapping_counts.remove(&handle);
                    self.begin_unmapped(handle, &call);
                }
            }
        }
    }

    pub(super) fn release_handle(&mut self, call: Call) {
        self.drop_reference(call);
        if !self.tally.has_block(call.address) {
            self.end_unmapped(call.address, &call);
        }
    }

    /// It has the handle's own stack, so that both are charged to one line.
    fn begin_unmapped(&mut self, handle: Address, unmap: &Call) {
        if let Some(Call { stack, .. }) = self.tally.block(handle) {
            let place = Place::Objects(ObjectKind::UnmappedHandle);
            self.allocate(Call { address: unmapped_key(handle), size: Bytes(1), place, stack, ..*unmap });
        }
    }

    fn end_unmapped(&mut self, handle: Address, call: &Call) {
        if self.tally.has_block(unmapped_key(handle)) {
            self.free(Call { address: unmapped_key(handle), ..*call });
        }
    }
}

fn unmapped_key(handle: Address) -> Address {
    HandleKind::UnmappedHandle.key(HandleKind::VirtualMemory.handle(handle))
}
