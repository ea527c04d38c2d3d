//! Gives each name of a step a number.

use std::sync::OnceLock;

use vramtrace_format::StepKinds;

/// The name of the step that `vramtrace::measure` begins. It always has a slot.
pub const MEASURE: &str = "vramtrace::measure";
/// How many names the program itself can use.
pub const MAX_NAMES: usize = StepKinds::CAPACITY - 1;

static NAMES: [OnceLock<&'static str>; StepKinds::CAPACITY] = [const { OnceLock::new() }; _];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepName(pub u8);

impl StepName {
    /// `None` if there are too many names.
    pub(crate) fn intern(name: &'static str) -> Option<Self> {
        NAMES[0].get_or_init(|| MEASURE);
        NAMES.iter().position(|known| *known.get_or_init(|| name) == name).map(|index| Self(index as u8))
    }

    pub fn text(self) -> &'static str {
        NAMES.get(usize::from(self.0)).and_then(OnceLock::get).copied().unwrap_or_default()
    }
}
