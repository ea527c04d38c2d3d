//! A step lasts until the last scope that has it is dropped.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Once, OnceLock};

use vramtrace_format::{StepId, StepKinds, TagSetId};

use super::Labels;
use crate::linked;

/// A step that is handed on to its successor, as in a loop, would otherwise nest for ever.
const MAX_DEPTH: u8 = 32;

/// The library's own name, which the program's cannot crowd out.
pub const MEASURE: &str = "vramtrace::measure";

static NAMES: [OnceLock<&'static str>; StepKinds::CAPACITY] = [const { OnceLock::new() }; _];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepName(pub u8);

impl StepName {
    fn intern(name: &'static str) -> Option<Self> {
        NAMES[0].get_or_init(|| MEASURE);
        NAMES.iter().position(|known| *known.get_or_init(|| name) == name).map(|index| Self(index as u8))
    }

    pub fn text(self) -> &'static str {
        NAMES.get(usize::from(self.0)).and_then(OnceLock::get).copied().unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct Step {
    pub id: StepId,
    depth: u8,
    /// Dropped after this one has ended, so that a step outlasts those inside it.
    _parent: Option<Arc<Step>>,
}

impl Step {
    /// Beyond the limits it says so once, and the work stays in `parent`.
    pub fn begin(name: &'static str, tags: TagSetId, parent: Option<Arc<Self>>) -> Option<Arc<Self>> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        static WARNED: Once = Once::new();
        let (parent_id, depth) =
            parent.as_ref().map_or((StepId::NONE, 0), |parent| (parent.id, parent.depth + 1));
        let Some(interned) = StepName::intern(name).filter(|_| depth < MAX_DEPTH) else {
            WARNED.call_once(|| {
                linked::say(format_args!(
                    "the step {name:?} is not recorded: steps can have {} names, and nest {MAX_DEPTH} deep",
                    NAMES.len() - 1
                ))
            });
            return parent;
        };
        // IDs wrap around, and only have to differ among the open steps.
        let ids = std::iter::repeat_with(|| StepId(NEXT_ID.fetch_add(1, Ordering::Relaxed)));
        let id = ids.take(2).find(|id| *id != StepId::NONE)?;
        linked::step_began(interned, Labels { tags, step: id }, parent_id);
        Some(Arc::new(Self { id, depth, _parent: parent }))
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        linked::step_ended(self.id);
    }
}
