//! What a run on a simulated card came to: its peak, or the line at which it ran out.

use std::path::Path;

use vramtrace_analysis::finding::Fact;
use vramtrace_analysis::{DryRun, HeapName, Report};
use vramtrace_estimate::{Card, Verdict};
use vramtrace_format::Bytes;
use vramtrace_text::words::bytes;

use crate::Page;
use crate::sentences::{self, phrases};

pub struct DryRunOf<'a> {
    pub card: Card,
    pub file: &'a Path,
    pub report: &'a Report,
    pub gpus: Vec<(&'a HeapName, DryRun<'a>)>,
    /// No other process of the program was recorded.
    pub is_alone: bool,
    pub symbol_notes: &'a [String],
}

pub fn dry_run(run: &DryRunOf<'_>) -> String {
    let mut page = Page::default();
    page.line(format_args!("Dry run on a simulated {}: {}", run.card, run.file.display()));
    for (heap, outcome) in &run.gpus {
        page.paragraph(format_args!("{}: {}", phrases::heading(heap), verdict(outcome, run.is_alone)));
        if let DryRun::RanOut(shortage) = outcome {
            shortage.site.source_text.iter().for_each(|text| page.line(format_args!("  │ {text}")));
        }
    }
    // There may have been no room for the context itself.
    for finding in run.report.findings.iter().filter(|finding| {
        matches!(finding.fact, Fact::NoRoomForObject { .. } | Fact::ContextsPileUp { refused: Some(_), .. })
    }) {
        page.paragraph(format_args!(
            "The program does not fit. {}",
            sentences::finding(finding, run.report.clock).text
        ));
    }
    run.symbol_notes.iter().for_each(|note| page.paragraph(note));
    page.caveats(run.report);
    page.into_text()
}

fn verdict(outcome: &DryRun<'_>, is_alone: bool) -> String {
    let (verdict, peak) = match *outcome {
        DryRun::PeakUnknown => return "the peak is unknown.".to_owned(),
        DryRun::RanOut(shortage) => {
            let path: String = shortage.steps.iter().map(|step| format!(" → {step}")).collect();
            let managed = match shortage.managed_bytes() {
                Bytes(0) => String::new(),
                managed => format!(", beside {} of managed memory that can page to the host", bytes(managed)),
            };
            return format!(
                "the program does not fit. It runs out at {}{path}, which asks for {} with {} live{managed}.",
                shortage.site.description(),
                bytes(shortage.bytes),
                bytes(shortage.live_bytes - shortage.managed_bytes())
            );
        }
        DryRun::Unfinished { peak } => {
            let peak = phrases::exactly(peak);
            return format!(
                "the program did not run to a clean end, so its requested peak is at least {peak}."
            );
        }
        DryRun::Recovered { shortage, peak } => {
            (format!("the program runs out at {}, and goes on", shortage.site.description()), peak)
        }
        DryRun::Finished { verdict, peak } => {
            let verdict = match verdict {
                Verdict::Fits if is_alone => "the program fits",
                Verdict::Fits => "this process fits",
                Verdict::DoesNotFit => {
                    "the program does not fit, and runs only because managed memory can stay on the host"
                }
                Verdict::TooClose | Verdict::Unknown => {
                    "the fit is too close to call, since a real driver and context may take more than the simulator's"
                }
            };
            (verdict.to_owned(), peak)
        }
    };
    format!("{verdict}. Its requested peak is {}.", phrases::exactly(peak))
}
