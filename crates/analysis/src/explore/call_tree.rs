//! Stacks merged by their common calls. Folded frames are left out.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::HashMap;
use vramtrace_format::{Holding, StackId};

use super::{SiteId, Sites};
use crate::site_index::SiteIndex;
use crate::{Site, StackLine};

/// Most calls have one callee, and a table of them all would be as large as the tree.
const CHILDREN_SEARCHED: usize = 4;

/// The first node is the root, which stands for everything. The map has the largest node of each site.
pub struct CallTree(pub Vec<CallNode>, HashMap<SiteId, usize>);

#[derive(Default)]
pub struct CallNode {
    pub frame: Arc<Site>,
    /// A hash of the way to it, which is the same in the tree of another moment.
    pub path: u64,
    pub holding: Holding,
    /// The site of its largest stack.
    pub site: SiteId,
    /// All its stacks have that site.
    pub is_one_site: bool,
    /// Largest first.
    pub children: Vec<usize>,
    parent: usize,
}

impl CallTree {
    /// The nodes below `root` that lead to the largest one with only this site's blocks, which comes last.
    pub fn way_to<'a>(&'a self, site: SiteId, root: &'a CallNode) -> Vec<&'a CallNode> {
        let upwards = std::iter::successors(self.1.get(&site).copied(), |index| {
            Some(self.0[*index].parent).filter(|_| *index > 0)
        });
        let mut way: Vec<_> = upwards.map(|index| &self.0[index]).collect();
        way.truncate(way.iter().position(|node| std::ptr::eq(*node, root)).unwrap_or(0));
        way.reverse();
        way
    }

    /// From `main` to the driver, or from each site to its callers.
    pub(super) fn new(
        stacks: &[(StackId, Holding)],
        sites: &Sites,
        index: &SiteIndex<'_>,
        is_bottom_up: bool,
    ) -> Self {
        let mut stacks = stacks.to_vec();
        stacks.sort_by_key(|(_, holding)| Reverse(holding.bytes));
        let mut builder = Builder {
            nodes: vec![CallNode::default()],
            by_path: HashMap::default(),
            lines: HashMap::default(),
        };
        let mut own_frames = HashMap::default();
        for (stack, holding) in stacks {
            let (site, lines) = (sites.of_stack(stack), index.attribution.stack_lines(stack));
            let mut frames: Vec<_> = lines
                .iter()
                .filter_map(|line| if let StackLine::Frame(frame) = line { Some(frame) } else { None })
                .collect();
            let own_frame = &*own_frames.entry(site).or_insert_with(|| Arc::new(sites.get(site).clone()));
            let own_line = builder.line(own_frame);
            let own = frames.iter().position(|frame| builder.line(frame) == own_line).unwrap_or_else(|| {
                frames.insert(0, own_frame);
                0
            });
            if is_bottom_up {
                frames = frames.split_off(own)
            } else {
                frames.reverse()
            }
            builder.add(&frames, site, holding);
        }
        builder.finish()
    }
}

struct Builder {
    nodes: Vec<CallNode>,
    /// The children after each node's first `CHILDREN_SEARCHED`.
    by_path: HashMap<u64, usize>,
    /// A hash of each frame's key, by its address. The frames outlive the builder.
    lines: HashMap<*const Site, u64>,
}

impl Builder {
    fn line(&mut self, frame: &Arc<Site>) -> u64 {
        *self.lines.entry(Arc::as_ptr(frame)).or_insert_with(|| hash(frame.key()))
    }

    fn add(&mut self, frames: &[&Arc<Site>], site: SiteId, holding: Holding) {
        let mut parent = 0;
        self.nodes[parent].holding += holding;
        for frame in frames {
            let path = hash((self.nodes[parent].path, self.line(frame)));
            let children = &self.nodes[parent].children;
            let is_wide = children.len() >= CHILDREN_SEARCHED;
            let near = children.iter().take(CHILDREN_SEARCHED).find(|child| self.nodes[**child].path == path);
            let known = near.or_else(|| is_wide.then(|| self.by_path.get(&path))?).copied();
            parent = known.unwrap_or_else(|| {
                let index = self.nodes.len();
                self.by_path.extend(is_wide.then_some((path, index)));
                self.nodes[parent].children.push(index);
                let frame = Arc::clone(frame);
                self.nodes.push(CallNode {
                    frame,
                    path,
                    holding: Holding::default(),
                    site,
                    is_one_site: true,
                    children: Vec::new(),
                    parent,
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
        let mut largest = HashMap::default();
        for (index, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.is_one_site) {
            let known = largest.entry(node.site).or_insert(index);
            *known = if sizes[index] > sizes[*known] { index } else { *known };
        }
        CallTree(self.nodes, largest)
    }
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
