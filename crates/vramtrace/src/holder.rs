//! Who holds some memory, for errors and assertions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use vramtrace_format::{Bytes, Holding};
use vramtrace_text::words;

/// How many holders a message lists.
const LISTED: usize = 8;

/// The blocks from one line. Lists of holders are sorted, largest first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The line, such as `src/main.rs:27`, or else the function. `None` if neither is known.
    pub location: Option<String>,
    /// The name that the allocator gave the blocks. Only the holders in an `OverBudget` error have one.
    pub name: Option<String>,
    /// The requested bytes of the blocks.
    pub bytes: u64,
    /// The number of blocks.
    pub blocks: u64,
}

impl Holder {
    /// Adds up the parts that have the same location and name.
    pub(crate) fn group(
        parts: impl IntoIterator<Item = (Option<String>, Option<String>, Holding)>,
    ) -> Vec<Self> {
        let mut groups = BTreeMap::<_, Holding>::new();
        parts
            .into_iter()
            .for_each(|(location, name, holding)| *groups.entry((location, name)).or_default() += holding);
        let holder = |((location, name), held): (_, Holding)| Self {
            location,
            name,
            bytes: held.bytes.0,
            blocks: held.count,
        };
        let mut holders: Vec<_> = groups.into_iter().map(holder).collect();
        holders.sort_by_key(|holder| Reverse(holder.bytes));
        holders
    }
}

/// `4.00 MiB in 2 blocks: scores at src/main.rs:27`.
impl fmt::Display for Holder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_ref().map_or(String::new(), |name| format!("{name} at "));
        let who =
            words::inert(format_args!("{name}{}", self.location.as_deref().unwrap_or("an unknown line")));
        write!(
            formatter,
            "{} in {}: {who}",
            words::bytes(Bytes(self.bytes)),
            words::counted(self.blocks, "block")
        )
    }
}

/// The largest holders, each on a new line.
pub(crate) fn list(holders: &[Holder]) -> String {
    let more =
        holders.len().checked_sub(LISTED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    holders.iter().take(LISTED).map(Holder::to_string).chain(more).map(|line| format!("\n  {line}")).collect()
}

/// `1.00 MiB (1,048,577 bytes)`: a limit can be missed by less than rounding shows.
pub(crate) fn exactly(bytes: u64) -> String {
    match bytes {
        ..1024 => words::counted(bytes, "byte"),
        _ => format!("{} ({})", words::bytes(Bytes(bytes)), words::counted(bytes, "byte")),
    }
}
