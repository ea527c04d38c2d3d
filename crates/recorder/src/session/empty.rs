//! The recording of a program that called `start`, and exits without having used CUDA.

use vramtrace_format::{Chunk, Definitions, EncodeError, Encoder, End, EventIndex, Nanos, file_header};

use super::plan::Plan;
use crate::driver::coverage;
use crate::os;

/// Encoded ahead of time, because the exit can neither allocate nor start a session.
pub struct EmptyRecording(Vec<u8>);

impl EmptyRecording {
    pub fn new(plan: &Plan) -> Result<Self, EncodeError> {
        let (mut encoder, mut bytes) = (Encoder::default(), file_header().to_vec());
        for chunk in [
            Chunk::Process(plan.process()),
            Chunk::Definitions(Definitions { started_late: plan.start.is_late(), ..Definitions::default() }),
            Chunk::End(End { time: Nanos(0), events: EventIndex(0) }),
        ] {
            encoder.encode(coverage::source(), &chunk, &mut bytes)?;
        }
        Ok(Self(bytes))
    }

    pub fn write(&self, plan: &Plan) {
        let _no_cancel = os::NoCancel::new();
        if self.0.len() as u64 <= os::max_file_bytes()
            && let Some(Ok(mut file)) = plan.own_file().map(|file| file.try_lock())
        {
            // There is nothing in it to lose.
            let _ = file.as_mut().map(|file| file.append(&self.0));
        }
    }
}
