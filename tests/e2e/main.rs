//! End-to-end tests: real programs under the real command, on the simulator.

#![cfg(target_os = "linux")]

mod bad_files;
mod capture;
mod conformance;
mod crashes;
mod harmless;
mod launcher;
mod linked;
mod report;
mod simulator;
mod support;
mod symbols;
