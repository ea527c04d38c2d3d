//! What the threads of one session share about stacks.

use std::sync::Mutex;

use super::cache::StackCache;
use super::table::StackTable;
use crate::os;

const MAX_SPARE_CACHES: usize = 8;

#[derive(Default)]
pub struct SharedStacks {
    pub table: Mutex<StackTable>,
    /// Left by threads that ended, so that new ones need not learn every stack again.
    spare_caches: Mutex<Vec<StackCache>>,
}

impl SharedStacks {
    pub fn take_cache(&self) -> StackCache {
        os::lock(&self.spare_caches).pop().unwrap_or_default()
    }

    pub fn return_cache(&self, cache: StackCache) {
        // In a forked child, the lock may be held by a thread that no longer exists.
        if let Ok(mut spares) = self.spare_caches.try_lock()
            && spares.len() < MAX_SPARE_CACHES
        {
            spares.push(cache.for_another_thread());
        }
    }
}
