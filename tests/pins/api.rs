//! Every public item of release 1's library, with its exact type. A break here fails to compile.
//!
//! Each generic function is called from one that has only release 1's bounds, so that a new bound
//! is caught too.

#![allow(dead_code, reason = "compiling is the check")]

use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use vramtrace::cudarc::driver::{CudaSlice, CudaStream, DeviceRepr, DriverError, HostSlice, ValidAsZeroBits};
use vramtrace::{
    AllocError, Allocator, Builder, DeviceStats, Entered, Holder, Measurement, OverBudget, Recording, Scope,
    Scoped, SnapshotError, StartError, Stats, SubAllocator, SubAllocatorStats, TagStats, TracingLayer,
    Trigger, Unavailable,
};

/// A function pointer would accept a looser signature, such as one that borrows, and that is fine.
macro_rules! functions {
    ($($function:path: $signature:ty;)*) => { $(const _: $signature = $function;)* };
}

functions! {
    vramtrace::builder: fn() -> Builder;
    vramtrace::ensure_started: fn();
    vramtrace::prometheus: fn() -> String;
    vramtrace::reset_peak: fn();
    vramtrace::stats: fn() -> Result<Stats, Unavailable>;
    vramtrace::step: fn(&'static str) -> Scope;
    Allocator::new: fn(Arc<CudaStream>) -> Allocator;
    Allocator::stream: fn(&Allocator) -> &Arc<CudaStream>;
    Builder::enabled: fn(Builder, bool) -> Builder;
    Builder::snapshot_on: fn(Builder, Trigger) -> Builder;
    Builder::snapshot_interval: fn(Builder, Duration) -> Builder;
    Builder::start: fn(Builder) -> Result<Recording, StartError>;
    DeviceStats::tag: for<'a> fn(&'a DeviceStats, &str, &str) -> Option<&'a TagStats>;
    Measurement::peak_bytes: fn(&Measurement) -> Result<u64, Unavailable>;
    Measurement::left_bytes: fn(&Measurement) -> Result<u64, Unavailable>;
    Measurement::peak_holders: fn(&Measurement) -> Result<Vec<Holder>, Unavailable>;
    Measurement::left_holders: fn(&Measurement) -> Result<Vec<Holder>, Unavailable>;
    Measurement::assert_peak_at_most: fn(&Measurement, u64);
    Measurement::assert_nothing_left: fn(&Measurement);
    Recording::is_active: fn(&Recording) -> bool;
    Scope::current: fn() -> Scope;
    Scope::root: fn() -> Scope;
    Scope::step: fn(Scope, &'static str) -> Scope;
    Scope::enter: fn(Scope) -> Entered;
    Stats::device: fn(&Stats, u32) -> Option<&DeviceStats>;
    SubAllocator::new: fn(&str) -> SubAllocator;
    SubAllocator::allocated: fn(&SubAllocator, u64, u64);
    SubAllocator::freed: fn(&SubAllocator, u64);
    SubAllocator::refused: fn(&SubAllocator, u64);
    TracingLayer::new: fn() -> TracingLayer;
    TracingLayer::field: fn(TracingLayer, &'static str) -> TracingLayer;
    TracingLayer::step: fn(TracingLayer, &'static str) -> TracingLayer;
}

const _: &str = vramtrace::PROMETHEUS_CONTENT_TYPE;

fn take_paths<P: AsRef<Path>>() {
    let _: fn(P) -> Result<Recording, StartError> = vramtrace::start;
    let _: fn(P) -> Result<(), SnapshotError> = vramtrace::snapshot;
    let _: fn(Builder, P) -> Builder = Builder::output;
}

fn take_sizes<S: Into<Option<u64>>>() {
    let _: fn(Builder, S) -> Builder = Builder::max_size;
}

fn take_text<D: Display>() {
    let _: fn(&str, D) -> Scope = vramtrace::tag;
    let _: fn(D) = vramtrace::mark;
    let _: fn(&str, D, u64) = vramtrace::estimate;
    let _: fn(Scope, &str, D) -> Scope = Scope::tag;
    let _: fn(Allocator, &str, D) -> Allocator = Allocator::with_tag;
    let _: fn(Allocator, &str, D, u64) -> Allocator = Allocator::with_budget;
}

fn take_closures<T, F: FnOnce() -> T>() {
    let _: fn(F) -> (T, Measurement) = vramtrace::measure::<T>;
    let _: fn(F) -> (T, Measurement) = vramtrace::measure_process::<T>;
    let _: fn(&Scope, F) -> T = Scope::run::<T>;
    let _: fn(&SubAllocator, F) -> T = SubAllocator::slab::<T>;
}

fn take_futures<F: IntoFuture>(scoped: Scoped<F::IntoFuture>) -> impl Future<Output = F::Output> {
    let _: fn(Scope, F) -> Scoped<F::IntoFuture> = Scope::wrap::<F>;
    scoped
}

type Allocated<T> = Result<CudaSlice<T>, AllocError>;

fn allocate<T: DeviceRepr, Zeroable: DeviceRepr + ValidAsZeroBits, Host: HostSlice<T> + ?Sized>() {
    let _: unsafe fn(&Allocator, &str, usize) -> Allocated<T> = Allocator::alloc::<T>;
    let _: fn(&Allocator, &str, usize) -> Allocated<Zeroable> = Allocator::zeros::<Zeroable>;
    let _: fn(&Allocator, &str, &Host) -> Allocated<T> = Allocator::upload::<T, Host>;
}

fn build_layer<S>(layer: TracingLayer) -> impl tracing_subscriber::Layer<S> + Send + Sync + 'static
where
    S: tracing::Subscriber + for<'a> tracing_subscriber::registry::LookupSpan<'a>,
{
    layer.build::<S>()
}

macro_rules! fields {
    ($($owner:ty { $($field:ident: $type:ty),* $(,)? })*) => {
        $($(const _: fn($owner) -> $type = |owner| owner.$field;)*)*
    };
}

fields! {
    Stats {
        is_simulated: bool, devices: Vec<DeviceStats>, sub_allocators: Vec<SubAllocatorStats>,
        pinned_host_bytes: u64,
    }
    DeviceStats {
        index: u32, uuid: Option<String>, name: Option<String>, allocated_bytes: u64, blocks: u64,
        peak_bytes: u64, reserved_bytes: Option<u64>, free_bytes: Option<u64>, total_bytes: Option<u64>,
        allocations: u64, frees: u64, failed_allocations: u64, tags: Vec<TagStats>,
    }
    TagStats { key: String, value: String, allocated_bytes: u64, blocks: u64, peak_bytes: u64 }
    SubAllocatorStats {
        name: String, allocated_bytes: u64, blocks: u64, peak_bytes: u64, slab_bytes: Option<u64>,
        tags: Vec<TagStats>,
    }
    Holder { location: Option<String>, name: Option<String>, bytes: u64, blocks: u64 }
    OverBudget {
        key: String, value: String, device: u32, limit_bytes: u64, held_bytes: u64, requested_bytes: u64,
        holders: Vec<Holder>,
    }
}

const _: [Trigger; 3] = [Trigger::OutOfMemory, Trigger::Sigusr1, Trigger::Sigusr2];
const _: StartError = StartError::AlreadyRecording;

functions! {
    Trigger::AllocatedBytes: fn(u64) -> Trigger;
    Trigger::CardPercent: fn(u8) -> Trigger;
    AllocError::OverBudget: fn(Box<OverBudget>) -> AllocError;
    AllocError::Driver: fn(DriverError) -> AllocError;
    SnapshotError::Unavailable: fn(Unavailable) -> SnapshotError;
}

/// A program can cast these to numbers.
const _: () = {
    use Unavailable::{Busy, MissesCalls, Off, StartedLate, Stopped};
    assert!(matches!(
        [Off as u8, StartedLate as u8, MissesCalls as u8, Stopped as u8, Busy as u8],
        [0, 1, 2, 3, 4]
    ));
};

fn take_errors_apart(start: StartError, snapshot: SnapshotError) {
    match start {
        StartError::CannotCreate { path, cause, .. } => drop::<(PathBuf, std::io::Error)>((path, cause)),
        StartError::BadSetting { setting, problem, .. } => drop::<(&'static str, String)>((setting, problem)),
        _ => {}
    }
    if let SnapshotError::CannotWrite { path, cause, .. } = snapshot {
        drop::<(PathBuf, std::io::Error)>((path, cause));
    }
}

macro_rules! implement {
    ($([$($type:ty),* $(,)?]: $bounds:tt;)*) => { $($(implement!(@one $type: $bounds);)*)* };
    (@one $type:ty: ($($bounds:tt)*)) => {
        const _: fn() = {
            fn check<T: $($bounds)*>() {}
            check::<$type>
        };
    };
}

implement! {
    [
        AllocError, Allocator, Builder, DeviceStats, Holder, Measurement, OverBudget, Recording, Scope,
        SnapshotError, StartError, Stats, SubAllocator, SubAllocatorStats, TagStats, TracingLayer, Trigger,
        Unavailable, Scoped<std::future::Ready<u8>>,
    ]: (Debug + Send + Sync + Unpin + 'static);
    [Entered]: (Debug + Unpin + 'static);
    [
        AllocError, Allocator, Builder, DeviceStats, Entered, Holder, Measurement, OverBudget, Recording,
        Scope, Stats, SubAllocator, SubAllocatorStats, TagStats, TracingLayer, Trigger, Unavailable,
        Scoped<std::future::Ready<u8>>,
    ]: (UnwindSafe + RefUnwindSafe);
    [Allocator, Builder, Measurement, Scope, TracingLayer]: (Clone);
    [Builder, TracingLayer]: (Default);
    [DeviceStats, Stats, SubAllocatorStats, TagStats]: (Clone + PartialEq);
    [Holder, OverBudget]: (Clone + Eq);
    [Trigger]: (Copy + Eq + Hash);
    [Unavailable]: (Copy + Eq);
    [Holder, Stats]: (Display);
    [AllocError, OverBudget, SnapshotError, StartError, Unavailable]: (Error);
    [AllocError]: (From<DriverError>);
    [SnapshotError]: (From<Unavailable>);
}
