//! The estimate for people.

use std::path::Path;

use vramtrace_analysis::against::{Against, Line, Row};
use vramtrace_estimate::{Certainty, Estimate, Estimated, Expectation, Figure, Fit, Limit, Verdict};
use vramtrace_format::Bytes;
use vramtrace_text::columns::padded;
use vramtrace_text::words::{bytes, count, counted};

use crate::sentences::against::{basis, excess_title, line_cells, note, remarks, row_cells};
use crate::{EstimatedAgainst, Label, Page};

const LINE_INDENT: &str = "               ";

/// `model` is `None` for the estimate that the program itself gave.
pub fn estimate(
    model: Option<&Path>,
    estimated: &Estimated,
    compared: Option<&EstimatedAgainst<'_>>,
    top: usize,
) -> String {
    let mut page = Page::default();
    let name = model.map_or("The program".to_owned(), |model| model.display().to_string());
    match &estimated.estimate {
        Some(estimate) => {
            let parameters =
                estimate.parameters.map_or("parameters unknown".to_owned(), |all| counted(all, "parameter"));
            page.line(format_args!(
                "{name}: {}, {parameters}",
                estimate.family.unwrap_or("architecture unknown")
            ));
            estimate.notes.iter().for_each(|note| page.paragraph(note));
            figures(&mut page, estimate);
            estimated.fit.iter().for_each(|found| fit(&mut page, found, estimate));
            page.gap();
            page.line("Assumptions");
            estimate.assumptions.iter().for_each(|sentence| page.hanging("- ", sentence));
        }
        None => own(&mut page, &name, &estimated.expectation),
    }
    if let Some(EstimatedAgainst { file, report, devices }) = compared {
        page.gap();
        page.line(format_args!("Against {}", file.display()));
        page.caveats(report);
        devices.iter().for_each(|against| comparison(&mut page, against, top));
    }
    page.into_text()
}

fn size_row(page: &mut Page, label: &str, size: Option<Bytes>, remark: &str) {
    let [rounded, whole] =
        size.map_or(["unknown".to_owned(), String::new()], |size| [bytes(size), counted(size.0, "byte")]);
    page.line(format_args!("  {}{rounded:>11}{whole:>26}  {remark}", padded(label, 24)));
}

fn figures(page: &mut Page, estimate: &Estimate) {
    page.gap();
    let mut row = |label: &str, figure: Option<Figure>| {
        let certainty = figure.map_or("", |figure| match figure.certainty {
            Certainty::Exact => "exact",
            Certainty::Approximate => "approximate",
            Certainty::AtLeast => "at least",
        });
        size_row(page, label, figure.map(|figure| figure.bytes), certainty);
    };
    let [allocated @ .., (context, overhead)] = estimate.components();
    allocated.into_iter().for_each(|(component, figure)| row(component.label(), figure));
    row("= requested", estimate.requested());
    row(context.label(), overhead);
    row("= the whole process", estimate.total());
}

fn own(page: &mut Page, name: &str, expectation: &Expectation) {
    page.line(format_args!("{name}: your own estimate"));
    page.gap();
    expectation.parts.iter().for_each(|part| size_row(page, &part.subject.to_string(), Some(part.bytes), ""));
    size_row(page, "= the whole process", expectation.total(), "");
}

fn fit(page: &mut Page, fit: &Fit, estimate: &Estimate) {
    let verdict = match fit.verdict {
        Verdict::Fits => "It fits",
        Verdict::TooClose => "It is too close to call",
        Verdict::DoesNotFit => "It does not fit",
        Verdict::Unknown => "Part of its memory is unknown. The known part may fit",
    };
    let each = if estimate.gpus > 1 { "each" } else { "one" };
    page.gap();
    page.paragraph(format_args!(
        "{verdict} on {each} {}, of which {} or a little more is usable.",
        fit.card,
        bytes(fit.usable_bytes)
    ));
    let mut limit = |title: String, limit: Option<Limit>, unit: &str| {
        let text = limit.map_or("unknown".to_owned(), |Limit { fits, may_fit, is_models_limit }| {
            let sure = if fits == 0 { "none".to_owned() } else { counted(fits, unit) };
            match may_fit > fits {
                _ if is_models_limit => format!("{sure}, which is the model's own limit"),
                true => format!("{sure} for sure, and perhaps {}", count(may_fit)),
                false => sure,
            }
        });
        page.line(format_args!("  {title}: {text}"));
    };
    limit("Longest context at this batch".to_owned(), fit.longest_context, "token");
    limit(format!("Largest batch at {}", counted(estimate.tokens, "token")), fit.largest_batch, "sequence");
}

pub(super) fn comparison(page: &mut Page, against: &Against, top: usize) {
    page.gap();
    let mut row = |label: String, [estimate, actual, error]: [String; 3], basis: &str| {
        page.line(format_args!("{}{estimate:>11}{actual:>14}  {error:<23} {basis}", padded(&label, 26)));
    };
    row(
        format!("GPU {} at its peak", against.index.0),
        ["Estimate", "Actual", "Error"].map(str::to_owned),
        "",
    );
    for (each, is_sum) in against.rows() {
        row(
            format!("  {}{}", if is_sum { "= " } else { "" }, each.name.label()),
            row_cells(each),
            &basis(each),
        );
    }
    for each in against.excess() {
        page.gap();
        excess_of(page, each, top);
    }
    page.gap();
    against.notes.iter().for_each(|each| page.paragraph(note(each)));
}

fn excess_of(page: &mut Page, row: &Row, top: usize) {
    page.line(excess_title(row));
    remarks(&row.remarks).iter().for_each(|remark| page.hanging("  ", remark));
    for line in row.lines.iter().take(top) {
        let (Line { site, via, .. }, [size, held]) = (line, line_cells(line));
        page.line(format_args!("{size:>13}  {}  ({held})", site.description()));
        site.source_text.iter().for_each(|text| page.line(format_args!("{LINE_INDENT}│ {text}")));
        for via in via.iter().take(top).filter(|_| via.len() > 1) {
            page.line(format_args!(
                "{LINE_INDENT}{:>11}  → {}",
                bytes(via.holding.bytes),
                via.steps.join(" → ")
            ));
        }
    }
    page.more(LINE_INDENT, row.lines.len(), top, "more line");
}
