//! Figures by step: the peak, the growth, and what outlived it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use vramtrace_format::{Bytes, Holding, Place, StepFigures, StepKind, Summary, Tag};

use crate::Site;
use crate::site_index::SiteIndex;

/// With fewer steps, warm-up cannot be told from growth.
const MIN_STEPS_FOR_GROWTH: usize = 8;

/// The steps of one name, in one place. Only those that ended count.
#[derive(Clone, Debug, PartialEq)]
pub struct StepReport {
    pub name: String,
    pub count: u64,
    /// Those that had not ended.
    pub open: u64,
    /// A step's peak is the most that its own blocks took at once.
    pub mean_peak_bytes: Bytes,
    pub peak_bytes: Bytes,
    /// When the step with the highest peak began, and its tags.
    pub peak_began_seconds: f64,
    pub peak_tags: Vec<Tag>,
    /// How fast the floor of the blocks that outlived their step rose, after the first quarter.
    pub growth_bytes_per_step: Option<i64>,
    /// Most held first.
    pub outlived: Vec<OutlivedSite>,
}

/// One site's blocks that were live when their step ended.
#[derive(Clone, Debug, PartialEq)]
pub struct OutlivedSite {
    pub site: Site,
    pub total: Holding,
    /// Those of them that were still live when the last step ended.
    pub held_bytes: Bytes,
    pub held_count: u64,
}

/// Outermost first.
pub fn in_place(summary: &Summary, place: Place) -> Vec<(usize, &StepKind, &StepFigures)> {
    let kinds = summary.steps.kinds.iter().enumerate().filter(|(_, kind)| kind.ended > 0);
    let figures = kinds.filter_map(|(index, kind)| {
        Some((index, kind, kind.places.iter().find(|figures| figures.place == place)?))
    });
    let mut found: Vec<_> = figures.collect();
    found.sort_by_key(|(_, kind, _)| (kind.ended_outermost == 0, kind.ended));
    found
}

pub fn reports(summary: &Summary, place: Place, sites: &SiteIndex<'_>) -> Vec<StepReport> {
    let report = |(index, kind, figures): (usize, &StepKind, &StepFigures)| StepReport {
        name: kind.name.clone(),
        count: kind.ended,
        open: summary.steps.open.iter().filter(|step| usize::from(step.kind) == index).count() as u64,
        mean_peak_bytes: Bytes(figures.sum_of_peaks.0 / kind.ended),
        peak_bytes: figures.highest.peak,
        peak_began_seconds: figures.highest.began.as_seconds(),
        peak_tags: summary.tags.of(figures.highest.tags).cloned().collect(),
        growth_bytes_per_step: growth(&figures.held_by_step.kept),
        outlived: outlived(kind, figures, sites),
    };
    in_place(summary, place).into_iter().map(report).collect()
}

fn growth(held_by_step: &[(u64, Bytes)]) -> Option<i64> {
    let length = Some(held_by_step.len() / 4).filter(|_| held_by_step.len() >= MIN_STEPS_FOR_GROWTH)?;
    let (early, late) = (&held_by_step[length..2 * length], &held_by_step[held_by_step.len() - length..]);
    let floor = |part: &[(u64, Bytes)]| part.iter().map(|(_, held)| i128::from(held.0)).min().unwrap_or(0);
    let steps = late[0].0.checked_sub(early[0].0)?;
    (floor(late) - floor(early)).checked_div(steps.into())?.try_into().ok()
}

fn outlived(kind: &StepKind, figures: &StepFigures, sites: &SiteIndex<'_>) -> Vec<OutlivedSite> {
    let mut by_site = BTreeMap::new();
    for blocks in &figures.stacks {
        let site = sites.of(blocks.stack).0;
        let (_, total, held) =
            by_site.entry(site.key()).or_insert((site, Holding::default(), Holding::default()));
        *total += blocks.total;
        *held += blocks.held_after(kind.ended);
    }
    let site = |(site, total, held): (_, _, Holding)| OutlivedSite {
        site,
        total,
        held_bytes: held.bytes,
        held_count: held.count,
    };
    let mut outlived: Vec<_> = by_site.into_values().map(site).collect();
    outlived.sort_by_key(|site| Reverse((site.held_bytes, site.total.bytes)));
    outlived
}
