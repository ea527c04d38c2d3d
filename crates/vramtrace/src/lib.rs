//! A CUDA memory profiler to link into a server and leave on.
//!
//! It records every allocation and free of the process, each with its stack and tags, into a file
//! of bounded size. `vramtrace report` then names the lines that leak, and those that hold the peak.
//!
//! ```
//! use vramtrace::Allocator;
//! use vramtrace::cudarc::driver::CudaContext;
//!
//! # vramtrace_doctest::on_simulator();
//! let _recording = vramtrace::start("run.vram")?;
//!
//! let gpu = Allocator::new(CudaContext::new(0)?.default_stream());
//! let weights = gpu.upload("weights", &vec![0.5f32; 1 << 20])?;
//! for _ in 0..100 {
//!     let _request = vramtrace::step("request").tag("route", "/generate").enter();
//!     let scores = gpu.zeros::<f32>("scores", weights.len())?;
//! }
//! println!("{}", vramtrace::stats()?);
//! # assert_eq!(vramtrace::stats()?.devices[0].peak_bytes, 8 << 20);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Only the call to `start` is needed. vramtrace hooks the driver's entry points, so it sees candle,
//! any version of cudarc, cuBLAS and every other library in the process.
//!
//! | To | Use |
//! |---|---|
//! | Record | [`start`], or [`builder`] for a cap and for automatic snapshots |
//! | Name allocations, and hold them to budgets | [`Allocator`] |
//! | Say what an allocation is for | [`tag`], [`step`], [`mark`], [`Scope`] |
//! | Compare a tag with what you worked out | [`estimate`] |
//! | See inside a paged KV cache or an arena | [`SubAllocator`] |
//! | Read figures while running | [`stats`], [`reset_peak`], [`prometheus`], [`snapshot`] |
//! | Test memory use | [`ensure_started`], [`measure`] |
//!
//! While nothing is recording, a tag, step, mark or sub-allocation costs one branch.
//!
//! The library never initialises CUDA, creates a context, synchronises or opens a port. It stores
//! neither environment variables nor the contents of memory. When it cannot record, it prints the
//! reason once on standard error, and the program keeps running. Recording needs Linux with glibc, on
//! x86-64 or aarch64; elsewhere everything builds and does nothing.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `cudarc` | Yes | [`Allocator`] and [`cudarc`] at the crate's root. They mean cudarc 0.19, now and in later releases. |
//! | `cudarc-019` | Yes, through `cudarc` | The same items in the module [`cudarc_019`] |
//! | `symbols` | Yes | Function names and lines, stored in the file and shown by assertions |
//! | `report` | No | `report`, which gives findings, an HTML page, a heap profile and metrics by line while the program runs |
//! | `tracing` | No | `TracingLayer`, which turns spans into tags and steps |
//!
//! Support for a later cudarc will come as another feature and module beside `cudarc-019`, so that a
//! program can use either or both. None of them chooses the CUDA version or how CUDA is linked: that is
//! left to your program's own dependency on cudarc.

#![warn(missing_docs)]

#[cfg(feature = "cudarc-019")]
mod budget;
mod builder;
#[cfg(feature = "cudarc-019")]
pub mod cudarc_019;
mod errors;
mod holder;
#[cfg(feature = "tracing")]
mod layer;
mod marks;
mod measure;
mod prometheus;
mod recording;
#[cfg(feature = "report")]
mod report;
mod scope;
mod scoped;
mod snapshot;
mod start;
mod stats;
mod sub_allocator;

#[cfg(feature = "cudarc-019")]
pub use budget::OverBudget;
pub use builder::{Builder, Trigger, builder};
/// The version of cudarc that [`Allocator`] works with.
#[cfg(feature = "cudarc")]
pub use cudarc;
#[cfg(feature = "cudarc")]
#[doc(inline)]
pub use cudarc_019::{AllocError, Allocator};
pub use errors::{StartError, Unavailable};
pub use holder::Holder;
#[cfg(feature = "tracing")]
pub use layer::TracingLayer;
pub use marks::{estimate, mark};
pub use measure::{Measurement, measure, measure_process};
pub use prometheus::{PROMETHEUS_CONTENT_TYPE, prometheus};
pub use recording::Recording;
#[cfg(feature = "report")]
pub use report::{Finding, Report, report};
pub use scope::{Entered, Scope, step, tag};
pub use scoped::Scoped;
pub use snapshot::{SnapshotError, snapshot};
pub use start::{ensure_started, start};
pub use stats::{DeviceStats, Stats, SubAllocatorStats, TagStats, reset_peak, stats};
pub use sub_allocator::SubAllocator;
