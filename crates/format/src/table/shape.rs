//! The fields of a call that seldom differ from those of a recent call.

use crate::varint::{Malformed, narrow};
use crate::{Call, CallResult, Framework, StepId, StepKinds, TagSetId, ThreadId};

pub const IS_FREE: u64 = 1;
pub const HAS_ROUNDING: u64 = 2;

/// As the file has them: flags, function, place, stream, thread, result, tags, step and outlived.
pub type Fields = [u64; 9];

/// The same fields, packed so that they are quick to compare.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    kind: u64,
    stream: u64,
    thread_and_result: u64,
    labels: u64,
}

impl Shape {
    #[inline(always)]
    pub fn of(call: &Call, is_free: bool) -> Self {
        let has_rounding = call.rounding_bytes != 0 || !is_free && Framework::of(call.api).is_some();
        let flags = (u64::from(is_free) * IS_FREE) | (u64::from(has_rounding) * HAS_ROUNDING);
        Self {
            kind: u64::from(call.place) << 28
                | u64::from(call.outlived.0) << 12
                | u64::from(call.api) << 2
                | flags,
            stream: call.stream.into(),
            thread_and_result: u64::from(call.result.0) << 32 | u64::from(call.thread.0),
            labels: u64::from(call.step.0) << 32 | u64::from(call.tags.0),
        }
    }

    #[inline(always)]
    pub fn has_rounding(&self) -> bool {
        self.kind & HAS_ROUNDING != 0
    }

    #[inline(always)]
    pub fn equals(&self, other: &Self) -> bool {
        self.differences(other) | (self.labels ^ other.labels) == 0
    }

    /// Whether they differ at most in tags and step.
    pub fn resembles(&self, other: &Self) -> bool {
        self.differences(other) == 0
    }

    /// The same for shapes that resemble each other. Its highest bits are the best.
    #[inline(always)]
    pub fn hash(&self) -> u64 {
        (self.kind ^ self.stream.rotate_left(8) ^ self.thread_and_result << 14)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    pub fn fields(&self) -> Fields {
        let Self { kind, stream, thread_and_result, labels } = *self;
        let [thread, result] = [thread_and_result & 0xffff_ffff, thread_and_result >> 32];
        let [tags, step] = [labels & 0xffff_ffff, labels >> 32];
        [kind & 3, kind >> 2 & 0x3ff, kind >> 28, stream, thread, result, tags, step, kind >> 12 & 0xffff]
    }

    #[inline(always)]
    fn differences(&self, other: &Self) -> u64 {
        (self.kind ^ other.kind)
            | (self.stream ^ other.stream)
            | (self.thread_and_result ^ other.thread_and_result)
    }
}

/// A call that has only these fields.
pub fn call_of(fields: Fields) -> Result<Call, Malformed> {
    let [_, api, place, stream, thread, result, tags, step, outlived] = fields;
    Ok(Call {
        api: api.into(),
        place: place.into(),
        stream: stream.into(),
        thread: ThreadId(narrow(thread)?),
        result: CallResult(narrow(result)?),
        tags: TagSetId(narrow(tags)?),
        step: StepId(narrow(step)?),
        outlived: StepKinds(narrow(outlived)?),
        ..Call::default()
    })
}
