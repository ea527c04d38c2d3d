//! Frees that failed.

use vramtrace_analysis::{CudaError, FailedCalls};
use vramtrace_text::words::{bytes, counted};

use super::Wording;

pub fn frees(failed: &FailedCalls) -> Wording {
    let kept = failed
        .total_bytes
        .map_or("The address was not a live block, so this may be a double free.".to_owned(), |total| {
            format!("That left {} allocated.", bytes(total))
        });
    let thread = failed.thread.as_ref().map_or(String::new(), |thread| format!(", on thread {thread}"));
    let text = format!(
        "{} failed at {} with {}{thread}. {kept}",
        counted(failed.count, "free"),
        failed.site.label(),
        failed.error
    );
    Wording::new(text).next(match failed.error {
        CudaError::INVALID_CONTEXT => "That thread has no current context: bind the context before the drop.",
        _ => "Check the result of that call.",
    })
}
