//! The estimate for programs. `docs/estimate.md` lists the fields, none of which may go or change.

use std::collections::BTreeMap;

use serde::Serialize;
use vramtrace_analysis::Flaw;
use vramtrace_analysis::against::Against;
use vramtrace_estimate::{Certainty, Component, Estimate, Figure, Fit};
use vramtrace_format::{Bytes, Source};

use super::{Compared, Estimated};
use crate::terminal;

const SCHEMA: u32 = 1;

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
    certainty: BTreeMap<Component, Option<Certainty>>,
    assumptions: &'a [String],
    notes: &'a [String],
    fit: Option<&'a Fit>,
    against: Option<Recording<'a>>,
}

#[derive(Serialize)]
struct Recording<'a> {
    file: String,
    source: Source,
    complete: bool,
    flaws: &'a [Flaw],
    devices: &'a [Against],
}

pub fn render(estimated: &Estimated, compared: Option<&Compared<'_>>) -> serde_json::Result<String> {
    let (estimate, expectation) = (estimated.estimate.as_ref(), &estimated.expectation);
    let size = |component| expectation.part(component).map(|part| part.bytes);
    let certainty =
        |(component, figure): (Component, Option<Figure>)| (component, figure.map(|figure| figure.certainty));
    terminal::inert_json(&Document {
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
        fit: estimated.fit.as_ref(),
        against: compared.map(|Compared { file, loaded, devices }| Recording {
            file: file.display().to_string(),
            source: loaded.report.source,
            complete: loaded.report.complete,
            flaws: &loaded.report.flaws,
            devices,
        }),
    })
}
