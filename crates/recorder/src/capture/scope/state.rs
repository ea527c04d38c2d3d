//! The tags and the step of one scope.

use std::fmt::Display;
use std::sync::Arc;

use vramtrace_format::{StepId, Tag, TagSetId};

use super::running_step::RunningStep;
use crate::labels::in_force::Labels;
use crate::labels::tags;

#[derive(Clone, Debug, Default)]
pub struct ScopeState {
    tags: TagSetId,
    step: Option<Arc<RunningStep>>,
    /// The tags that `tags` has only as `(other)`, one for each key. They are kept in case they get a budget.
    beyond_limits: Option<Arc<[Tag]>>,
    /// A root inherits nothing from the scope that it is entered in.
    is_root: bool,
}

impl ScopeState {
    #[inline]
    pub fn root() -> Self {
        Self { is_root: true, ..Self::default() }
    }

    pub fn add_tag(&mut self, key: &str, value: &dyn Display) {
        let beyond_limit;
        (self.tags, beyond_limit) = tags::extend(self.tags, key, value);
        if beyond_limit.is_some() || self.beyond_limits().iter().any(|tag| tag.key == key) {
            let others = self.beyond_limits().iter().filter(|tag| tag.key != key).cloned();
            self.beyond_limits = Some(others.chain(beyond_limit).collect());
        }
    }

    /// Begins a step inside the one that this scope has so far.
    #[inline]
    pub fn begin_step(&mut self, name: &'static str) {
        self.step = RunningStep::begin(name, self.tags, self.step.take());
    }

    /// Puts back each tag that was counted as `(other)` because it had no budget yet, and has one now.
    pub fn restore_budgeted_tags(&mut self, has_budget: impl Fn(&Tag) -> bool) {
        for tag in
            self.beyond_limits.clone().iter().flat_map(|tags| tags.iter()).filter(|tag| has_budget(tag))
        {
            if tags::describe(self.tags).contains(&Tag::new(&tag.key, Tag::OTHER)) {
                self.add_tag(&tag.key, &tag.value);
            }
        }
    }

    #[inline]
    pub fn labels(&self) -> Labels {
        Labels { tags: self.tags, step: self.step.as_ref().map_or(StepId::NONE, |step| step.id) }
    }

    /// Adds what this scope inherits by being entered in `outer`.
    pub(super) fn inherit(&mut self, outer: Option<&Self>) {
        if let (false, Some(outer)) = (std::mem::take(&mut self.is_root), outer) {
            self.tags = tags::union(outer.tags, self.tags);
            self.step = self.step.take().or_else(|| outer.step.clone());
            self.beyond_limits = self.beyond_limits.take().or_else(|| outer.beyond_limits.clone());
        }
    }

    fn beyond_limits(&self) -> &[Tag] {
        self.beyond_limits.as_deref().unwrap_or_default()
    }
}
