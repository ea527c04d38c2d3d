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
//! The first line is the only one needed. Capture sits at the driver's entry points, so it sees
//! candle, any version of cudarc, cuBLAS and every other library in the process.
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
//! neither environment variables nor the contents of memory. When it cannot record, it says so
//! once on standard error and the program goes on. Recording needs Linux with glibc, on x86-64 or
//! aarch64; elsewhere everything builds and does nothing.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `cudarc` | Yes | [`Allocator`], on cudarc 0.19, now and in later releases. It leaves the choice of CUDA version and of linking to the host. |
//! | `symbols` | Yes | Function names and lines, stored in the file and shown by assertions |
//! | `tracing` | No | `TracingLayer`, which turns spans into tags and steps |

#![warn(missing_docs)]
#![cfg_attr(not(can_record), allow(dead_code, unused_imports, clippy::forget_non_drop))]

#[cfg(feature = "cudarc")]
mod allocator;
mod builder;
#[cfg(can_record)]
mod driver;
mod holder;
#[cfg(can_record)]
#[doc(hidden)]
pub mod launch;
#[cfg(feature = "tracing")]
mod layer;
#[cfg_attr(not(can_record), path = "unsupported.rs")]
mod linked;
mod measure;
#[cfg(can_record)]
mod os;
mod prometheus;
mod recording;
mod scope;
#[cfg(can_record)]
mod session;
mod settings;
mod snapshot;
#[cfg(can_record)]
mod stack;
mod stats;
mod sub_allocator;

#[cfg(feature = "cudarc")]
pub use allocator::{AllocError, Allocator, OverBudget};
pub use builder::{Builder, Trigger, builder};
/// The version of cudarc that [`Allocator`] works with.
#[cfg(feature = "cudarc")]
pub use cudarc;
pub use holder::Holder;
#[cfg(feature = "tracing")]
pub use layer::TracingLayer;
pub use measure::{Measurement, measure, measure_process};
pub use prometheus::{PROMETHEUS_CONTENT_TYPE, prometheus};
pub use recording::{Recording, StartError, Unavailable, ensure_started, start};
pub use scope::{Entered, Scope, Scoped, estimate, mark, step, tag};
pub use snapshot::{SnapshotError, snapshot};
pub use stats::{DeviceStats, Stats, SubAllocatorStats, TagStats, reset_peak, stats};
pub use sub_allocator::SubAllocator;
