//! The fields that many live blocks have in common, stored once.

use foldhash::HashMap;
use vramtrace_format::{Address, Api, Place, StepKinds, Stream, TagSetId};

const RECENT: usize = 64;
const MIN_UNUSED_TO_DROP: usize = 256;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub stream: Stream,
    pub owner: Address,
    pub place: Place,
    pub tags: TagSetId,
    pub outlived: StepKinds,
    pub api: Api,
}

#[derive(Clone, Copy, Default)]
pub struct OriginId(u32);

pub struct Origins {
    /// Each with the number of its blocks. `None` if the ID is vacant.
    all: Vec<(Option<Origin>, u32)>,
    ids: HashMap<Origin, OriginId>,
    vacant: Vec<OriginId>,
    /// Guesses, by a cheap hash.
    recent: [OriginId; RECENT],
    /// At this many, those without blocks are dropped.
    tidy_at: usize,
}

impl Default for Origins {
    fn default() -> Self {
        let (all, ids, vacant) = Default::default();
        Self { all, ids, vacant, recent: [OriginId(0); _], tidy_at: MIN_UNUSED_TO_DROP }
    }
}

impl Origins {
    #[inline]
    pub fn count(&self) -> usize {
        self.ids.len()
    }

    #[inline(always)]
    pub fn get(&self, id: OriginId) -> &Origin {
        self.all[id.0 as usize].0.as_ref().expect("an origin stays while it has blocks")
    }

    /// Counts one more block of `origin`.
    #[inline(always)]
    pub fn take(&mut self, origin: Origin) -> OriginId {
        let mixed =
            u64::from(origin.stream) ^ origin.owner.0 ^ u64::from(origin.tags.0) << 8 ^ u64::from(origin.api);
        let guess = (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - RECENT.ilog2())) as usize;
        match self.all.get_mut(self.recent[guess].0 as usize) {
            Some((Some(known), blocks)) if *known == origin => *blocks += 1,
            _ => self.recent[guess] = self.look_up(origin),
        }
        self.recent[guess]
    }

    #[inline(always)]
    pub fn give_back(&mut self, id: OriginId) {
        self.all[id.0 as usize].1 -= 1;
    }

    #[inline(never)]
    fn look_up(&mut self, origin: Origin) -> OriginId {
        let id = self.ids.get(&origin).copied().unwrap_or_else(|| self.add(origin));
        self.all[id.0 as usize].1 += 1;
        id
    }

    #[cold]
    fn add(&mut self, origin: Origin) -> OriginId {
        if self.ids.len() >= self.tidy_at {
            for (_, id) in self.ids.extract_if(|_, id| self.all[id.0 as usize].1 == 0).collect::<Vec<_>>() {
                self.all[id.0 as usize].0 = None;
                self.vacant.push(id);
            }
            self.tidy_at = 2 * self.ids.len() + MIN_UNUSED_TO_DROP;
        }
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.all.push((None, 0));
            OriginId(self.all.len() as u32 - 1)
        });
        self.all[id.0 as usize].0 = Some(origin);
        self.ids.insert(origin, id);
        id
    }
}
