//! Turns `tracing` spans into scopes.

use std::fmt::Debug;

use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Filter, Layer};
use tracing_subscriber::registry::LookupSpan;
use vramtrace_format::Tag;
use vramtrace_recorder::capture::scope::thread::{self, Ticket};
use vramtrace_recorder::linked::is_on;

use crate::scope::Scope;

/// Builds a `tracing` layer that tags each allocation with `span=NAME` for every span that it is in.
///
/// Fields can hold prompts and secrets, so only those that are asked for become tags.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// let layer = vramtrace::TracingLayer::new().field("model").step("request").build();
/// tracing_subscriber::registry().with(layer).init();
///
/// let _request = tracing::info_span!("request", model = "llama", prompt = "private").entered();
/// let scores = tracing::trace_span!("attention").in_scope(|| stream.alloc_zeros::<u8>(64))?;
///
/// let stats = vramtrace::stats()?;
/// let tags: Vec<_> = stats.devices[0].tags.iter().map(|tag| format!("{}={}", tag.key, tag.value)).collect();
/// assert_eq!(tags, ["span=request", "model=llama", "span=attention"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TracingLayer {
    fields: Vec<&'static str>,
    steps: Vec<&'static str>,
}

impl TracingLayer {
    /// A layer that uses the names of spans, and nothing else.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the field called `name`, in any span, a tag.
    pub fn field(mut self, name: &'static str) -> Self {
        self.fields.push(name);
        self
    }

    /// Makes each span called `name` a [`step`](crate::step), which ends when the span closes.
    pub fn step(mut self, name: &'static str) -> Self {
        self.steps.push(name);
        self
    }

    /// Builds the layer. While vramtrace is recording, the layer enables spans of every level, and no
    /// events. To enable fewer spans, add a filter with `with_filter`.
    pub fn build<S: Subscriber + for<'a> LookupSpan<'a>>(self) -> impl Layer<S> {
        Spans(self).with_filter(SpansWhileOn)
    }
}

/// Without this filter, the layer would switch on every `trace!` in the program.
struct SpansWhileOn;

impl<S> Filter<S> for SpansWhileOn {
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        metadata.is_span() && is_on()
    }

    /// The answer is cached until a recording starts or ends.
    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        if metadata.is_span() && is_on() { Interest::always() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        (!is_on()).then_some(LevelFilter::OFF)
    }
}

struct Spans(TracingLayer);

struct SpanScope(Scope);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = is_on().then(|| context.span(id)).flatten() else { return };
        let outer = match attributes.is_contextual() {
            // The current scope has the entered span's tags, and any that were added by hand.
            true => Scope::current(),
            false => span
                .scope()
                .skip(1)
                .find_map(|outer| Some(outer.extensions().get::<SpanScope>()?.0.clone()))
                .unwrap_or_else(Scope::root),
        };
        let mut tagger = Tagger { fields: &self.0.fields, scope: outer.tag(Tag::SPAN, span.name()) };
        attributes.record(&mut tagger);
        let scope =
            if self.0.steps.contains(&span.name()) { tagger.scope.step(span.name()) } else { tagger.scope };
        span.extensions_mut().replace(SpanScope(scope));
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let Some((span, scope)) = context.span(id).zip(scope_of(id, &context)) else { return };
        let mut tagger = Tagger { fields: &self.0.fields, scope };
        values.record(&mut tagger);
        if let Scope(Some(state)) = tagger.scope.clone() {
            thread::replace(Ticket::Span(id.into_u64()), state);
        }
        span.extensions_mut().replace(SpanScope(tagger.scope));
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        if let Some(Scope(Some(state))) = scope_of(id, &context) {
            thread::enter(Ticket::Span(id.into_u64()), state);
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        if is_on() {
            thread::leave(Ticket::Span(id.into_u64()));
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        if let Some(span) = is_on().then(|| context.span(&id)).flatten() {
            span.extensions_mut().remove::<SpanScope>();
        }
    }
}

fn scope_of<S: Subscriber + for<'a> LookupSpan<'a>>(id: &Id, context: &Context<'_, S>) -> Option<Scope> {
    Some(is_on().then(|| context.span(id))??.extensions().get::<SpanScope>()?.0.clone())
}

struct Tagger<'a> {
    fields: &'a [&'static str],
    scope: Scope,
}

impl Visit for Tagger<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if self.fields.contains(&field.name()) {
            self.scope = self.scope.clone().tag(field.name(), format_args!("{value:?}"));
        }
    }
}
