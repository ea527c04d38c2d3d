//! The parts of a finding, as people read it.

#[derive(Clone, Debug, PartialEq)]
pub struct Wording {
    pub text: String,
    /// Further sentences: the evidence, who freed the blocks, what NVML saw.
    pub details: Vec<String>,
    pub next_step: Option<String>,
}

impl Wording {
    pub(super) fn new(text: String) -> Self {
        Self { text, details: Vec::new(), next_step: None }
    }

    pub(super) fn with(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }

    pub(super) fn next(self, step: impl Into<String>) -> Self {
        Self { next_step: Some(step.into()), ..self }
    }
}
