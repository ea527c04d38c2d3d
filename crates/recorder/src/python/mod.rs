//! Reads the calling thread's Python frames, without the GIL and without linking to Python.
//!
//! A thread's own frames cannot change while it is in a hook, and they keep their code objects alive.
//! Two things can still go wrong, and each has a module: a code object's address is used again after it
//! is freed (`code_reuse`), and Python frees a daemon thread's frames as it shuts down (`shutdown`).

#![allow(unsafe_code)]

mod code;
mod code_reuse;
mod frames;
mod interpreter;
mod layout;
mod line_table;
mod shutdown;

pub use code::SourceLine;
pub use code_reuse::generation;
pub use frames::{Frames, Item};
pub use interpreter::{Interpreter, attach, started, unknown_version};
