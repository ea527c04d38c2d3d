//! End-to-end tests: real programs under the real command, on the simulator.

#![cfg(target_os = "linux")]

mod attach;
mod awkward_card;
mod bad_files;
mod capture;
mod check;
mod command_line;
mod conformance;
mod crashes;
mod diff;
mod dry_run;
mod estimate;
mod exits;
mod faults;
mod field_cases;
mod flight_recorder;
mod harmless;
mod interop;
mod launcher;
mod ledger;
mod library;
mod limits;
mod linked;
mod objects;
mod overlaps;
mod own_memory;
mod plan;
mod reading;
mod report;
mod rest_of_driver;
mod savings;
mod seeking;
mod server;
mod sharing;
mod shortages;
mod simulator;
mod stress;
mod support;
mod symbols;
mod verdicts;
mod viewer;
mod watch;
