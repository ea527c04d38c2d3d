//! Finds the variables that explain a heap's samples, tests the fit, and answers the question with it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use vramtrace_estimate::{Card, Verdict};
use vramtrace_format::Bytes;

use super::curve::{Fitter, Point};
use super::model::{Measured, Model};
use super::samples::{Measurements, OfHeap};
use super::{CardLimits, Forecast, Grower, HeldOut, Limit, Plan, Refusal, Sizes, Variable};

/// A curve has three terms, and one more size has to be held out. On a grid, three will do for a
/// variable that the memory follows in a straight line.
const MIN_VALUES: [usize; 2] = [4, 3];
/// The largest value must be this many times the smallest.
const MIN_RANGE: u64 = 3;
/// Values above this share of the largest are held out, as far as enough remain.
const HELD_OUT_ABOVE: f64 = 2.0 / 3.0;
const MAX_ERROR: f64 = 0.03;
/// No limit is looked for beyond this.
const MAX_VALUE: u64 = 1 << 40;
const MAX_GROWERS: usize = 20;
/// Of a step's numeric tags, this many are tried as variables.
const MAX_CANDIDATES: usize = 6;

pub struct Question<'a> {
    /// A variable that it lacks is at its largest recorded value.
    pub at: &'a Sizes,
    pub card: Option<Card>,
}

/// One for each GPU.
pub fn plan(measurements: &Measurements, question: &Question<'_>) -> Result<Vec<Plan>, Refusal> {
    measurements
        .heaps
        .iter()
        .map(|heap| Ok(best_fit(measurements, heap, question.at)?.answer(question)))
        .collect()
}

struct Fit<'a> {
    measurements: &'a Measurements,
    heap: &'a OfHeap,
    variables: Vec<Variable>,
    samples: Vec<Measured<'a>>,
    model: Model,
    held_out: Vec<HeldOut>,
    error: f64,
}

/// A step's tags may include numbers that are no sizes, such as its ID. So this takes as few as explain it.
fn best_fit<'a>(measurements: &'a Measurements, heap: &'a OfHeap, at: &Sizes) -> Result<Fit<'a>, Refusal> {
    let names: BTreeSet<_> = heap.samples.keys().flat_map(Sizes::keys).collect();
    let mut all: Vec<_> = names.into_iter().map(|name| variable(name, heap.samples.keys())).collect();
    all.sort_by_key(|variable| {
        (!at.contains_key(&variable.name), variable.values == 1, Reverse(variable.most))
    });
    let first = all.first().ok_or(Refusal::NoSizes { has_steps: true })?.clone();
    if let Some(name) = at.keys().find(|name| all.iter().all(|known| known.name != **name)) {
        return Err(Refusal::NoSuchSize {
            name: name.clone(),
            known: all.into_iter().map(|known| known.name).collect(),
        });
    }
    all.retain(|variable| {
        variable.values > 1 || at.get(&variable.name).is_some_and(|wanted| *wanted != variable.most)
    });
    all.truncate(MAX_CANDIDATES);
    let asked = all.iter().filter(|variable| at.contains_key(&variable.name)).count();
    let singles = (0..all.len()).map(|index| vec![index]);
    let pairs = (0..all.len()).flat_map(|second| (0..second).map(move |first| vec![first, second]));
    let mut refusals = Vec::new();
    for choice in singles.chain(pairs).filter(|choice| (0..asked).all(|index| choice.contains(&index))) {
        match Fit::new(measurements, heap, choice.iter().map(|index| all[*index].clone()).collect()) {
            Ok(fit) => return Ok(fit),
            Err(refusal) => {
                let may_be_an_id =
                    |index: &&usize| **index >= asked && all[**index].values == heap.samples.len();
                let is_narrow = matches!(refusal, Refusal::TooNarrow(_));
                refusals.push((
                    (choice.iter().filter(may_be_an_id).count(), Reverse(choice.len()), is_narrow),
                    refusal,
                ));
            }
        }
    }
    // If two numbers vary, it is no news that one does not explain the samples.
    Err(refusals.into_iter().min_by_key(|(rank, _)| *rank).map_or_else(
        || {
            if asked > 2 {
                Refusal::TooManyVariables
            } else {
                Refusal::TooFewSizes { variable: first, needed: MIN_VALUES[0] }
            }
        },
        |(_, refusal)| refusal,
    ))
}

