//! A finding, as plain data.

use vramtrace_format::Clock;
use vramtrace_render::json::Code;
use vramtrace_render::sentences::{self, Wording};

/// One conclusion of a [`Report`](super::Report).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// As in the JSON: `leak`, `out_of_memory`, `inconclusive`, `no_leaks`, `peak` and so on.
    pub kind: &'static str,
    /// Whether it says that something is wrong.
    pub is_urgent: bool,
    /// The line that it is about, such as `src/main.rs:27`, or else the function.
    pub location: Option<String>,
    /// The conclusion, with its figures.
    pub text: String,
    /// The evidence.
    pub details: Vec<String>,
    /// What to do about it.
    pub next_step: Option<String>,
}

impl Finding {
    pub(super) fn new(finding: &vramtrace_analysis::Finding, clock: Clock) -> Self {
        let Wording { text, details, next_step } = sentences::finding(finding, clock);
        let location = finding.site().map(|site| site.label());
        Self {
            kind: finding.kind().code(),
            is_urgent: finding.is_urgent(),
            location,
            text,
            details,
            next_step,
        }
    }
}
