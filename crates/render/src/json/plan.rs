//! `plan --json`.

use std::collections::BTreeMap;

use serde::Serialize;
use vramtrace_analysis::HeapName;
use vramtrace_analysis::plan::{self, Sizes};
use vramtrace_format::{Bytes, DeviceIndex};

use super::codes::Code;
use super::common::{SCHEMA, Site, each};
use crate::Planned;

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    source: &'static str,
    devices: Vec<Plan<'a>>,
}

pub fn plan(planned: &Planned) -> impl Serialize + '_ {
    Document { schema: SCHEMA, source: planned.source.name(), devices: each(&planned.plans, Plan::new) }
}

#[derive(Serialize)]
struct Plan<'a> {
    index: Option<DeviceIndex>,
    sub_allocator: Option<&'static str>,
    step: Option<&'a str>,
    samples: usize,
    variables: Vec<Variable<'a>>,
    at: &'a Sizes,
    peak_bytes: Bytes,
    fixed_bytes: Bytes,
    terms: Vec<Term<'a>>,
    peak_site: Path<'a>,
    recorded_peak_site: Path<'a>,
    held_out_error: f64,
    held_out: Vec<HeldOut<'a>>,
    largest_blocks: Vec<Block<'a>>,
    card: Option<Card<'a>>,
}

type Powers<'a> = BTreeMap<&'a str, u8>;

impl<'a> Plan<'a> {
    fn new(of: &'a plan::Plan) -> Self {
        let powers =
            |powers: [u8; 2]| of.variables.iter().map(|variable| &*variable.name).zip(powers).collect();
        let path =
            |forecast: &'a plan::Forecast| Path { site: Site::new(&forecast.site), steps: &forecast.steps };
        Self {
            index: of.heap.gpu_or_tensors(),
            sub_allocator: if let HeapName::Tensors(framework, _) = of.heap {
                Some(framework.code())
            } else {
                None
            },
            step: of.step.as_deref(),
            samples: of.samples,
            variables: each(&of.variables, |plan::Variable { name, least, most, values }| Variable {
                name,
                least: *least,
                most: *most,
                values: *values,
            }),
            at: &of.forecast.sizes,
            peak_bytes: of.forecast.peak,
            fixed_bytes: of.forecast.fixed,
            terms: each(&of.forecast.terms, |term| Term { bytes: term.bytes, powers: powers(term.powers) }),
            peak_site: path(&of.forecast),
            recorded_peak_site: path(&of.recorded),
            held_out_error: of.error,
            held_out: each(&of.held_out, |each| HeldOut {
                at: &each.sizes,
                measured_bytes: each.measured,
                predicted_bytes: each.predicted,
            }),
            largest_blocks: each(&of.growers, |grower| Block {
                path: Path { site: Site::new(&grower.site), steps: &grower.steps },
                bytes: grower.bytes,
                powers: powers(grower.powers),
            }),
            card: of.card.as_ref().map(Card::new),
        }
    }
}

#[derive(Serialize)]
struct Variable<'a> {
    name: &'a str,
    least: u64,
    most: u64,
    values: usize,
}

#[derive(Serialize)]
struct Term<'a> {
    bytes: f64,
    powers: Powers<'a>,
}

#[derive(Serialize)]
struct Path<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    steps: &'a [String],
}

#[derive(Serialize)]
struct HeldOut<'a> {
    at: &'a Sizes,
    measured_bytes: Bytes,
    predicted_bytes: Bytes,
}

#[derive(Serialize)]
struct Block<'a> {
    #[serde(flatten)]
    path: Path<'a>,
    bytes: Bytes,
    powers: Powers<'a>,
}

#[derive(Serialize)]
struct Card<'a> {
    name: Option<&'static str>,
    total_bytes: Bytes,
    verdict: &'static str,
    kv_budget_bytes: Bytes,
    limits: Vec<Limit<'a>>,
}

impl<'a> Card<'a> {
    fn new(of: &'a plan::CardLimits) -> Self {
        let limit = |of: &'a plan::Limit| Limit {
            name: &of.name,
            fits_up_to: of.fits_up_to,
            too_large_from: of.too_large_from,
        };
        Self {
            name: of.card.name,
            total_bytes: of.card.total,
            verdict: of.verdict.code(),
            kv_budget_bytes: of.room,
            limits: each(&of.limits, limit),
        }
    }
}

#[derive(Serialize)]
struct Limit<'a> {
    name: &'a str,
    fits_up_to: Option<u64>,
    too_large_from: Option<u64>,
}
