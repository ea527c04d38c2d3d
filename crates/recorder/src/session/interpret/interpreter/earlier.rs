//! Notes the frees of blocks from before a recording that joined a running process.

use vramtrace_format::{Address, Api, Bytes, Call, Framework, Note, ObjectKind, Place};

use super::Interpreter;

impl Interpreter {
    /// True if that is all that the call did.
    pub(super) fn free_earlier(&mut self, call: &Call) -> bool {
        let unknown = (Place::Unknown, Bytes(0));
        let object = |kind| (Place::Objects(kind), Bytes(1));
        let ends_a_context =
            matches!(call.api, Api::CtxDestroy | Api::DevicePrimaryCtxRelease | Api::DevicePrimaryCtxReset);
        let end = Address(call.address.0.saturating_add(call.size.0));
        let (place, size) = match (call.api, call.place) {
            _ if !call.result.succeeded() => return false,
            _ if ends_a_context => unknown,
            _ if call.address == Address(0) || self.may_be_live(call.address) => return false,
            (Api::MemFree | Api::MemFreeAsync, _) => (call.place, call.size),
            (Api::MemFreeHost, _) => (Place::PinnedHost, call.size),
            (Api::MemHostUnregister, _) => (Place::PinnedHost, Bytes(0)),
            (Api::IpcCloseMemHandle, _) => (Place::Imported, Bytes(0)),
            (Api::SubFree, place) => (place, Bytes(0)),
            (Api::TorchTensor, Place::Device(device)) => {
                (Framework::PyTorch.heap_on(device).map_or(Place::Unknown, Place::SubAllocator), call.size)
            }
            (Api::MemUnmap, _) if self.mappings.range(call.address..end).next().is_none() => unknown,
            (Api::MemRelease | Api::ArrayDestroy, _) => unknown,
            (Api::EventDestroy, _) => object(ObjectKind::Event),
            (Api::StreamDestroy, _) => object(ObjectKind::Stream),
            (Api::ModuleUnload, _) => object(ObjectKind::Module),
            (Api::MemPoolDestroy, _) => object(ObjectKind::MemoryPool),
            (Api::GraphExecDestroy, _) => object(ObjectKind::GraphExecutable),
            _ => return false,
        };
        self.note(call.time, Note::EarlierFreed { place, size });
        !ends_a_context
    }
}
