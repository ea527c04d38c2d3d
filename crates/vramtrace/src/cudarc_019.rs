//! The instrumented allocator for cudarc 0.19. It needs the feature `cudarc-019`.
//!
//! The feature `cudarc` puts these same items at the crate's root. Use the paths in this module to be
//! explicit about the version, or beside the module for a later cudarc.
//!
//! ```
//! use vramtrace::cudarc_019::Allocator;
//! use vramtrace::cudarc_019::cudarc::driver::CudaContext;
//!
//! # vramtrace_doctest::on_simulator();
//! # let _recording = vramtrace::builder().start()?;
//! let gpu = Allocator::new(CudaContext::new(0)?.default_stream());
//! let weights = gpu.zeros::<u8>("weights", 1000)?;
//! # assert_eq!(vramtrace::stats()?.devices[0].tag("name", "weights").unwrap().allocated_bytes, 1000);
//!
//! let same_type: vramtrace::Allocator = gpu;
//! let same_cudarc: vramtrace::cudarc::driver::CudaSlice<u8> = weights;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![allow(unsafe_code)]

use std::fmt::Display;
use std::sync::Arc;

use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaSlice, CudaStream, DeviceRepr, DriverError, HostSlice, ValidAsZeroBits};
use vramtrace_format::{Bytes, DeviceIndex};

use crate::budget::{OverBudget, Policy};

/// cudarc 0.19, which this module's [`Allocator`] works with.
pub use ::cudarc;

/// Allocates ordinary `CudaSlice`s on a stream, each with a name, tags and the caller's line.
///
/// The line comes from the compiler, so the report has it even for a stripped binary. The name
/// becomes the tag `name`. The slices are dropped as usual, and mix freely with plain cudarc calls.
///
/// ```
/// use vramtrace::{AllocError, Allocator};
///
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// let gpu = Allocator::new(stream).with_budget("part", "kv", 1 << 20);
/// let weights = gpu.upload("embeddings", &[0.5f32; 1024])?;
///
/// let kv = gpu.clone().with_tag("part", "kv");
/// let keys = kv.zeros::<u8>("keys", 1 << 20)?;
/// let Err(AllocError::OverBudget(refusal)) = kv.zeros::<u8>("values", 1) else { panic!() };
/// assert_eq!(refusal.holders[0].name.as_deref(), Some("keys"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Allocator {
    stream: Arc<CudaStream>,
    policy: Policy,
}

impl Allocator {
    /// An allocator with no tags of its own and no budgets.
    pub fn new(stream: Arc<CudaStream>) -> Self {
        Self { stream, policy: Policy::default() }
    }

    /// Puts a tag on every block that this allocator makes, in addition to the tags of the current
    /// [`Scope`](crate::Scope).
    pub fn with_tag(mut self, key: &str, value: impl Display) -> Self {
        self.policy.add_tag(key, value);
        self
    }

    /// Refuses an allocation with this tag if the tag's blocks on the stream's device would then take
    /// more than `limit_bytes`. Every block with the tag counts, whoever allocated it.
    ///
    /// Budgets need the live figures. Where those are [`Unavailable`](crate::Unavailable), nothing is
    /// refused, and a line on standard error says so once. A tag with a budget is remembered until the
    /// process exits, so give budgets to tenants or components and not to single requests.
    pub fn with_budget(mut self, key: &str, value: impl Display, limit_bytes: u64) -> Self {
        self.policy.set_budget(key, value, Bytes(limit_bytes));
        self
    }

    /// The stream that this allocator allocates on.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// Allocates `len` uninitialised elements.
    ///
    /// # Errors
    ///
    /// If a budget or the driver refuses.
    ///
    /// # Safety
    ///
    /// The elements must be written before they are read, as with `CudaStream::alloc`.
    #[track_caller]
    pub unsafe fn alloc<T: DeviceRepr>(&self, name: &str, len: usize) -> Result<CudaSlice<T>, AllocError> {
        // cudarc would let the size wrap around.
        let size = len.checked_mul(size_of::<T>()).ok_or(DriverError(CUresult::CUDA_ERROR_INVALID_VALUE))?;
        let device = DeviceIndex(self.stream.context().ordinal() as u32);
        let _permit = self.policy.permit(name, device, Bytes(size as u64)).map_err(AllocError::OverBudget)?;
        // SAFETY: Passed on from the caller.
        Ok(unsafe { self.stream.alloc(len) }?)
    }

    /// Allocates `len` zeros.
    ///
    /// # Errors
    ///
    /// If a budget or the driver refuses.
    #[track_caller]
    pub fn zeros<T: DeviceRepr + ValidAsZeroBits>(
        &self,
        name: &str,
        len: usize,
    ) -> Result<CudaSlice<T>, AllocError> {
        // SAFETY: The slice is filled before it is returned.
        let mut slice = unsafe { self.alloc(name, len) }?;
        self.stream.memset_zeros(&mut slice)?;
        Ok(slice)
    }

    /// Allocates a copy of `host`.
    ///
    /// # Errors
    ///
    /// If a budget or the driver refuses.
    #[track_caller]
    pub fn upload<T: DeviceRepr, Host: HostSlice<T> + ?Sized>(
        &self,
        name: &str,
        host: &Host,
    ) -> Result<CudaSlice<T>, AllocError> {
        // SAFETY: The slice is filled before it is returned.
        let mut slice = unsafe { self.alloc(name, host.len()) }?;
        self.stream.memcpy_htod(host, &mut slice)?;
        Ok(slice)
    }
}

/// Why an [`Allocator`] made no slice.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AllocError {
    /// A budget refused, and the driver was not asked.
    #[error(transparent)]
    OverBudget(Box<OverBudget>),
    /// The driver refused.
    #[error(transparent)]
    Driver(#[from] DriverError),
}
