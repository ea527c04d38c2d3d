//! Puts a framework's tensors into the slabs that they lie in.

use vramtrace_format::{Address, Api, Call, Framework, HeapFact, HookProblem, Note, Place};

use super::Interpreter;
use crate::hook_status;
use crate::session::intake::RawCall;
use crate::session::interpret::slabs::{KnownSlab, known_slab};

impl Interpreter {
    /// `related` is the size of the block. For a refusal, it is the address of an earlier block, if any.
    pub(super) fn acquire_tensor(
        &mut self,
        framework: Framework,
        RawCall { call, related, context_place, .. }: RawCall,
    ) {
        if !call.result.succeeded() {
            let neighbour = self.driver_blocks.slab_at(related, &self.tally, &self.mappings);
            let place = match context_place {
                Place::Unknown => neighbour.map_or(self.last_refusal, |(_, device)| Place::Device(device)),
                known => known,
            };
            return self.refuse_tensor(framework, Call { place, ..call });
        }
        let call = Call {
            rounding_bytes: related.0.saturating_sub(call.size.0).try_into().unwrap_or(u32::MAX),
            ..call
        };
        // PyTorch's hook gives the device, for a tensor in a slab from before the recording.
        let in_earlier_slab = match call.place {
            Place::Device(device) if self.is_joined => framework.heap_on(device).map(Place::SubAllocator),
            _ => None,
        };
        if self.is_joined && framework != Framework::PyTorch {
            return hook_status::stand_down(framework, HookProblem::Joined);
        }
        match self.take_slabs(framework, &call).or(in_earlier_slab) {
            Some(place) => {
                // ggml places tensors in a buffer anew without freeing those that were there.
                if framework == Framework::Ggml {
                    self.free_tensor(call);
                }
                self.allocate(Call { place, ..call });
            }
            None if framework == Framework::PyTorch => {
                hook_status::stand_down(framework, HookProblem::Mismatch)
            }
            // The other hooks also see tensors in host memory.
            None => {}
        }
    }

    /// Gives the tensor's heap each slab under the tensor that it does not have yet. Returns the heap.
    fn take_slabs(&mut self, framework: Framework, tensor: &Call) -> Option<Place> {
        let (mut rest, mut heap) = (tensor.extent(), None);
        while !rest.is_empty() {
            let (place, slab) = match known_slab(&self.tally, Some(framework), rest.start) {
                Some(known) => (known.heap, known.slab),
                None => {
                    let (slab, device) =
                        self.driver_blocks.slab_at(rest.start, &self.tally, &self.mappings)?;
                    let place = Place::SubAllocator(framework.heap_on(device)?);
                    self.note(tensor.time, Note::Heap { place, fact: HeapFact::SlabTaken(slab) });
                    (place, slab)
                }
            };
            (rest.start, heap) = (slab.end(), Some(place));
        }
        heap
    }

    /// `call` is placed on its device.
    fn refuse_tensor(&mut self, framework: Framework, call: Call) {
        let Place::Device(device) = call.place else { return };
        let Some(place) = framework.heap_on(device).map(Place::SubAllocator) else { return };
        let reserved =
            self.tally.find_place(place).and_then(|heap| heap.slabs()).map(|slabs| slabs.reserved());
        let card = self.tally.find_place(call.place).and_then(|gpu| gpu.latest_sample()?.card);
        let free = card.map(|card| HeapFact::FreeOnCard(card.total - card.used - card.reserved));
        for fact in free.into_iter().chain([HeapFact::Reserved(reserved.unwrap_or_default())]) {
            self.note(call.time, Note::Heap { place, fact });
        }
        self.allocate(Call { place, ..call });
    }

    pub(super) fn free_tensor(&mut self, call: Call) {
        if self.tally.has_block(call.address) || call.api == Api::TorchTensor && self.unfollowed.may_be_live()
        {
            self.free(Call { rounding_bytes: 0, place: Place::Unknown, ..call });
        }
    }

    /// If a slab starts at `address`, it goes with the call, and so do the tensors that are still in it.
    pub(super) fn return_slab(&mut self, address: Address, call: &Call) {
        while let Some(KnownSlab { heap, slab, tensors }) =
            known_slab(&self.tally, None, address).filter(|known| known.slab.address == address)
        {
            if tensors > 0 {
                let is_inside = |block: &Call| {
                    block.place == heap && block.extent().start < slab.end() && block.extent().end > address
                };
                let mut inside: Vec<_> =
                    self.tally.blocks().filter(is_inside).map(|block| block.address).collect();
                inside.sort();
                inside.into_iter().for_each(|address| self.free(Call { address, ..*call }));
            }
            self.note(call.time, Note::Heap { place: heap, fact: HeapFact::SlabReturned(slab) });
        }
    }
}
