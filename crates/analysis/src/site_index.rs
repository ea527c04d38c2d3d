//! Groups stacks by site.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use vramtrace_format::{Holding, StackId};

use crate::{Catalog, OwnershipRules, Site, StackLine};
use vramtrace_sites::{Attribution, SiteKey};

/// One site's part of some total. Lists of them are sorted, largest first.
#[derive(Clone, Debug, PartialEq)]
pub struct SiteShare {
    pub site: Site,
    pub holding: Holding,
    pub via: Vec<Via>,
    /// The stack with the most bytes.
    pub stack: Vec<StackLine>,
}

/// The part of a site's bytes that went one way to the driver.
#[derive(Clone, Debug, PartialEq)]
pub struct Via {
    pub steps: Vec<String>,
    pub holding: Holding,
}

/// A stack's line, and the steps from there to the driver.
type SiteAndSteps = (Arc<Site>, Vec<String>);

pub struct SiteIndex<'a> {
    pub attribution: Attribution<'a>,
    known: RefCell<HashMap<StackId, SiteAndSteps>>,
}

impl<'a> SiteIndex<'a> {
    pub fn new(catalog: &'a Catalog, rules: &'a OwnershipRules) -> Self {
        Self { attribution: Attribution::new(catalog, rules), known: RefCell::default() }
    }

    /// A stack's site, and the path below it.
    pub fn of(&self, stack: StackId) -> (Site, Vec<String>) {
        let mut known = self.known.borrow_mut();
        let (site, steps) =
            known.entry(stack).or_insert_with(|| self.attribution.shared_site_and_path(stack));
        (Site::clone(site), steps.clone())
    }

    pub fn shares(&self, holdings: impl IntoIterator<Item = (StackId, Holding)>) -> Vec<SiteShare> {
        let mut holdings: Vec<_> = holdings.into_iter().filter(|(_, holding)| holding.count > 0).collect();
        holdings.sort_by_key(|(_, holding)| Reverse(holding.bytes));
        let (mut by_site, mut ways) = (BTreeMap::<SiteKey, SiteShare>::new(), HashMap::default());
        for (stack, holding) in holdings {
            let (site, steps) = self.of(stack);
            let share = by_site.entry(site.key()).or_insert_with(|| SiteShare {
                site,
                holding: Holding::default(),
                via: Vec::new(),
                stack: self.attribution.stack_lines(stack),
            });
            share.holding += holding;
            let way = *ways.entry((share.site.key(), steps.clone())).or_insert(share.via.len());
            match share.via.get_mut(way) {
                Some(via) => via.holding += holding,
                None => share.via.push(Via { steps, holding }),
            }
        }
        let mut shares: Vec<_> = by_site.into_values().collect();
        shares.iter_mut().for_each(|share| share.via.sort_by_key(|via| Reverse(via.holding.bytes)));
        shares.sort_by_key(|share| Reverse(share.holding.bytes));
        shares
    }
}
