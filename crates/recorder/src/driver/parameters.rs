//! The sizes of a kernel's parameters. The driver tells them from CUDA 12.4 on.

use foldhash::HashMap;

use super::abi::{CUfunction, CUkernel, CUresult};
use super::{Driver, remembered};
use crate::os::{self, ThreadSlot};

/// A kernel's parameters take at most 32,764 bytes.
const MAX_PARAMETERS: usize = 1 << 15;

/// A thread's answers. They hold until a module, or whatever else has a handle, is destroyed.
#[derive(Default)]
struct Known {
    generation: u64,
    /// Empty where the driver would not say.
    sizes: HashMap<usize, Box<[usize]>>,
}

static KNOWN: ThreadSlot<Known> = ThreadSlot::new();

impl Driver {
    /// Calls `read` with the size of each parameter. False if they are unknown.
    ///
    /// # Safety
    ///
    /// `kernel` must have just been launched.
    #[inline]
    pub unsafe fn with_parameter_sizes(&self, kernel: CUfunction, read: impl FnOnce(&[usize])) -> bool {
        KNOWN.with(|known| {
            let generation = remembered::generation();
            let sizes = match known.sizes.get(&kernel.0).filter(|_| known.generation == generation) {
                Some(sizes) => sizes,
                // SAFETY: Passed on from the caller.
                None => unsafe { self.learn(known, kernel, generation) },
            };
            read(sizes);
            !sizes.is_empty()
        })
    }

    /// A launch takes a function or a library's kernel alike, and each kind has a query of its own.
    #[cold]
    unsafe fn learn<'a>(&self, known: &'a mut Known, kernel: CUfunction, generation: u64) -> &'a [usize] {
        let _undisturbed = os::Undisturbed::new();
        if os::is_short_of_memory() {
            return &[];
        }
        if std::mem::replace(&mut known.generation, generation) != generation {
            known.sizes.clear();
        }
        // SAFETY: Passed on from the caller.
        let sizes = unsafe {
            all_sizes(|index, size| self.function_parameter(kernel, index, size))
                .or_else(|| all_sizes(|index, size| self.kernel_parameter(CUkernel(kernel.0), index, size)))
        };
        known.sizes.entry(kernel.0).insert_entry(sizes.unwrap_or_default()).into_mut()
    }
}

/// The driver answers alike for an index past the last and for some bad handles, so no parameters is no answer.
fn all_sizes(ask: impl Fn(usize, &mut usize) -> CUresult) -> Option<Box<[usize]>> {
    let mut sizes = Vec::new();
    while sizes.len() < MAX_PARAMETERS {
        let mut size = 0;
        match ask(sizes.len(), &mut size) {
            CUresult::SUCCESS => sizes.push(size),
            CUresult::INVALID_VALUE if !sizes.is_empty() => return Some(sizes.into()),
            _ => break,
        }
    }
    None
}
