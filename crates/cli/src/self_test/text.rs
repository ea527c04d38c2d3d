//! The self-test's result for people.

use vramtrace_render::Page;
use vramtrace_text::words::seconds;
use vramtrace_watch::Look;

use super::checks::{Check, Status};
use super::facts::Fact;
use super::{Document, Overhead};
use crate::watch::gpus;

pub(super) fn render(document: &Document, look: &Look) -> String {
    let mut page = Page::default();
    page.line(gpus::heading(look));
    page.line(format_args!(
        "{}, {}",
        document.name.as_deref().unwrap_or("A GPU of unknown name"),
        document.uuid
    ));
    let table = |page: &mut Page, titles: [&str; 4], rows: Vec<[String; 4]>| {
        page.gap();
        page.table(
            &[titles.map(str::to_owned)].into_iter().chain(rows).map(Vec::from).collect::<Vec<_>>(),
            |_| false,
        );
    };
    table(
        &mut page,
        ["Check", "Result", "Expected", "Recorded"],
        document.checks.iter().map(check).collect(),
    );
    if let Some(Overhead { unrecorded_ns, recorded_ns }) = document.overhead {
        page.gap();
        page.line(format_args!(
            "An allocation and its free take {unrecorded_ns:.0} ns, and {recorded_ns:.0} ns when recorded."
        ));
    }
    table(
        &mut page,
        ["Assumption", "Holds", "Assumed", "Observed"],
        document.facts.iter().map(fact).collect(),
    );
    page.gap();
    if document.has_neighbours && document.status == Status::Unknown {
        page.paragraph("Other processes use this GPU, and may have moved its figures. An idle one gives a firmer answer.");
    }
    page.line(format_args!("Result: {}, in {}", word(document.status), seconds(document.seconds)));
    page.into_text()
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Passed => "passed",
        Status::Unknown => "UNKNOWN",
        Status::Failed => "FAILED",
    }
}

fn check(check: &Check) -> [String; 4] {
    let [expected, recorded] =
        [&check.expected, &check.recorded].map(|text| text.clone().unwrap_or("unknown".to_owned()));
    [check.name.replace('_', " "), word(check.status).to_owned(), expected, recorded]
}

fn fact(fact: &Fact) -> [String; 4] {
    let holds = fact.holds.map_or("", |holds| if holds { "yes" } else { "NO" });
    let observed = fact
        .observed
        .clone()
        .unwrap_or_else(|| format!("unknown: {}", fact.why_not.as_deref().unwrap_or_default()));
    [fact.name.replace('_', " "), holds.to_owned(), fact.assumed.clone(), observed]
}
