//! The self-test's result for people.

use vramtrace_render::Page;
use vramtrace_text::words::seconds;

use crate::checks::{Check, Status};
use crate::facts::Fact;
use crate::verdict::{Overhead, Verdict};

pub fn text(verdict: &Verdict) -> String {
    let mut page = Page::default();
    page.line(&verdict.heading);
    page.line(format_args!(
        "{}, {}",
        verdict.name.as_deref().unwrap_or("A GPU of unknown name"),
        verdict.uuid
    ));
    page.gap();
    let titles = ["Check", "Result", "Expected", "Recorded"].map(str::to_owned).to_vec();
    page.table(&[titles].into_iter().chain(verdict.checks.iter().map(check)).collect::<Vec<_>>(), |_| false);
    if let Some(Overhead { unrecorded_ns, recorded_ns }) = verdict.overhead {
        page.gap();
        page.line(format_args!(
            "An allocation and its free take {unrecorded_ns:.0} ns, or {recorded_ns:.0} ns while recording."
        ));
    }
    page.gap();
    page.line("What vramtrace assumes about the driver, and whether that holds here.");
    page.line("A NO does not fail the test, but please report it. A dash is not judged.");
    page.gap();
    verdict.facts.iter().for_each(|each| fact(&mut page, each));
    page.gap();
    if verdict.has_neighbours && verdict.status == Status::Unknown {
        page.paragraph("Other processes use this GPU, and may have moved its figures. For a firm result, run the test on an idle GPU.");
    }
    page.line(format_args!("Result: {}, in {}", word(verdict.status), seconds(verdict.seconds)));
    page.into_text()
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Passed => "passed",
        Status::Unknown => "UNKNOWN",
        Status::Failed => "FAILED",
    }
}

fn check(check: &Check) -> Vec<String> {
    let [expected, recorded] =
        [&check.expected, &check.recorded].map(|text| text.clone().unwrap_or("unknown".to_owned()));
    vec![check.title.to_owned(), word(check.status).to_owned(), expected, recorded]
}

fn fact(page: &mut Page, fact: &Fact) {
    let holds = fact.holds.map_or("  -    ", |holds| if holds { "  yes  " } else { "  NO   " });
    let observed = match &fact.observed {
        Some(observed) => format!("Here: {observed}"),
        None => format!("Not tried: {}", fact.why_not.as_deref().unwrap_or_default()),
    };
    page.hanging(holds, format_args!("{} {observed}.", fact.assumed));
}
