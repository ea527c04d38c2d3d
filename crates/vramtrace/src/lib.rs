//! Records every CUDA allocation and free of this process, each with its stack, into a snapshot
//! file. `vramtrace report` then names the lines that hold the memory.
//!
//! ```no_run
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let _recording = vramtrace::start("run.vram")?;
//!     // Use candle, cudarc, cuBLAS or any other CUDA library as before.
//!     Ok(())
//! }
//! ```
//!
//! Capture sits at the driver's entry points, so it sees every library in the process. It never
//! initialises CUDA, creates a context or synchronises. When it cannot record, it says so once on
//! standard error and the program goes on.
//!
//! Recording needs Linux with glibc, on x86-64 or aarch64. Elsewhere [`start`] says so and
//! returns an inactive [`Recording`].

#![warn(missing_docs)]

#[cfg(can_record)]
mod driver;
#[cfg(can_record)]
#[doc(hidden)]
pub mod launch;
#[cfg_attr(not(can_record), path = "unsupported.rs")]
mod linked;
#[cfg(can_record)]
mod os;
mod recording;
#[cfg(can_record)]
mod session;
#[cfg(can_record)]
mod stack;

pub use recording::{Recording, StartError, start};
