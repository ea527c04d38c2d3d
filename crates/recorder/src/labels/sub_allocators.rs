//! Gives each sub-allocator a unique name and an ID.

use std::sync::{Mutex, PoisonError};

use vramtrace_format::{SubAllocator, SubAllocatorId};

use super::tags;
use crate::os::ForkBlocker;

/// Each name is also a value of the tag `slab`, so the limit on a key's values applies.
pub const MAX_NAMES: usize = tags::MAX_VALUES;

/// Indexed by ID.
static REGISTRY: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

struct Entry {
    name: String,
    is_in_use: bool,
}

/// A name that is in use gets a number, and a released one gets its old ID back. `None` if there are too
/// many names.
pub fn register(name: &str) -> Option<SubAllocator> {
    let numbered = (2..=MAX_NAMES).map(|number| tags::bounded(format_args!("{name} #{number}")));
    with_registry(|registry| {
        [tags::bounded(name)].into_iter().chain(numbered).find_map(|name| {
            let index = registry.iter().position(|entry| entry.name == name).unwrap_or(registry.len());
            if index == registry.len() && index < MAX_NAMES {
                registry.push(Entry { name: name.clone(), is_in_use: false });
            }
            let was_in_use = std::mem::replace(&mut registry.get_mut(index)?.is_in_use, true);
            (!was_in_use).then_some(SubAllocator {
                id: SubAllocatorId(index as u8),
                name,
                ..SubAllocator::default()
            })
        })
    })
}

/// `id` must come from [`register`].
pub fn release(id: SubAllocatorId) {
    with_registry(|registry| registry[usize::from(id.0)].is_in_use = false);
}

pub fn name_of(id: SubAllocatorId) -> Option<String> {
    with_registry(|registry| Some(registry.get(usize::from(id.0))?.name.clone()))
}

fn with_registry<T>(work: impl FnOnce(&mut Vec<Entry>) -> T) -> T {
    let _no_fork = ForkBlocker::new();
    work(&mut REGISTRY.lock().unwrap_or_else(PoisonError::into_inner))
}
