//! What release 1 promised: programs written against it keep working, and its snapshots open whole.
//!
//! These tests use only the `vramtrace` command and the library's public API, so they also run
//! against release 1 itself. `README.md` in this folder says how, and how to add a pin.

#![cfg(target_os = "linux")]

mod api;
mod commands;
mod features;
mod figures;
mod flags;
mod golden;
mod library;
mod support;
mod watching;
