//! The stacked area, one column of pixels at a time.

use std::sync::Arc;

use egui::{Color32, Mesh, Painter, Rect};
use vramtrace_analysis::explore::{BANDS, SiteId, Slice, Stacking};
use vramtrace_analysis::{Entry, Ledger};
use vramtrace_format::{Bytes, Nanos};
use vramtrace_render::Label as _;

use super::view::Plot;
use crate::theme;

const COLUMN_WIDTH: f32 = 2.0;
const COLUMNS_PER_STRIPE: usize = 5;
/// The selected site's band is drawn this high, over its neighbours, where it would be thinner.
const MIN_SELECTED_HEIGHT: f32 = 3.0;
/// On a very wide screen the columns get wider instead, so that a frame costs no more.
const MAX_COLUMNS: f32 = 1024.0;

pub struct Legend {
    pub label: String,
    pub colour: Color32,
    pub site: Option<SiteId>,
}

/// What is in view. It is worked out again only when that changes.
pub struct Columns {
    stacking: Arc<Stacking>,
    pub edges: Vec<Nanos>,
    /// The live bytes.
    pub slices: Vec<Option<Slice>>,
}

impl Columns {
    pub fn reuse_or_new(earlier: Option<Self>, stacking: Arc<Stacking>, plot: &Plot) -> Self {
        let count = (plot.rect.width() / COLUMN_WIDTH).clamp(1.0, MAX_COLUMNS) as usize;
        let edge = |index: usize| {
            Nanos((plot.start + (plot.end - plot.start) * index as f64 / count as f64).round() as u64)
        };
        let edges: Vec<_> = (0..=count).map(edge).collect();
        let unchanged =
            earlier.filter(|earlier| Arc::ptr_eq(&earlier.stacking, &stacking) && earlier.edges == edges);
        unchanged.unwrap_or_else(|| Self { slices: stacking.slices(&edges), stacking, edges })
    }

    pub fn index_at(&self, plot: &Plot, x: f32) -> usize {
        ((plot.share_at(x) * self.slices.len() as f64) as usize).min(self.slices.len() - 1)
    }

    pub fn left_of(&self, plot: &Plot, index: usize) -> f32 {
        (plot.rect.left() + plot.rect.width() * index as f32 / self.slices.len() as f32).round()
    }

    pub fn of_live_bytes(&self) -> Layers {
        let legend = self.stacking.bands.iter().map(|band| Legend {
            label: band.label.clone(),
            colour: theme::site(band.slot, band.site.is_some()),
            site: band.site,
        });
        let basis = |(slice, edge): (&Option<Slice>, &Nanos)| {
            slice.and_then(|slice| slice.time).map_or(Basis::Coarse(*edge), Basis::Moment)
        };
        Layers {
            legend: legend.collect(),
            bases: self.slices.iter().zip(&self.edges).map(basis).collect(),
            columns: self.slices.iter().map(|slice| slice.map(|slice| slice.bytes)).collect(),
        }
    }

    /// Each column shows the fullest reading in it, or else the one before it.
    pub fn of_ledgers(&self, ledgers: &[Ledger]) -> Layers {
        use Entry::*;
        let has_earlier = ledgers.first().is_some_and(|ledger| ledger.line(Earlier).is_some());
        let from_the_bottom: [Entry; BANDS] = [
            DriverReserved,
            OtherProcesses,
            if has_earlier { Earlier } else { Contexts },
            LiveAllocations,
            Rounding,
            PoolIdle,
            GraphMemory,
            Unexplained,
        ];
        // There are fewer bands than lines.
        let band = |ledger: &Ledger, entry| match entry {
            Contexts | Earlier => {
                [Earlier, Contexts, Code].map(|part| ledger.at_least(part)).into_iter().sum()
            }
            LiveAllocations => ledger.at_least(entry) + ledger.at_least(Managed),
            _ => ledger.at_least(entry),
        };
        let until = |time: Nanos| ledgers.partition_point(|ledger| ledger.seconds <= time.as_seconds());
        let column = |(span, slice): (&[Nanos], &Option<Slice>)| {
            let within = &ledgers[until(span[0]).saturating_sub(1)..until(span[1])];
            let stacks = within
                .iter()
                .map(|ledger| (from_the_bottom.map(|entry| band(ledger, entry)), ledger.seconds));
            let (stack, seconds) =
                slice.and(stacks.max_by_key(|(stack, _)| stack.iter().copied().sum::<Bytes>())).unzip();
            (stack, Basis::Reading(seconds.map_or(span[0], |seconds| Nanos((seconds * 1e9).round() as u64))))
        };
        let (columns, bases) = self.edges.windows(2).zip(&self.slices).map(column).unzip();
        let legend = from_the_bottom.map(|entry| Legend {
            label: entry.label().into(),
            colour: theme::ledger_entry(entry),
            site: None,
        });
        Layers { legend: legend.into(), columns, bases }
    }
}

