//! Prints the result of a run on a simulated card: its peak, or the line at which it ran out of memory.

use vramtrace_analysis::{FindingKind, MemoryReport, Report};
use vramtrace_estimate::{Card, Verdict};
use vramtrace_format::Source;
use vramtrace_render::Page;
use vramtrace_text::words::{bytes, counted};

use super::Ending;
use super::outputs::Written;
use crate::load::{self, ReadOptions};
use crate::terminal::{self, say};

pub fn tell(card: Card, written: &[Written], ending: &Ending) {
    let simulated = written.iter().filter(|file| matches!(file.recording, Some((Source::Simulator, _))));
    for Written { path, .. } in simulated {
        let loaded = match load::load(path, &ReadOptions::default(), &[]) {
            Ok(loaded) => loaded,
            Err(error) => return say(format_args!("{error:#}")),
        };
        let mut page = Page::default();
        page.line(format_args!("Dry run on a simulated {card}: {}", path.display()));
        for gpu in loaded.report.gpus() {
            let is_alone = written.len() == 1;
            page.paragraph(verdict(card, gpu, &loaded.report, ending.succeeded(), is_alone));
            let line = gpu.fatal_shortage().and_then(|shortage| shortage.site.source_text.as_ref());
            line.inspect(|text| page.line(format_args!("  │ {text}")));
        }
        // There may have been no room for the context itself.
        let failures =
            loaded.report.findings.iter().filter(|finding| finding.kind == FindingKind::OutOfMemory);
        failures
            .filter(|finding| finding.place.is_none())
            .for_each(|finding| page.paragraph(format_args!("It does not fit. {}", finding.text)));
        loaded.symbol_notes.iter().for_each(|note| page.paragraph(note));
        page.caveats(&loaded.report);
        terminal::tell(&page.into_text());
    }
}

fn verdict(card: Card, gpu: &MemoryReport, report: &Report, has_succeeded: bool, is_alone: bool) -> String {
    let name = gpu.index.map_or("An unknown GPU".to_owned(), |index| format!("GPU {}", index.0));
    let (Some(held), Some(needed)) = (&gpu.held, gpu.needed_bytes()) else {
        return format!("{name}: the peak is unknown.");
    };
    if let Some(shortage) = gpu.fatal_shortage() {
        let (site, request, live) =
            (shortage.site.description(), bytes(shortage.bytes), bytes(shortage.live_bytes));
        let path = shortage.steps.iter().map(|step| format!(" → {step}")).collect::<String>();
        return format!(
            "{name}: it does not fit. It runs out at {site}{path}, which asks for {request} with {live} live."
        );
    }
    let peak = format!("{} ({})", bytes(needed), counted(needed.0, "byte"));
    if !has_succeeded || !report.complete {
        return format!(
            "{name}: the program did not run to a clean end, so its requested peak is at least {peak}."
        );
    }
    if let Some(shortage) = gpu.out_of_memory.first() {
        return format!(
            "{name}: it runs out at {}, and goes on. Its requested peak is {peak}.",
            shortage.site.description()
        );
    }
    let taken = held.peak_reserved.unwrap_or_default().max(needed);
    let verdict = match card.judge(needed..=taken, None) {
        Verdict::Fits if is_alone => "it fits",
        Verdict::Fits => "this process fits",
        Verdict::DoesNotFit => "it does not fit: it runs only because managed memory can stay on the host",
        _ => "it is too close to call, since a real driver and context may take more than the simulator's",
    };
    format!("{name}: {verdict}. Its requested peak is {peak}.")
}
