//! Finds the lines of stacks, for a message inside the program.

use vramtrace_format::{Holding, StackId};
use vramtrace_text::words;

use crate::Holder;
use crate::session::{Session, lifecycle};

/// By the lines that the compiler supplied, which takes no time.
pub fn by_callers(
    session: &Session,
    parts: impl IntoIterator<Item = (StackId, Option<String>, Holding)>,
) -> Vec<Holder> {
    let callers = session.callers();
    let location =
        |stack| callers.get(&stack).map(|site| format!("{}:{}", words::plain_path(site.file()), site.line()));
    Holder::group(parts.into_iter().map(|(stack, name, holding)| (location(stack), name, holding)))
}

/// By the debug information, as a report would.
pub fn name_holders(stacks: &[(StackId, Holding)]) -> Vec<Holder> {
    let Some(session) = lifecycle::latest() else {
        return Holder::group(stacks.iter().map(|(_, holding)| (None, None, *holding)));
    };
    #[cfg(feature = "symbols")]
    if let Ok(holders) = by_debug_information(session, stacks) {
        return holders;
    }
    by_callers(session, stacks.iter().map(|(stack, holding)| (*stack, None, *holding)))
}

#[cfg(feature = "symbols")]
fn by_debug_information(session: &Session, stacks: &[(StackId, Holding)]) -> std::io::Result<Vec<Holder>> {
    use vramtrace_format::{Chunk, Item, Reader};
    use vramtrace_sites::{Attribution, Catalog, OwnershipRules};

    let mut catalog = Catalog::default();
    for item in Reader::resume(&*session.encoded_definitions()?, 0)? {
        if let Item::Chunk(_, Chunk::Definitions(definitions)) = item? {
            catalog.define(definitions);
        }
    }
    let mut resolver = vramtrace_symbols::Resolver::inside_program();
    let frames: std::collections::BTreeSet<_> = stacks
        .iter()
        .filter_map(|(stack, _)| catalog.stack(*stack))
        .flat_map(|stack| &stack.frames)
        .collect();
    let names = frames
        .into_iter()
        .filter_map(|frame| resolver.resolve(catalog.module(frame.module)?, frame.offset).ok());
    catalog.add_names(names.collect::<Vec<_>>());

    let rules = OwnershipRules::default();
    let attribution = Attribution::new(&catalog, &rules);
    let part = |(stack, holding): &(StackId, Holding)| {
        (Some(attribution.site_and_path(*stack).0.label()), None, *holding)
    };
    Ok(Holder::group(stacks.iter().map(part)))
}
