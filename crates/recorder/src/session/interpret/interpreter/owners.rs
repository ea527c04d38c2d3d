//! Gives each block the context that it ends with, and ends those blocks when the context does.

use vramtrace_format::{Address, Api, Bytes, Call, ObjectKind, Place, StackId};

use super::Interpreter;
use crate::session::intake::RawCall;

impl Interpreter {
    /// The context that ends the call's block when it ends, or zero.
    #[inline(always)]
    pub(super) fn owner_of(&mut self, raw: &RawCall) -> Address {
        if raw.related == Address(0) {
            return Address(0);
        }
        let owner = self.contexts.owner_if_latest(raw.related).unwrap_or_else(|| self.enter_context(*raw));
        let outlives_it = matches!(
            raw.call.api,
            Api::MemAllocAsync | Api::MemAllocFromPoolAsync | Api::MemAllocFromManagedPool | Api::MemCreate
        );
        if outlives_it { Address(0) } else { owner }
    }

    #[cold]
    fn enter_context(&mut self, RawCall { call, related, context_place, .. }: RawCall) -> Address {
        let owner = self.contexts.enter(related);
        // The CUDA runtime gets its context through a private table, past the hooks.
        let stack = if self.is_joined { StackId::UNKNOWN } else { call.stack };
        self.add_context(
            Call { api: Api::DevicePrimaryCtxRetain, stack, ..call },
            owner,
            context_place,
            true,
        );
        owner
    }

    pub(super) fn add_context(&mut self, call: Call, context: Address, device: Place, is_primary: bool) {
        if self.contexts.add(context, device, is_primary) {
            let place = Place::Objects(ObjectKind::Context);
            self.allocate(Call { address: context, place, size: Bytes(1), ..call });
        }
    }

    pub(super) fn end_context(&mut self, context: Address, call: &Call) {
        self.free_all(self.tally.owned_by(context).collect(), call);
        if self.contexts.remove(context) {
            self.free(Call { address: context, ..*call });
        }
    }
}
