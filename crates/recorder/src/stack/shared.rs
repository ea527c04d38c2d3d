//! What the threads of one session share about stacks.

use std::sync::Mutex;

use foldhash::HashMap;
use vramtrace_format::{StackId, ThreadId};

use super::cache::StackCache;
use super::table::StackTable;
use crate::labels::in_force::Labels;
use crate::os;

const MAX_SPARE_CACHES: usize = 8;
/// Nothing says when work is over, so beyond this many pieces the older half is forgotten.
const MAX_LENT: usize = 4096;

/// The address of something that one thread hands to another, such as the graph of a backward pass.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Work(pub usize);

/// What a thread that waits for work lends to the thread that does it.
#[derive(Clone, Copy)]
pub struct Loan {
    pub stack: StackId,
    pub labels: Labels,
}

#[derive(Clone, Copy)]
struct Lent {
    lender: ThreadId,
    loan: Loan,
    /// What the lender had borrowed itself.
    lenders_own: Option<Loan>,
}

#[derive(Default)]
pub struct SharedStacks {
    pub table: Mutex<StackTable>,
    /// Left by threads that ended, so that new ones need not learn every stack again.
    spare_caches: Mutex<Vec<StackCache>>,
    /// The newer half, and the older.
    lent: Mutex<[HashMap<Work, Lent>; 2]>,
}

impl SharedStacks {
    pub fn lend(&self, work: Work, lender: ThreadId, loan: Loan, lenders_own: Option<Loan>) {
        let [newer, older] = &mut *os::lock(&self.lent);
        if newer.len() >= MAX_LENT / 2 {
            *older = std::mem::take(newer);
        }
        newer.insert(work, Lent { lender, loan, lenders_own });
    }

    /// What `thread` borrows while it does `work`. A thread that does its own work has its own frames.
    pub fn loan_for(&self, work: Work, thread: ThreadId) -> Option<Loan> {
        let lent = *os::lock(&self.lent).iter().find_map(|half| half.get(&work))?;
        if lent.lender == thread { lent.lenders_own } else { Some(lent.loan) }
    }

    pub fn take_cache(&self) -> StackCache {
        os::lock(&self.spare_caches).pop().unwrap_or_default()
    }

    pub fn return_cache(&self, cache: StackCache) {
        // In a forked child, the lock may be held by a thread that no longer exists.
        if let Ok(mut spares) = self.spare_caches.try_lock()
            && spares.len() < MAX_SPARE_CACHES
        {
            spares.push(cache);
        }
    }
}
