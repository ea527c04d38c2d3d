//! Modules that pile up.

use vramtrace_analysis::Site;
use vramtrace_text::words::{count, counted};

use super::Wording;

pub fn copies(site: &Site, surplus: u64) -> Wording {
    Wording::new(format!(
        "{} keeps loading code that is already loaded: {} needless copies so far.",
        site.label(),
        count(surplus)
    ))
    .next("Load each module once and keep its handle, or unload it after use.")
}

pub fn unidentified(site: &Site, modules: u64) -> Wording {
    Wording::new(format!(
        "Cannot tell whether {} leaks. It has added {} since warm-up, and this recording does not say whether they \
         hold new code or the same code again.",
        site.label(),
        counted(modules, "module")
    ))
    .next("Record again with this version of vramtrace.")
}
