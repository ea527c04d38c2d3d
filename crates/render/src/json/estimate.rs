//! `estimate --json`.

use std::collections::BTreeMap;

use serde::Serialize;
use vramtrace_analysis::against;
use vramtrace_estimate::{Component, Estimate, Estimated, Figure};
use vramtrace_format::{Bytes, DeviceIndex};

use super::codes::Code;
use super::common::{Blocks, Flaw, SCHEMA, Site, Via, each};
use crate::sentences::against::{note, remarks};
use crate::{EstimatedAgainst, Label};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    family: Option<&'a str>,
    parameters: Option<u64>,
    tokens: Option<u64>,
    dtype: Option<String>,
    kv_dtype: Option<String>,
    weights_bytes: Option<Bytes>,
    stored_bytes: Option<Bytes>,
    kv_bytes: Option<Bytes>,
    kv_bytes_per_token: Option<Bytes>,
    activations_bytes: Option<Bytes>,
    buffers_bytes: Option<Bytes>,
    requested_bytes: Option<Bytes>,
    context_bytes: Option<Bytes>,
    total_bytes: Option<Bytes>,
    certainty: BTreeMap<&'static str, Option<&'static str>>,
    assumptions: &'a [String],
    notes: &'a [String],
    fit: Option<Fit>,
    against: Option<Recording<'a>>,
}

pub fn estimate<'a>(
    estimated: &'a Estimated,
    compared: Option<&'a EstimatedAgainst<'_>>,
) -> impl Serialize + 'a {
    let (estimate, expectation) = (estimated.estimate.as_ref(), &estimated.expectation);
    let size = |component| expectation.part(component).map(|part| part.bytes);
    let certainty = |(component, figure): (Component, Option<Figure>)| {
        (component.code(), figure.map(|figure| figure.certainty.code()))
    };
    Document {
        schema: SCHEMA,
        family: estimate.and_then(|estimate| estimate.family),
        parameters: estimate.and_then(|estimate| estimate.parameters),
        tokens: estimate.map(|estimate| estimate.tokens),
        dtype: estimate.map(|estimate| estimate.dtype.to_string()),
        kv_dtype: estimate.map(|estimate| estimate.kv_dtype.to_string()),
        weights_bytes: size(Component::Weights),
        stored_bytes: estimate.and_then(|estimate| estimate.stored_bytes),
        kv_bytes: size(Component::Kv),
        kv_bytes_per_token: estimate.and_then(|estimate| estimate.kv_bytes_per_token),
        activations_bytes: size(Component::Activations),
        buffers_bytes: size(Component::Buffers),
        requested_bytes: expectation.requested(),
        context_bytes: size(Component::Context),
        total_bytes: expectation.total(),
        certainty: estimate.into_iter().flat_map(Estimate::components).map(certainty).collect(),
        assumptions: estimate.map_or(&[], |estimate| &estimate.assumptions),
        notes: estimate.map_or(&[], |estimate| &estimate.notes),
        fit: estimated.fit.as_ref().map(Fit::new),
        against: compared.map(Recording::new),
    }
}

#[derive(Serialize)]
struct Fit {
    name: Option<&'static str>,
    total_bytes: Bytes,
    usable_bytes: Bytes,
    verdict: &'static str,
    longest_context: Option<Limit>,
    largest_batch: Option<Limit>,
}

impl Fit {
    fn new(of: &vramtrace_estimate::Fit) -> Self {
        Self {
            name: of.card.name,
            total_bytes: of.card.total,
            usable_bytes: of.usable_bytes,
            verdict: of.verdict.code(),
            longest_context: of.longest_context.map(Limit::new),
            largest_batch: of.largest_batch.map(Limit::new),
        }
    }
}

#[derive(Serialize)]
struct Limit {
    fits: u64,
    may_fit: u64,
    is_models_limit: bool,
}

impl Limit {
    fn new(of: vramtrace_estimate::Limit) -> Self {
        Self { fits: of.fits, may_fit: of.may_fit, is_models_limit: of.is_models_limit }
    }
}

#[derive(Serialize)]
struct Recording<'a> {
    file: String,
    source: &'static str,
    complete: bool,
    flaws: Vec<Flaw<'a>>,
    devices: Vec<Device<'a>>,
}

impl<'a> Recording<'a> {
    fn new(of: &'a EstimatedAgainst<'_>) -> Self {
        Self {
            file: of.file.display().to_string(),
            source: of.report.source.name(),
            complete: of.report.complete,
            flaws: Flaw::all_of(of.report),
            devices: each(&of.devices, Device::new),
        }
    }
}

#[derive(Serialize)]
struct Device<'a> {
    index: DeviceIndex,
    components: Vec<Row<'a>>,
    requested: Row<'a>,
    ledger: Vec<Row<'a>>,
    total: Row<'a>,
    refused: Option<Refusal<'a>>,
    notes: Vec<String>,
}

impl<'a> Device<'a> {
    fn new(of: &'a against::Against) -> Self {
        Self {
            index: of.index,
            components: each(&of.components, Row::new),
            requested: Row::new(&of.requested),
            ledger: each(&of.ledger, Row::new),
            total: Row::new(&of.total),
            refused: of.refused.as_ref().map(Refusal::new),
            notes: each(&of.notes, note),
        }
    }
}

#[derive(Serialize)]
struct Row<'a> {
    name: String,
    component: Option<&'static str>,
    estimate_bytes: Option<Bytes>,
    actual_bytes: Option<Bytes>,
    error_bytes: Option<i64>,
    meaning: &'static str,
    basis: Option<&'static str>,
    lines: Vec<Line<'a>>,
    remark: Option<String>,
}

impl<'a> Row<'a> {
    fn new(of: &'a against::Row) -> Self {
        Self {
            name: of.name.label().into(),
            component: of.component.map(Code::code),
            estimate_bytes: of.estimate_bytes,
            actual_bytes: of.actual_bytes,
            error_bytes: of.error_bytes,
            meaning: of.meaning.code(),
            basis: of.basis.map(Code::code),
            lines: each(&of.lines, Line::new),
            remark: remarks(&of.remarks),
        }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    excess_bytes: Option<Bytes>,
    #[serde(flatten)]
    blocks: Option<Blocks>,
    via: Vec<Via<'a>>,
}

impl<'a> Line<'a> {
    fn new(of: &'a against::Line) -> Self {
        Self {
            site: Site::new(&of.site),
            excess_bytes: of.excess_bytes,
            blocks: of.holding.map(Blocks::new),
            via: each(&of.via, |via| Via::new(via, true)),
        }
    }
}

#[derive(Serialize)]
struct Refusal<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    bytes: Bytes,
}

impl<'a> Refusal<'a> {
    fn new(of: &'a against::Refusal) -> Self {
        Self { site: Site::new(&of.site), bytes: of.bytes }
    }
}
