//! Verdicts and findings on synthetic runs whose truth is known.
//!
//! A test writes down a program's calls, replays them, and looks at the report. Time is virtual and
//! chance is seeded, so a test gives the same answer on every machine.

mod card;
mod cycles;
mod doubts;
mod evidence;
mod findings;
mod generated;
mod joined;
mod nvml;
mod one_cause;
mod out_of_memory;
mod programs;
mod steps;
mod support;
mod sweep;
