//! A step lasts until the last scope that has it is dropped.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Once};

use vramtrace_format::{StepId, TagSetId};

use crate::capture::reports;
use crate::labels::in_force::Labels;
use crate::labels::step_names::{MAX_NAMES, StepName};
use crate::os;

/// A loop that begins each step inside the one before would otherwise nest without end.
const MAX_DEPTH: u8 = 32;

#[derive(Debug)]
pub struct RunningStep {
    pub id: StepId,
    depth: u8,
    /// Dropped after this one has ended, so that a step outlasts those inside it.
    _parent: Option<Arc<RunningStep>>,
}

impl RunningStep {
    /// With too many names or too deep a nesting, this warns once and returns `parent`.
    pub fn begin(name: &'static str, tags: TagSetId, parent: Option<Arc<Self>>) -> Option<Arc<Self>> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        static WARNED: Once = Once::new();
        let (parent_id, depth) =
            parent.as_ref().map_or((StepId::NONE, 0), |parent| (parent.id, parent.depth + 1));
        let Some(interned) = StepName::intern(name).filter(|_| depth < MAX_DEPTH) else {
            WARNED.call_once(|| {
                os::say(format_args!(
                    "the step {name:?} is not recorded: a program can use {MAX_NAMES} step names, and nest steps {MAX_DEPTH} deep"
                ))
            });
            return parent;
        };
        // IDs wrap around, and only have to differ among the open steps.
        let ids = std::iter::repeat_with(|| StepId(NEXT_ID.fetch_add(1, Ordering::Relaxed)));
        let id = ids.take(2).find(|id| *id != StepId::NONE)?;
        reports::step_began(interned, Labels { tags, step: id }, parent_id);
        Some(Arc::new(Self { id, depth, _parent: parent }))
    }
}

impl Drop for RunningStep {
    fn drop(&mut self) {
        reports::step_ended(self.id);
    }
}
