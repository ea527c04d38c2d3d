//! Stands in for `capture::reports` where recording is not possible.

use vramtrace_format::{Api, Bytes, CallResult, StepId, SubAllocator, TagEstimate};

use crate::labels::in_force::Labels;
use crate::labels::step_names::StepName;

pub(super) fn step_began(_: StepName, _: Labels, _: StepId) {}

pub(super) fn step_ended(_: StepId) {}

pub fn mark(_: String) {}

pub fn estimate(_: TagEstimate) {}

pub fn sub_allocation(_: &SubAllocator, _: Api, _: u64, _: Bytes, _: CallResult) {}
