//! Each form of log gives the figures that were written into it, or a message that names the cause.

mod forms;
mod refusals;
mod scripts;
mod support;
