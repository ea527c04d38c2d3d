//! `vramtrace doctor --self-test`: records workloads whose memory is known, compares the recordings
//! with the driver's and NVML's figures, and tries out what vramtrace assumes of a driver.

#![cfg(target_os = "linux")]

mod checks;
mod child;
mod driver;
mod error;
mod facts;
mod process;
mod run;
mod text;
mod verdict;
mod workloads;

pub use checks::Status;
pub use child::{WORKLOAD_TIME, run_workload, timed_out};
pub use driver::cuda_library;
pub use error::Error;
pub use process::{WORKLOAD_COMMAND, Workload};
pub use run::{Attach, ROOM, Record, SelfTest};
pub use text::text;
pub use verdict::Verdict;
