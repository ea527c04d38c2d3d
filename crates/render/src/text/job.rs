//! What several recordings show together, before each one's own report.

use vramtrace_analysis::job::{self, SharedGpu, Tenant};
use vramtrace_format::{Bytes, Source};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, counted, seconds};

use super::chart;
use crate::sentences::phrases::bytes_or_unknown as size;
use crate::sentences::{self, caveats};
use crate::{Page, Reported};

const STRIP_COLUMNS: usize = 32;

/// `None` for a single file.
pub fn render(all: &[Reported<'_>], gpus: &[SharedGpu]) -> Option<String> {
    all.get(1)?;
    let mut page = Page::default();
    let (ranks, others): (Vec<_>, Vec<_>) = all.iter().partition(|each| each.offset.is_some());
    if !ranks.is_empty() {
        overview(&mut page, &ranks);
        gpus.iter().for_each(|gpu| shared(&mut page, gpu, all));
        if ranks
            .iter()
            .flat_map(|rank| rank.report.gpus())
            .any(|gpu| gpu.card.as_ref().is_none_or(|card| card.uuid.is_none()))
        {
            page.gap();
            page.paragraph("Some files, such as PyTorch snapshots, have no GPU UUIDs. There is no telling which card their GPU 0 is, so they are left out of the job's ledgers.");
        }
    }
    page.gap();
    for each in others {
        let why = match each.report.started_unix_ns {
            Some(_) => "it does not overlap the other files in time",
            None if each.report.clock.is_time() && each.report.is_log() => {
                "its start is unknown (--time-zone may supply it)"
            }
            None => "its start is unknown",
        };
        page.paragraph(format_args!(
            "Times in {} count from its own start, because {why}.",
            each.file.display()
        ));
    }
    Some(page.into_text())
}

fn overview(page: &mut Page, ranks: &[&Reported<'_>]) {
    let duration = job::duration(ranks.iter().map(|rank| &rank.report));
    page.line(format_args!(
        "A job of {} in {}. All times count from the start of the job.",
        counted(ranks.len() as u64, "recording"),
        seconds(duration.as_seconds())
    ));
    if ranks.iter().any(|rank| rank.report.source == Source::Simulator) {
        page.paragraph(caveats::SIMULATED);
    }
    let lanes: Vec<_> = ranks
        .iter()
        .flat_map(|rank| {
            job::lanes(&rank.report, duration, STRIP_COLUMNS).into_iter().map(move |lane| (rank, lane))
        })
        .collect();
    let highest = lanes.iter().map(|(_, lane)| lane.peak).max().unwrap_or_default();
    let rows = lanes.iter().map(|(rank, lane)| {
        let name = format!("  {}{}", rank.file.display(), caveats::in_brief(&rank.report));
        vec![
            name,
            lane.index.0.to_string(),
            bytes(lane.peak),
            rank.report.clock.moment(lane.peak_seconds),
            format!("│{}│", chart::strip(&lane.highs, highest)),
        ]
    });
    page.gap();
    page.table(
        &[["", "GPU", "Peak", "at", ""].map(str::to_owned).to_vec()]
            .into_iter()
            .chain(rows)
            .collect::<Vec<_>>(),
        |column| (1..4).contains(&column),
    );
    for rank in ranks {
        if let Some(urgent) = rank.report.findings.first().filter(|finding| finding.is_urgent()) {
            page.gap();
            page.hanging(
                "  ",
                format_args!(
                    "{}: {}",
                    rank.file.display(),
                    sentences::finding(urgent, rank.report.clock).text
                ),
            );
        }
    }
}

fn shared(page: &mut Page, gpu: &SharedGpu, all: &[Reported<'_>]) {
    let of_tenant = |tenant: &Tenant| {
        let pid = tenant.pid.map_or(String::new(), |pid| format!("pid {pid}, "));
        let name = format!("  {} ({pid}its GPU {})", all[tenant.recording].file.display(), tenant.index.0);
        vec![name, size(tenant.bytes_at_peak), size(tenant.bytes_in_ledger)]
    };
    let row = |label: &str, requested: String, listed: Option<Bytes>| {
        vec![format!("  {label}"), requested, size(listed)]
    };
    let read_at =
        gpu.ledger.map_or("NVML".to_owned(), |ledger| format!("NVML at {}", seconds(ledger.seconds)));
    let mut rows = vec![vec![String::new(), format!("Requested at {}", seconds(gpu.peak_seconds)), read_at]];
    rows.extend(gpu.processes.iter().map(of_tenant));
    rows.extend([
        row("other processes", String::new(), gpu.ledger.map(|ledger| ledger.other_processes_bytes)),
        row("reserved by the driver", String::new(), gpu.ledger.map(|ledger| ledger.driver_reserved_bytes)),
        row(
            "= together",
            format!("{}{}", if gpu.is_peak_exact { "" } else { "at least " }, bytes(gpu.peak_bytes)),
            gpu.ledger.map(|ledger| ledger.nvml_bytes),
        ),
    ]);
    page.gap();
    page.line(format_args!("{} at its fullest: {}", gpu.name.as_deref().unwrap_or("A GPU"), gpu.uuid));
    page.table(&rows, |column| column > 0);
    if gpu.ledger.is_some() && gpu.processes.iter().any(|tenant| tenant.bytes_in_ledger.is_none()) {
        page.hanging("  ", "A process for which NVML has no figure is counted under other processes.");
    }
}
