//! The stacks, modules, threads and devices that events refer to.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use vramtrace_format::{Chunk, Definitions, EncodeError, Encoder, SubAllocator};

use crate::driver::coverage;
use crate::os;

pub struct DefinitionLog {
    /// Those that the collector has yet to write. Each is added before the first event that refers to it.
    pub new: Mutex<Definitions>,
    /// Those that it has written, encoded, for snapshots and assertions. Lock this before `new`.
    written: Mutex<Vec<u8>>,
    /// One bit for each sub-allocator that has been defined.
    sub_allocators: AtomicU64,
}

impl DefinitionLog {
    pub fn new(first: Definitions) -> Self {
        Self { new: Mutex::new(first), written: Mutex::default(), sub_allocators: AtomicU64::new(0) }
    }

    #[inline]
    pub fn define_once(&self, sub_allocator: &SubAllocator) {
        let bit = 1 << sub_allocator.id.0;
        if self.sub_allocators.load(Ordering::Acquire) & bit == 0 {
            os::lock(&self.new).sub_allocators.push(sub_allocator.clone());
            self.sub_allocators.fetch_or(bit, Ordering::AcqRel);
        }
    }

    /// For the collector: encodes the new definitions onto `out`.
    pub fn write_new(&self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        let mut written = os::lock(&self.written);
        let mut definitions = std::mem::take(&mut *os::lock(&self.new));
        // A program can start threads without end, so they are not kept in memory.
        let threads =
            Definitions { threads: std::mem::take(&mut definitions.threads), ..Definitions::default() };
        if !definitions.is_empty() {
            let start = out.len();
            encoder.encode(coverage::source(), &Chunk::Definitions(definitions), out)?;
            written.extend_from_slice(&out[start..]);
        }
        if !threads.is_empty() {
            encoder.encode(coverage::source(), &Chunk::Definitions(threads), out)?;
        }
        Ok(())
    }

    /// Every stack, module and device so far, as chunks.
    pub fn encode_all(&self) -> Result<Vec<u8>, EncodeError> {
        let written = os::lock(&self.written);
        let (mut bytes, new) = (written.clone(), os::lock(&self.new).clone());
        Encoder::default().encode(coverage::source(), &Chunk::Definitions(new), &mut bytes)?;
        Ok(bytes)
    }
}
