//! The recorder that runs inside a CUDA program. This crate is internal: programs use `vramtrace`.
//!
//! Each module imports only from the rows below its own.
//!
//! | Module | Job |
//! |---|---|
//! | `linked`, `launch`, `attached` | The ways in: from a program that links `vramtrace`, from `vramtrace record`, and from `vramtrace attach` |
//! | `joining` | Begins and ends a recording of a process that uses CUDA already |
//! | `capture` | Turns driver calls, frameworks' tensors, scopes and sub-allocators' reports into entries for the session |
//! | `lifecycle` | Which session is current, across the first CUDA call, forks and exit |
//! | `handover`, `phase` | What one copy of the recorder tells another in the same process, and which thread begins or ends a session |
//! | `session` | One recording: orders the entries, tallies them, samples the GPUs and writes to the store |
//! | `stack`, `driver` | Taking a stack, and asking the driver a question |
//! | `spool` | Carries a recording to `vramtrace attach` |
//! | `python`, `hook_status` | Reading a thread's Python frames, and which frameworks are hooked |
//! | `labels`, `answers` | Tags and names as small IDs, and the types that `linked` returns |
//! | `os`, `settings`, `reentry`, `sync` | libc and the dynamic loader, configuration, the guard against recording itself, and atomics |
//!
//! Where recording is impossible (`cfg(not(can_record))`), the files in `unsupported` stand in for the
//! modules that need Linux, so that the program still builds.

// Some of the code serves only the hook in libtorch, which is for x86-64.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

mod answers;
#[cfg(can_record)]
pub mod attached;
pub mod capture;
#[cfg(can_record)]
mod driver;
#[cfg(can_record)]
mod handover;
#[cfg(can_record)]
mod hook_status;
#[cfg(can_record)]
mod joining;
pub mod labels;
#[cfg(can_record)]
pub mod launch;
#[cfg(can_record)]
mod lifecycle;
#[cfg_attr(not(can_record), path = "unsupported/linked.rs")]
pub mod linked;
#[cfg_attr(not(can_record), path = "unsupported/os.rs")]
mod os;
#[cfg(can_record)]
mod phase;
#[cfg(can_record)]
mod python;
#[cfg(can_record)]
mod reentry;
#[cfg(can_record)]
mod session;
pub mod settings;
#[cfg(can_record)]
pub mod spool;
#[cfg(can_record)]
mod stack;
#[cfg(can_record)]
mod sync;

pub use answers::{LiveFigures, NoFigures, Reach, StartFailure};
pub use os::say;