pub struct Layers {
    /// From the bottom up.
    pub legend: Vec<Legend>,
    pub columns: Vec<Option<[Bytes; BANDS]>>,
    /// One for each column.
    pub bases: Vec<Basis>,
}

/// What a column's figures are of.
#[derive(Clone, Copy)]
pub enum Basis {
    Moment(Nanos),
    /// The reading at this time, which may be before the column.
    Reading(Nanos),
    /// Floors, and the most that there was around this time.
    Coarse(Nanos),
}

impl Layers {
    pub fn totals(&self) -> impl Iterator<Item = Bytes> {
        self.columns.iter().flatten().map(|column| column.iter().copied().sum())
    }

    /// Loading and shutdown are brief, and would take the very least down to nothing.
    pub fn usual_floor(&self) -> Bytes {
        let mut totals: Vec<_> = self.totals().filter(|total| total.0 > 0).collect();
        totals.sort_unstable();
        totals.get(totals.len() / 4).copied().unwrap_or_default()
    }

    pub fn is_in_view(&self, band: usize) -> bool {
        self.columns.iter().flatten().any(|column| column[band].0 > 0)
    }

    pub fn band_at(&self, plot: &Plot, column: usize, y: f32) -> Option<usize> {
        let tops = self.columns[column]?.into_iter().scan(Bytes(0), |sum, size| {
            *sum += size;
            Some(*sum)
        });
        tops.take(self.legend.len()).position(|top| top.0 > 0 && plot.y(top) <= y)
    }

    /// The selected site's band is hatched, so that no band has to change its colour.
    pub fn paint(&self, painter: &Painter, plot: &Plot, columns: &Columns, selected: Option<SiteId>) {
        let (mut mesh, mut thin) = (Mesh::default(), Mesh::default());
        for (index, column) in self.columns.iter().enumerate() {
            let (across, mut below) =
                (columns.left_of(plot, index)..=columns.left_of(plot, index + 1), Bytes(0));
            for (band, size) in self.legend.iter().zip(column.iter().flatten()).filter(|(_, size)| size.0 > 0)
            {
                let is_lit =
                    band.site.is_some() && band.site == selected && index.is_multiple_of(COLUMNS_PER_STRIPE);
                let colour = if is_lit {
                    band.colour.lerp_to_gamma(theme::ink_on(band.colour), 0.35)
                } else {
                    band.colour
                };
                mesh.add_colored_rect(
                    Rect::from_x_y_ranges(across.clone(), plot.y(below + *size)..=plot.y(below)),
                    colour,
                );
                if band.site.is_some()
                    && band.site == selected
                    && plot.y(below) - plot.y(below + *size) < MIN_SELECTED_HEIGHT
                {
                    let bottom =
                        plot.y(below).clamp(plot.rect.top() + MIN_SELECTED_HEIGHT, plot.rect.bottom());
                    thin.add_colored_rect(
                        Rect::from_x_y_ranges(across.clone(), bottom - MIN_SELECTED_HEIGHT..=bottom),
                        band.colour,
                    );
                }
                below += *size;
            }
        }
        mesh.append(thin);
        painter.add(mesh);
    }
}
