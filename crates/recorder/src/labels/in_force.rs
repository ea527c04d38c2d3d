//! The labels that the calling thread's next allocation gets. Scopes set them, and hooks read them.

use std::cell::Cell;
use std::panic::Location;

use vramtrace_format::{StepId, TagSetId};

pub type CallSite = &'static Location<'static>;

/// What a scope puts on an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Labels {
    pub tags: TagSetId,
    pub step: StepId,
}

thread_local! {
    // Neither has a destructor, so a hook can read them even while its thread ends.
    static LABELS: Cell<Labels> = const { Cell::new(Labels { tags: TagSetId::NONE, step: StepId::NONE }) };
    static CALL_SITE: Cell<Option<CallSite>> = const { Cell::new(None) };
}

#[cfg(can_record)]
#[inline]
pub(crate) fn get() -> (Labels, Option<CallSite>) {
    (LABELS.get(), CALL_SITE.get())
}

#[inline]
pub(crate) fn set_labels(labels: Labels) {
    LABELS.set(labels);
}

/// While this guard lives, the thread's calls are recorded as made at one line.
pub struct CalledFrom {
    previous: Option<CallSite>,
}

impl CalledFrom {
    #[inline]
    pub fn new(site: CallSite) -> Self {
        Self { previous: CALL_SITE.replace(Some(site)) }
    }
}

impl Drop for CalledFrom {
    #[inline]
    fn drop(&mut self) {
        CALL_SITE.set(self.previous);
    }
}
