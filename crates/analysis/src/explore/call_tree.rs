//! Stacks merged by their common calls. Folded frames are left out.

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};

use foldhash::HashMap;
use vramtrace_format::{Holding, StackId};

use super::{SiteId, Sites};
use crate::site_index::SiteIndex;
use crate::{Site, StackLine};

/// The first node is the root, which stands for everything.
pub struct CallTree(pub Vec<CallNode>);

#[derive(Default)]
pub struct CallNode {
    pub frame: Site,
    /// A hash of the way to it, which is the same in the tree of another moment.
    pub path: u64,
    pub holding: Holding,
    /// The site of its largest stack.
    pub site: SiteId,
    /// All its stacks have that site.
    pub is_one_site: bool,
    /// Largest first.
    pub children: Vec<usize>,
}

impl CallTree {
    /// Top-down and bottom-up.
    pub(super) fn both(stacks: &[(StackId, Holding)], sites: &Sites, index: &SiteIndex<'_>) -> (Self, Self) {
        let mut stacks = stacks.to_vec();
        stacks.sort_by_key(|(_, holding)| Reverse(holding.bytes));
        let [mut top_down, mut bottom_up] =
            [(); 2].map(|()| Builder { nodes: vec![CallNode::default()], by_path: HashMap::default() });
        for (stack, holding) in stacks {
            let (site, lines) = (sites.of_stack(stack), index.attribution.stack_lines(stack));
            let mut frames: Vec<_> = lines
                .iter()
                .filter_map(|line| if let StackLine::Frame(frame) = line { Some(frame) } else { None })
                .collect();
            let own_key = sites.get(site).key();
            let own = frames.iter().position(|frame| frame.key() == own_key).unwrap_or_else(|| {
                frames.insert(0, sites.get(site));
                0
            });
            top_down.add(frames.iter().rev().copied(), site, holding);
            bottom_up.add(frames[own..].iter().copied(), site, holding);
        }
        (top_down.finish(), bottom_up.finish())
    }
}

struct Builder {
    nodes: Vec<CallNode>,
    by_path: HashMap<u64, usize>,
}

impl Builder {
    fn add<'a>(&mut self, frames: impl Iterator<Item = &'a Site>, site: SiteId, holding: Holding) {
        let mut parent = 0;
        self.nodes[parent].holding += holding;
        for frame in frames {
            let mut hasher = DefaultHasher::new();
            (self.nodes[parent].path, frame.key()).hash(&mut hasher);
            parent = *self.by_path.entry(hasher.finish()).or_insert_with_key(|path| {
                let index = self.nodes.len();
                self.nodes[parent].children.push(index);
                self.nodes.push(CallNode {
                    frame: frame.clone(),
                    path: *path,
                    site,
                    is_one_site: true,
                    ..CallNode::default()
                });
                index
            });
            let node = &mut self.nodes[parent];
            node.holding += holding;
            node.is_one_site &= node.site == site;
        }
    }

    fn finish(mut self) -> CallTree {
        let sizes: Vec<_> = self.nodes.iter().map(|node| node.holding.bytes).collect();
        self.nodes.iter_mut().for_each(|node| node.children.sort_by_key(|child| Reverse(sizes[*child])));
        CallTree(self.nodes)
    }
}
