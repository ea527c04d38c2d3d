//! Marks and estimates: what a program says about a moment, or about a tag.

use std::fmt::Display;

use vramtrace_format::{Bytes, Tag, TagEstimate};
use vramtrace_recorder::capture::reports;
use vramtrace_recorder::labels::tags;
use vramtrace_recorder::linked::is_on;

/// Names this moment, for `vramtrace report --at NAME` and `vramtrace diff --from NAME`.
///
/// The first and the latest mark with each name stay usable even after a size cap has dropped the
/// events around them.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// vramtrace::mark("warmed-up");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn mark(name: impl Display) {
    if is_on() {
        reports::mark(tags::bounded(name));
    }
}

/// States how many bytes the blocks with a tag should hold at the peak, on each GPU.
///
/// `vramtrace estimate --against FILE` and the viewer compare the estimate with what the blocks really
/// held, and name the lines that make up the excess. A later estimate for a tag replaces the earlier
/// one. The first 64 tags are kept.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// let (layers, bytes_per_layer) = (32, 4 << 20);
/// vramtrace::estimate("part", "kv", layers * bytes_per_layer);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn estimate(key: &str, value: impl Display, bytes: u64) {
    if is_on() {
        let tag = Tag { key: tags::bounded(key), value: tags::bounded(value) };
        reports::estimate(TagEstimate { tag, bytes: Bytes(bytes) });
    }
}
