//! A predicted peak, and what fits a card.

use vramtrace_analysis::plan::{CardLimits, Forecast, Limit, Plan};
use vramtrace_estimate::Verdict;
use vramtrace_format::{Bytes, Source};
use vramtrace_text::words::{bytes, count, counted};

use crate::sentences::phrases::{arrows, exactly, heading};
use crate::sentences::{caveats, plan as words};
use crate::{Page, Planned, capitalised};

pub fn plan(planned: &Planned, top: usize) -> String {
    let mut page = Page::default();
    if planned.source == Source::Simulator {
        page.paragraph(caveats::SIMULATED);
    }
    for plan in &planned.plans {
        page.gap();
        basis(&mut page, plan);
        forecast(&mut page, plan);
        plan.card.iter().for_each(|limits| card(&mut page, limits, &plan.forecast));
        growers(&mut page, plan, top);
        held_out(&mut page, plan, top);
    }
    page.into_text()
}

fn basis(page: &mut Page, plan: &Plan) {
    let ranges = plan
        .variables
        .iter()
        .map(|each| format!("{} from {} to {}", each.name, count(each.least), count(each.most)));
    let samples = match &plan.step {
        Some(step) => format!("{} of the step {step}", counted(plan.samples as u64, "size")),
        None => counted(plan.samples as u64, "recording"),
    };
    page.paragraph(format_args!(
        "{}: fitted to {samples}, with {}.",
        heading(&plan.heap),
        Vec::from_iter(ranges).join(" and ")
    ));
}

fn forecast(page: &mut Page, Plan { forecast, recorded, variables, error, .. }: &Plan) {
    page.gap();
    page.paragraph(format_args!(
        "Predicted peak at {}: {}",
        words::sizes(&forecast.sizes),
        exactly(forecast.peak)
    ));
    page.line(format_args!("{:>13}  fixed, such as the weights", bytes(forecast.fixed)));
    for term in &forecast.terms {
        let factor: f64 = variables
            .iter()
            .zip(term.powers)
            .map(|(each, power)| (forecast.sizes[&each.name] as f64).powi(power.into()))
            .product();
        let (sign, each) = (if term.bytes < 0.0 { "-" } else { "" }, term.bytes.abs());
        let size = format!("{sign}{}", bytes(Bytes((each * factor).round() as u64)));
        let each = if each < 10.0 { format!("{each:.2} B") } else { bytes(Bytes(each.round() as u64)) };
        page.line(format_args!("{size:>13}  {sign}{each} × {}", words::powers(term.powers, variables)));
    }
    let [here, there] = [forecast, recorded].map(|each| arrows(&each.site, &each.steps));
    let moved = if here == there {
        String::new()
    } else {
        format!(" At {} it is at {there}.", words::sizes(&recorded.sizes))
    };
    page.hanging("  ", format_args!("The peak comes at {here}.{moved}"));
    page.hanging("  ", format_args!(
        "On sizes held out of the fit, the error was at most {:.2}% of what grows. The prediction holds as long as \
         larger requests take the same path through the code.",
        100.0 * error
    ));
}

fn card(page: &mut Page, limits: &CardLimits, forecast: &Forecast) {
    let outcome = match limits.verdict {
        Verdict::Fits => format!("fits, and leaves {} for a KV cache or other requests", bytes(limits.room)),
        Verdict::DoesNotFit => "does not fit".to_owned(),
        Verdict::TooClose | Verdict::Unknown => "is too close to call".to_owned(),
    };
    page.gap();
    page.paragraph(format_args!(
        "{}: {} {outcome}.",
        capitalised(&limits.card.to_string()),
        words::sizes(&forecast.sizes)
    ));
    for Limit { name, fits_up_to, too_large_from } in &limits.limits {
        let mut others = forecast.sizes.clone();
        others.remove(name);
        let with =
            if others.is_empty() { String::new() } else { format!("With {}, ", words::sizes(&others)) };
        let reach = match (fits_up_to, too_large_from) {
            (Some(_), None) => format!("the peak does not grow with {name}"),
            (Some(last), Some(first)) => {
                format!("{name} fits up to {}, and cannot fit from {}", count(*last), count(*first))
            }
            (None, Some(first @ 2..)) => {
                format!("no value of {name} is sure to fit, and none can from {}", count(*first))
            }
            (None, _) => format!("no value of {name} is sure to fit"),
        };
        page.hanging("  ", format_args!("{with}{reach}."));
    }
}

fn growers(page: &mut Page, plan: &Plan, top: usize) {
    if plan.growers.is_empty() {
        return;
    }
    page.gap();
    page.line("Largest blocks at that size, and what they grow with:");
    for grower in plan.growers.iter().take(top) {
        let (path, powers) =
            (arrows(&grower.site, &grower.steps), words::powers(grower.powers, &plan.variables));
        page.line(format_args!("{:>13}  {path}  ({powers})", bytes(grower.bytes)));
    }
}

fn held_out(page: &mut Page, plan: &Plan, top: usize) {
    page.gap();
    page.line(format_args!("{:>17}{:>17}  Held out of the fit, in bytes", "Measured", "Predicted"));
    for each in plan.held_out.iter().rev().take(top) {
        page.line(format_args!(
            "{:>17}{:>17}  {}",
            count(each.measured.0),
            count(each.predicted.0),
            words::sizes(&each.sizes)
        ));
    }
    page.more(&" ".repeat(36), plan.held_out.len(), top, "more size");
}
