//! The instrumented allocator. The hooks count its blocks as they count all others, so it only adds
//! labels and checks budgets.

#![allow(unsafe_code)]

use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::{Arc, Mutex, Once, PoisonError};

use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaSlice, CudaStream, DeviceRepr, DriverError, HostSlice, ValidAsZeroBits};
use vramtrace_format::{Bytes, DeviceIndex, Tag};
use vramtrace_text::words;

use crate::scope::{self, table};
use crate::{Holder, Scope, holder, linked};

/// Held from the check of a budget until the driver has answered, so that two threads cannot both
/// take its last bytes. By device.
static TURNS: [Mutex<()>; 16] = [const { Mutex::new(()) }; _];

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
    tags: Vec<(String, String)>,
    budgets: Vec<(Tag, Bytes)>,
}

impl Allocator {
    /// An allocator with no tags of its own and no budgets.
    pub fn new(stream: Arc<CudaStream>) -> Self {
        Self { stream, tags: Vec::new(), budgets: Vec::new() }
    }

    /// Puts a tag on all that this allocator makes, beside those of the current [`Scope`].
    pub fn with_tag(mut self, key: &str, value: impl Display) -> Self {
        self.tags.push((key.to_owned(), table::bounded(value)));
        self
    }

    /// Refuses an allocation with this tag if the tag's blocks on the stream's device would then
    /// take more than `limit_bytes`. All of them count, whoever allocated them.
    ///
    /// Budgets need the live figures. Where those are [`Unavailable`](crate::Unavailable), nothing
    /// is refused, and a line on standard error says so once. A tag with a budget is remembered for
    /// good, so give them to tenants or components and not to single requests.
    pub fn with_budget(mut self, key: &str, value: impl Display, limit_bytes: u64) -> Self {
        let tag = table::pin(key, value);
        self.budgets.retain(|(other, _)| *other != tag);
        self.budgets.push((tag, Bytes(limit_bytes)));
        self
    }

    /// The stream that it allocates on.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// Allocates `len` elements, and leaves them as they are.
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
        let with_own_tags =
            self.tags.iter().fold(Scope::current(), |scope, (key, value)| scope.tag(key, value));
        let scope =
            with_own_tags.tag(Tag::NAME, name).restore(|tag| self.budgets.iter().any(|(own, _)| own == tag));
        let budgets = self.budgets_for(&scope);
        let _turn = (!budgets.is_empty()).then(|| {
            TURNS[self.stream.context().ordinal() % TURNS.len()]
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        });
        for (tag, limit) in budgets {
            self.check(tag, *limit, Bytes(size as u64))?;
        }
        let _entered = scope.enter();
        // SAFETY: Passed on from the caller.
        Ok(scope::called_from(Location::caller(), || unsafe { self.stream.alloc(len) })?)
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
        // SAFETY: It is filled before it is returned.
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
        // SAFETY: It is filled before it is returned.
        let mut slice = unsafe { self.alloc(name, host.len()) }?;
        self.stream.memcpy_htod(host, &mut slice)?;
        Ok(slice)
    }

    fn budgets_for(&self, scope: &Scope) -> Vec<&(Tag, Bytes)> {
        if self.budgets.is_empty() {
            return Vec::new();
        }
        if !crate::recording::is_on() {
            say_budgets_are_off(crate::Unavailable::Off);
            return Vec::new();
        }
        let tags = table::describe(scope.labels().tags);
        self.budgets.iter().filter(|(tag, _)| tags.contains(tag)).collect()
    }

    fn check(&self, tag: &Tag, limit: Bytes, requested: Bytes) -> Result<(), AllocError> {
        let device = DeviceIndex(self.stream.context().ordinal() as u32);
        let fits = |held: Bytes| requested.0 == 0 || held + requested <= limit;
        let Ok(Some(holders)) = linked::holders_unless(device, tag, fits).map_err(say_budgets_are_off) else {
            return Ok(());
        };
        Err(AllocError::OverBudget(Box::new(OverBudget {
            key: tag.key.clone(),
            value: tag.value.clone(),
            device: device.0,
            limit_bytes: limit.0,
            held_bytes: holders.iter().map(|holder| holder.bytes).sum(),
            requested_bytes: requested.0,
            holders,
        })))
    }
}

fn say_budgets_are_off(reason: crate::Unavailable) {
    static SAID: [Once; 2] = [const { Once::new() }; _];
    let is_passing = reason == crate::Unavailable::Busy;
    let what = if is_passing {
        "an allocation was not held to its budget, and others may not be"
    } else {
        "budgets are not enforced"
    };
    SAID[usize::from(is_passing)].call_once(|| linked::say(format_args!("{what}: {reason}")));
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

/// An allocation that would have exceeded a tag's budget.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OverBudget {
    /// The tag's key.
    pub key: String,
    /// The tag's value.
    pub value: String,
    /// The CUDA ordinal.
    pub device: u32,
    /// The budget.
    pub limit_bytes: u64,
    /// What the tag's blocks took.
    pub held_bytes: u64,
    /// The size of the allocation.
    pub requested_bytes: u64,
    /// They sum to `held_bytes`. Blocks from other calls than an [`Allocator`]'s have no location,
    /// as reading debug information would stall the caller.
    pub holders: Vec<Holder>,
}

impl std::error::Error for OverBudget {}

impl Display for OverBudget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tag = words::inert(format_args!("{}={}", self.key, self.value));
        let [requested, limit, held] =
            [self.requested_bytes, self.limit_bytes, self.held_bytes].map(holder::exactly);
        write!(
            formatter,
            "{requested} more would exceed the budget of {limit} for {tag} on GPU {}, which holds {held}",
            self.device
        )?;
        formatter.write_str(&holder::list(&self.holders))
    }
}