fn variable<'a>(name: &str, sizes: impl Iterator<Item = &'a Sizes>) -> Variable {
    let values: BTreeSet<u64> = sizes.filter_map(|sizes| sizes.get(name).copied()).collect();
    let [least, most] = [values.first(), values.last()].map(|value| value.copied().unwrap_or(0));
    Variable { name: name.to_owned(), least, most, values: values.len() }
}

fn point(variables: &[Variable], value: impl Fn(&Variable) -> Option<u64>) -> Option<Point> {
    Some([value(&variables[0])? as f64, variables.get(1).map_or(Some(1), value)? as f64])
}

impl<'a> Fit<'a> {
    fn new(
        measurements: &'a Measurements,
        heap: &'a OfHeap,
        variables: Vec<Variable>,
    ) -> Result<Self, Refusal> {
        let needed = MIN_VALUES[variables.len() - 1];
        if let Some(variable) = variables.iter().find(|variable| variable.values < needed) {
            return Err(Refusal::TooFewSizes { variable: variable.clone(), needed });
        } else if let Some(narrow) =
            variables.iter().find(|variable| variable.most / MIN_RANGE < variable.least)
        {
            return Err(Refusal::TooNarrow(narrow.clone()));
        }
        let measured = |(sizes, sample): (&Sizes, _)| {
            Some((point(&variables, |each| sizes.get(&each.name).copied())?, sample))
        };
        let mut samples: Vec<_> = heap.samples.iter().filter_map(measured).collect();
        samples.sort_by(|([a, b], _), ([c, d], _)| (a * b).total_cmp(&(c * d)));
        if let [first, second] = &*variables
            && !Fitter::new(&Vec::from_iter(samples.iter().map(|(point, _)| *point)), 2).is_determined
        {
            return Err(Refusal::NoGrid([first.name.clone(), second.name.clone()]));
        }
        let model = Model::fit(&samples, variables.len());
        let mut fit =
            Self { measurements, heap, variables, samples, model, held_out: Vec::new(), error: 0.0 };
        fit.test().map(|()| fit)
    }

    fn test(&mut self) -> Result<(), Refusal> {
        if let Some(path) = self.samples.last().and_then(|largest| self.model.unfitted(*largest)) {
            let (site, steps) = self.measurements.paths[path].clone();
            return Err(Refusal::NewPath { site: site.into(), steps });
        }
        self.samples.iter().try_for_each(|sample| self.check(&self.model, *sample))?;
        for axis in 0..self.variables.len() {
            if let Some((path, error)) =
                self.model.steepest(&self.samples, axis).filter(|(_, error)| *error > MAX_ERROR)
            {
                return Err(self.bad_fit(path, error.min(1.0)));
            }
            let values: BTreeSet<u64> = self.samples.iter().map(|(point, _)| point[axis] as u64).collect();
            let is_small = |value: &&u64| **value as f64 <= HELD_OUT_ABOVE * self.variables[axis].most as f64;
            let kept = values.iter().filter(is_small).count().max(MIN_VALUES[0] - 1).min(values.len() - 1);
            let first_held_out = values.iter().nth(kept).map_or(0.0, |value| *value as f64);
            let (small, large): (Vec<_>, Vec<_>) =
                self.samples.iter().partition(|(point, _)| point[axis] < first_held_out);
            let without = Model::fit(&small, self.variables.len());
            for sample @ (point, heights) in large {
                // Two values cannot show a square.
                self.check(&without, sample).map_err(|bad_fit| match self.variables[axis].clone() {
                    variable if variable.values < MIN_VALUES[0] => {
                        Refusal::TooFewSizes { variable, needed: MIN_VALUES[0] }
                    }
                    _ => bad_fit,
                })?;
                let measured = heights.0.values().map(|heights| heights.highest).max().unwrap_or_default();
                let predicted = without.peak_bytes(point).round();
                self.error = self.error.max((predicted - measured.0 as f64).abs() / self.model.growth(point));
                let held_out = HeldOut {
                    sizes: self.sizes(point),
                    measured: self.heap.base + measured,
                    predicted: self.with_base(predicted),
                };
                self.held_out.retain(|other| other.sizes != held_out.sizes);
                self.held_out.push(held_out);
            }
        }
        match self
            .samples
            .last()
            .and_then(|(point, _)| self.model.peak(*point))
            .filter(|_| self.error > MAX_ERROR)
        {
            Some((path, _)) => Err(self.bad_fit(path, self.error)),
            None => Ok(()),
        }
    }

