//! Finds the source line of each stack, for a message inside the program.

use vramtrace_format::StackId;
use vramtrace_text::words;

use crate::{lifecycle, os};

/// The lines that `#[track_caller]` supplied, which only calls through the API have. This is quick.
pub fn lines_from_compiler(stacks: &[StackId]) -> Vec<Option<String>> {
    let callers =
        lifecycle::latest().map(|session| os::lock(&session.stacks().table).callers()).unwrap_or_default();
    let line =
        |stack| callers.get(stack).map(|site| format!("{}:{}", words::plain_path(site.file()), site.line()));
    stacks.iter().map(line).collect()
}

/// The lines that a report would name. Without the feature `symbols`, those from the compiler.
pub fn lines_from_debug_information(stacks: &[StackId]) -> Vec<Option<String>> {
    #[cfg(feature = "symbols")]
    if let Some(Ok(lines)) = lifecycle::latest().map(|session| resolve(&session, stacks)) {
        return lines;
    }
    lines_from_compiler(stacks)
}

#[cfg(feature = "symbols")]
fn resolve(session: &crate::session::Session, stacks: &[StackId]) -> std::io::Result<Vec<Option<String>>> {
    use vramtrace_format::{Chunk, Item, Reader};
    use vramtrace_sites::{Attribution, Catalog, OwnershipRules, WholeStack};

    let mut catalog = Catalog::default();
    for item in Reader::resume(&*session.encoded_definitions()?, 0)? {
        if let Item::Chunk(_, Chunk::Definitions(definitions)) = item? {
            catalog.define(definitions);
        }
    }
    let mut resolver = vramtrace_symbols::Resolver::inside_program();
    let frames: std::collections::BTreeSet<_> =
        stacks.iter().flat_map(|stack| WholeStack::of(&catalog, *stack).frames).collect();
    let names = frames
        .into_iter()
        .filter_map(|frame| resolver.resolve(catalog.module(frame.module)?, frame.offset).ok());
    catalog.add_names(names.collect::<Vec<_>>());

    let rules = OwnershipRules::default();
    let attribution = Attribution::new(&catalog, &rules);
    Ok(stacks.iter().map(|stack| Some(attribution.site_and_path(*stack).0.label())).collect())
}
