//! Driver objects, imports and handles that pile up.

use vramtrace_analysis::{ContextPile, ObjectPile, Site};
use vramtrace_format::ObjectKind;
use vramtrace_text::words::{bytes, count, counted};

use super::Wording;
use crate::Label;

pub const REUSE_A_CONTEXT: &str =
    "Make one context and reuse it, or call cuCtxDestroy on each. Popping a context does not destroy it.";
pub const CLOSE_IMPORTS: &str = "Close each import once it is no longer needed, as with cuIpcCloseMemHandle.";
const IMPORTS_KEEP_MEMORY: &str =
    "An open import keeps its memory on the card, even after its owner has freed it.";
const POOLS_KEEP_MEMORY: &str = "Each pool keeps its own idle memory. The ledger has the total.";
const RELEASE_HANDLES: &str = "Call cuMemRelease on each handle. cuMemUnmap alone does not free its memory.";

pub fn growth(kind: ObjectKind, site: &Site, live: u64) -> Wording {
    let (noun, site) = (kind.label(), site.label());
    match kind {
        ObjectKind::Import => Wording::new(format!(
            "{site} keeps importing memory and not closing it: {} so far.",
            counted(live, "import")
        ))
        .with([format!("{IMPORTS_KEEP_MEMORY} The driver did not tell the sizes.")])
        .next(CLOSE_IMPORTS),
        ObjectKind::UnmappedHandle => Wording::new(format!(
            "Handles from {site} keep being unmapped and not released: {} so far.",
            count(live)
        ))
        .next(RELEASE_HANDLES),
        _ => Wording::new(format!(
            "{site} keeps creating {noun}s and not destroying them: {} so far.",
            count(live)
        ))
        .with((kind == ObjectKind::MemoryPool).then(|| POOLS_KEEP_MEMORY.to_owned()))
        .next(destroy_each(kind)),
    }
}

pub fn destroy_each(kind: ObjectKind) -> String {
    match kind {
        ObjectKind::MemoryPool => "Make one pool and reuse it, or call cuMemPoolDestroy on each.".to_owned(),
        _ => format!(
            "Destroy each {} once it is no longer needed, or limit the cache that holds them.",
            kind.label()
        ),
    }
}

pub fn leaked(ObjectPile { kind, count, creator }: &ObjectPile) -> String {
    format!(
        "{} kept creating {}s, and left {} undestroyed.",
        creator.label(),
        kind.label(),
        self::count(*count)
    )
}

pub fn in_doubt(kind: ObjectKind, site: &Site, gained: u64) -> Wording {
    Wording::new(format!(
        "Too early to say: {} made {} and kept them, but this run does not show whether it would go on.",
        site.label(),
        counted(gained, &kind.label())
    ))
    .next("Record for about three times as long, while the program repeats its work.")
}

/// Adds to the wording of a leak in imported memory.
pub fn of_imports(leak: Wording) -> Wording {
    leak.with([IMPORTS_KEEP_MEMORY.to_owned()]).next(CLOSE_IMPORTS)
}

/// The same for virtual memory.
pub fn of_unreleased_handles(leak: Wording) -> Wording {
    leak.with(["They are virtual memory handles that were unmapped, and never released.".to_owned()])
        .next(RELEASE_HANDLES)
}

pub fn contexts(contexts: &ContextPile, refused: Option<&(ObjectKind, Site)>) -> Wording {
    let text = match refused {
        Some((kind, site)) => {
            format!(
                "Contexts piled up until there was no room for another {} at {}.",
                kind.label(),
                site.label()
            )
        }
        None => format!("{} keeps creating contexts and not destroying them.", contexts.creator.label()),
    };
    Wording::new(text).with([pile(contexts)]).next(REUSE_A_CONTEXT)
}

pub fn pile(ContextPile { count, spare_bytes, creator }: &ContextPile) -> String {
    let cost = spare_bytes.map_or(String::new(), |spare| format!(" The spare ones took {}.", bytes(spare)));
    format!(
        "The program had {} on one GPU, most of them from {}.{cost}",
        counted(*count, "context"),
        creator.label()
    )
}

pub fn no_room(kind: ObjectKind, site: &Site, attempts: u64, pile: Option<&ObjectPile>) -> Wording {
    let article = if kind == ObjectKind::Event { "an" } else { "a" };
    let (noun, attempts) = (kind.label(), counted(attempts, "attempt"));
    Wording::new(format!("There was no room for {article} {noun} at {} ({attempts}).", site.label()))
        .with(pile.map(leaked))
        .next(pile.map_or("See the ledger for what is on the card.".to_owned(), |_| destroy_each(kind)))
}
