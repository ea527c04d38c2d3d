//! `vramtrace attach`: has a running process load the recorder, and takes the recording from it.
//!
//! This process may be killed at any moment, so the target never depends on it. One of the target's threads is
//! chosen (`threads`), stopped for a moment and looked at (`safe_point`). One change of its registers (`tracee`) then sends it
//! through code that starts a new thread and puts everything back by itself (`loader`). The new thread loads the
//! recorder from a file in memory, and they talk through another (`attachment`).

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod activity;
mod attachment;
mod error;
mod image;
mod inject;
mod loader;
mod permission;
mod process;
mod safe_point;
mod system_calls;
mod target;
mod thread_state;
mod threads;
mod tracee;

pub use attachment::{Attachment, News};
pub use error::Error;
pub use target::Target;
pub use tracee::ShortCount;
