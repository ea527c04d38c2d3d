//! Function names and lines for the program's own stacks.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use vramtrace_analysis::Catalog;
use vramtrace_format::{Location, NamedAddress};
use vramtrace_symbols::Resolver;

/// A binary's path, and an offset in it.
type Address = (String, u64);

/// Debug information is large, so it is read only for new addresses, and not kept.
static KNOWN: Mutex<Option<HashMap<Address, Vec<Location>>>> = Mutex::new(None);

pub fn add(catalog: &mut Catalog) {
    let (mut known, mut resolver) =
        (KNOWN.lock().unwrap_or_else(PoisonError::into_inner), LazyCell::new(Resolver::inside_program));
    let names = catalog.unnamed_frames().into_iter().filter_map(|frame| {
        let module = catalog.module(frame.module)?;
        let resolve =
            || resolver.resolve(module, frame.offset).map(|named| named.locations).unwrap_or_default();
        let locations =
            known.get_or_insert_default().entry((module.path.clone(), frame.offset)).or_insert_with(resolve);
        Some(NamedAddress { frame, locations: locations.clone() })
    });
    catalog.add_names(Vec::from_iter(names));
}
