//! A curve for the level at each allocation of a request. The peak is the highest of them, so it can move from one
//! allocation to another as the request grows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use vramtrace_format::Bytes;

use super::curve::{Curve, Fitter, Point};
use super::samples::{Heights, MAX_OCCURRENCES, PathId, Sample};

/// If a stack's allocations, one by one, are off by more than this share of their level's range, only its highest
/// is fitted. The router of a mixture of experts shuffles them.
const MAX_SCATTER: f64 = 0.005;
/// A block that cannot be fitted matters if it is this share of what grows.
const MIN_NEW_BLOCK_SHARE: f64 = 0.05;

/// A fit is judged by what it would do to requests that are this many times larger.
const REACH: f64 = 8.0;
/// A block that twice in a row grows with a higher power than this is faster than any curve.
const MAX_POWER: f64 = 2.3;

pub type Measured<'a> = (Point, &'a Sample);

#[derive(Default)]
pub struct Model {
    variables: usize,
    levels: BTreeMap<PathId, Vec<Curve>>,
    pub largest_blocks: BTreeMap<PathId, Curve>,
}

impl Model {
    /// A stack that only some samples have is fitted if those determine it.
    pub fn fit(samples: &[Measured<'_>], variables: usize) -> Self {
        let paths: BTreeSet<_> = samples.iter().flat_map(|(_, sample)| sample.0.keys()).collect();
        let (mut model, mut fitters) = (Self { variables, ..Self::default() }, HashMap::new());
        for path in paths {
            let having = samples
                .iter()
                .enumerate()
                .filter_map(|(index, (_, sample))| Some((index, sample.0.get(path)?)));
            let (indices, heights): (Vec<_>, Vec<_>) = having.unzip();
            let points: Vec<_> = indices.iter().map(|index| samples[*index].0).collect();
            let fitter = fitters.entry(indices).or_insert_with(|| Fitter::new(&points, variables));
            if fitter.is_determined || points.len() == samples.len() {
                model.levels.insert(*path, levels(fitter, &points, &heights));
                model
                    .largest_blocks
                    .insert(*path, fitter.fit(&series(&heights, |heights| heights.largest_block)));
            }
        }
        model
    }

    pub fn peak(&self, point: Point) -> Option<(PathId, &Curve)> {
        self.curves().max_by(|(_, a), (_, b)| a.at(point).total_cmp(&b.at(point)))
    }

    pub fn peak_bytes(&self, point: Point) -> f64 {
        self.peak(point).map_or(0.0, |(_, curve)| curve.at(point))
    }

    /// The most that any level owes to the sizes.
    pub fn growth(&self, point: Point) -> f64 {
        self.curves().map(|(_, curve)| curve.growth_at(point)).fold(1.0, f64::max)
    }

    /// The stack whose highest level is furthest from the sample's, and by how many bytes. One that is below the
    /// peak counts too, if by `best` and with its miss it would overtake the peak in a request far larger than the
    /// one at `[x, y]`.
    pub fn worst_miss(
        &self,
        (point, sample): Measured<'_>,
        best: &Self,
        [x, y]: Point,
    ) -> Option<(PathId, f64)> {
        // What a curve misses may grow as fast as any curve.
        let scale = REACH * REACH;
        let ahead = [(point, 1.0), ([x * REACH, y], scale), ([x, y * REACH], scale)];
        let peaks = &ahead.map(|(at, scale)| (at, scale, best.peak_bytes(at)))[..=self.variables];
        let level = |curves: &[Curve], point| curves.iter().map(|curve| curve.at(point)).fold(0.0, f64::max);
        let misses = self.levels.iter().filter_map(|(path, curves)| {
            let miss = (level(curves, point) - sample.0.get(path)?.highest.0 as f64).abs();
            let curves = best.levels.get(path).unwrap_or(curves);
            let may_overtake =
                |(point, scale, peak): &(Point, f64, f64)| level(curves, *point) + scale * miss >= *peak;
            peaks.iter().any(may_overtake).then_some((*path, miss))
        });
        misses.max_by(|(_, a), (_, b)| a.total_cmp(b))
    }

    /// The stack whose block outgrows a square by most, and by what share of what grows in a far larger request. It
    /// may be too small as yet to spoil any fit.
    pub fn steepest(&self, samples: &[Measured<'_>], axis: usize) -> Option<(PathId, f64)> {
        let (mut far, largest) = *samples.last()?;
        let in_line: Vec<_> = samples.iter().filter(|(point, _)| point[1 - axis] == far[1 - axis]).collect();
        let last_three = in_line.last_chunk::<3>()?;
        far[axis] *= REACH;
        let excess = |path: &PathId| {
            let [a, b, c] = last_three
                .map(|(point, sample)| Some((point[axis], sample.0.get(path)?.largest_block.0 as f64)));
            let power = |from: (f64, f64), to: (f64, f64)| (to.1 / from.1).ln() / (to.0 / from.0).ln();
            let power = Some(power(a?, b?).min(power(b?, c?))).filter(|power| *power > MAX_POWER)?;
            Some((*path, c?.1 * (REACH.powf(power) - REACH * REACH) / self.growth(far)))
        };
        largest.0.keys().filter_map(excess).max_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)))
    }

    /// A stack of the sample's that has no curve, and a large block.
    pub fn unfitted(&self, (point, sample): Measured<'_>) -> Option<PathId> {
        let least = MIN_NEW_BLOCK_SHARE * self.growth(point);
        let unfitted = sample.0.iter().filter(|(path, _)| !self.levels.contains_key(path));
        let largest = unfitted.map(|(path, heights)| (heights.largest_block, *path)).max();
        largest.filter(|(block, _)| block.0 as f64 >= least).map(|(_, path)| path)
    }

    fn curves(&self) -> impl Iterator<Item = (PathId, &Curve)> {
        self.levels.iter().flat_map(|(path, curves)| curves.iter().map(|curve| (*path, curve)))
    }
}

/// One stack may serve layers of several kinds, so each of its allocations gets a curve where that can be done.
fn levels(fitter: &Fitter, points: &[Point], heights: &[&Heights]) -> Vec<Curve> {
    let (count, highest) = (heights[0].each.len(), series(heights, |heights| heights.highest));
    let range =
        highest.iter().copied().fold(0.0, f64::max) - highest.iter().copied().fold(f64::MAX, f64::min);
    let fit_one = |index: usize| {
        let values = series(heights, |heights| heights.each[index]);
        let curve = fitter.fit(&values);
        let is_near =
            |(point, value): (&Point, f64)| (curve.at(*point) - value).abs() <= 1.0 + MAX_SCATTER * range;
        points.iter().zip(values).all(is_near).then_some(curve)
    };
    let is_regular = count <= MAX_OCCURRENCES && heights.iter().all(|heights| heights.each.len() == count);
    is_regular
        .then(|| (0..count).map(fit_one).collect())
        .flatten()
        .unwrap_or_else(|| vec![fitter.fit(&highest)])
}

fn series(heights: &[&Heights], pick: impl Fn(&Heights) -> Bytes) -> Vec<f64> {
    heights.iter().map(|heights| pick(heights).0 as f64).collect()
}
