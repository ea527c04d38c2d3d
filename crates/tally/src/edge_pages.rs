//! Counts the blocks that begin or end in each page of a card.

use foldhash::HashMap;

const RECENT: usize = 64;

pub struct EdgePages {
    /// Pages with their counts, by their lowest bits. Temporaries keep to a few, and so stay out of the map.
    recent: Box<[(u64, u32); RECENT]>,
    others: HashMap<u64, u32>,
}

impl Default for EdgePages {
    fn default() -> Self {
        Self { recent: Box::new([(0, 0); _]), others: HashMap::default() }
    }
}

impl EdgePages {
    /// Counts a block that comes or goes. True if it is the only one in the page.
    #[inline(always)]
    pub fn count(&mut self, page: u64, comes: bool) -> bool {
        let recent = &mut self.recent[page as usize % RECENT];
        if recent.0 != page {
            exchange(recent, &mut self.others, page);
        }
        let before = recent.1;
        recent.1 = if comes { before + 1 } else { before.saturating_sub(1) };
        before == u32::from(!comes)
    }
}

#[inline(never)]
fn exchange(recent: &mut (u64, u32), others: &mut HashMap<u64, u32>, page: u64) {
    if let (old, blocks @ 1..) = std::mem::replace(recent, (page, others.remove(&page).unwrap_or(0))) {
        others.insert(old, blocks);
    }
}