    /// A miss at a small size counts against what grows at the largest, since padding is large beside it.
    fn check(&self, model: &Model, sample: Measured<'_>) -> Result<(), Refusal> {
        let (largest, _) = *self.samples.last().unwrap_or(&sample);
        let growth = self.model.growth(largest);
        match model.worst_miss(sample, &self.model, largest).filter(|(_, miss)| *miss > MAX_ERROR * growth) {
            Some((path, miss)) => Err(self.bad_fit(path, miss / growth.max(miss))),
            None => Ok(()),
        }
    }

    fn bad_fit(&self, path: usize, error: f64) -> Refusal {
        let (site, steps) = self.measurements.paths[path].clone();
        Refusal::BadFit {
            names: self.variables.iter().map(|each| each.name.clone()).collect(),
            error,
            site: site.into(),
            steps,
        }
    }

    fn answer(self, question: &Question<'_>) -> Plan {
        let wanted =
            |variable: &Variable| Some(question.at.get(&variable.name).copied().unwrap_or(variable.most));
        let at = point(&self.variables, wanted).unwrap_or_default();
        Plan {
            heap: self.heap.name.clone(),
            step: self.heap.step.clone(),
            samples: self.samples.len(),
            error: self.error,
            recorded: self.forecast(self.samples.last().map_or(at, |(largest, _)| *largest)),
            forecast: self.forecast(at),
            growers: self.growers(at),
            card: question.card.map(|card| self.limits(card, at)),
            held_out: self.held_out,
            variables: self.variables,
        }
    }

    fn forecast(&self, at: Point) -> Forecast {
        let (path, curve) =
            self.model.peak(at).map_or(Default::default(), |(path, curve)| (path, curve.clone()));
        let (site, steps) = self.measurements.paths.get(path).cloned().unwrap_or_default();
        Forecast {
            sizes: self.sizes(at),
            peak: self.with_base(curve.at(at)),
            fixed: self.with_base(curve.constant),
            terms: curve.terms,
            site,
            steps,
        }
    }

    fn growers(&self, at: Point) -> Vec<Grower> {
        let growers = self.model.largest_blocks.iter().filter_map(|(path, curve)| {
            let largest = curve.terms.iter().max_by(|a, b| a.at(at).total_cmp(&b.at(at)))?;
            let (site, steps) = self.measurements.paths[*path].clone();
            Some(Grower { site, steps, bytes: Bytes(curve.at(at).round() as u64), powers: largest.powers })
        });
        let (mut growers, mut named): (Vec<_>, _) = (growers.collect(), BTreeSet::new());
        growers.sort_by_key(|grower| Reverse(grower.bytes));
        growers
            .into_iter()
            .filter(|grower| named.insert((grower.site.key(), grower.steps.clone())))
            .take(MAX_GROWERS)
            .collect()
    }

    fn limits(&self, card: Card, at: Point) -> CardLimits {
        let needed = |point: Point| {
            let (peak, doubt) = (self.model.peak_bytes(point), self.error * self.model.growth(point));
            self.with_base(peak - doubt)..=self.with_base(peak + doubt) + self.heap.slack
        };
        let limit = |(axis, variable): (usize, &Variable)| {
            let verdict = |value: u64| {
                let mut point = at;
                point[axis] = value as f64;
                card.judge(needed(point), None)
            };
            Limit {
                name: variable.name.clone(),
                fits_up_to: first_value(|value| verdict(value) != Verdict::Fits)
                    .map_or(Some(MAX_VALUE), |first| Some(first - 1).filter(|last| *last > 0)),
                too_large_from: first_value(|value| verdict(value) == Verdict::DoesNotFit),
            }
        };
        CardLimits {
            card,
            verdict: card.judge(needed(at), None),
            room: card.room_beside(*needed(at).end()),
            limits: self.variables.iter().enumerate().map(limit).collect(),
        }
    }

    fn sizes(&self, point: Point) -> Sizes {
        self.variables
            .iter()
            .zip(point)
            .map(|(variable, value)| (variable.name.clone(), value as u64))
            .collect()
    }

    fn with_base(&self, bytes: f64) -> Bytes {
        Bytes((self.heap.base.0 as f64 + bytes).round() as u64)
    }
}

/// The least from 1 on of which `holds` is true, as it is of all larger ones.
fn first_value(holds: impl Fn(u64) -> bool) -> Option<u64> {
    let (mut below, mut found) = (0, Some(MAX_VALUE).filter(|most| holds(*most))?);
    while found - below > 1 {
        let middle = below.midpoint(found);
        if holds(middle) { found = middle } else { below = middle }
    }
    Some(found)
}
