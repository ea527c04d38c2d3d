//! The report of the running program.

mod finding;
mod lines;
mod names;

use std::path::Path;
use std::sync::Arc;

use vramtrace_analysis::OwnershipRules;
use vramtrace_analysis::explore::{Exploration, Explorer};
use vramtrace_analysis::walk::Span;
use vramtrace_export::{Export, Format, Profile};
use vramtrace_format::{Item, Reader, Source};
use vramtrace_recorder::{NoFigures, linked};
use vramtrace_render::{Reported, Shared, document, json};

pub use finding::Finding;

use crate::errors::Unavailable;

/// Analyses the run so far, as `vramtrace report` would a snapshot, for routes of your own.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// let mut kept = Vec::new();
/// for _ in 0..200 {
///     let _request = vramtrace::step("request").enter();
///     let _scratch = stream.alloc_zeros::<u8>(4 << 20)?;
///     kept.push(stream.alloc_zeros::<u8>(1 << 20)?);
/// }
///
/// let report = vramtrace::report()?;
/// assert_eq!(report.findings()[0].kind, "leak");
/// std::fs::write("report.html", report.to_html())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It needs no file. It blocks for some milliseconds, and for longer when it meets new stacks, as it then reads the
/// program's debug information. The program's other threads go on meanwhile.
///
/// # Errors
///
/// If nothing is recording.
pub fn report() -> Result<Report, Unavailable> {
    let state = linked::state().map_err(Unavailable::new)?;
    let items: Vec<_> = Reader::new(&*state).into_iter().flatten().flatten().collect();
    let mut explorer = Explorer::new(OwnershipRules::default());
    items.iter().cloned().for_each(|item| explorer.feed(item));
    names::add(explorer.catalog_mut());
    let exploration = explorer.exploration().map_err(|_| Unavailable::new(NoFigures::Stopped))?;
    Ok(Report { exploration: Arc::new(exploration), items })
}

/// What [`report`] found. Its texts quote the program's source lines and tags, so serve them only to those who may
/// see these.
pub struct Report {
    exploration: Arc<Exploration>,
    items: Vec<Item>,
}

impl Report {
    /// Whether the figures come from vramtrace's simulator, and not from a GPU.
    pub fn is_simulated(&self) -> bool {
        self.exploration.report.source == Source::Simulator
    }

    /// Most urgent first.
    pub fn findings(&self) -> Vec<Finding> {
        let report = &self.exploration.report;
        report.findings_for_scripts().into_iter().map(|finding| Finding::new(finding, report.clock)).collect()
    }

    /// As `vramtrace report --json` prints it.
    pub fn to_json(&self) -> String {
        let report = (*self.exploration.report).clone();
        let reported = [Reported {
            file: Path::new(""),
            report,
            offset: None,
            symbol_notes: Vec::new(),
            estimates: Vec::new(),
        }];
        // It has no map with keys that are not text, and nothing else can fail.
        json::pretty(&json::report(&reported, &[], None)).unwrap_or_default()
    }

    /// One page that needs no other file.
    pub fn to_html(&self) -> String {
        document::html(&self.shared())
    }

    /// For an issue or a chat.
    pub fn to_markdown(&self) -> String {
        document::markdown(&self.shared())
    }

    /// A gzipped heap profile of the live blocks on all GPUs, for `go tool pprof`, Parca or Pyroscope. `None` if calls
    /// may have gone unseen, so that what is live is unknown.
    pub fn to_pprof(&self) -> Option<Vec<u8>> {
        let (Exploration { recording, report, .. }, mut profile) = (&*self.exploration, Vec::new());
        let open = || Ok(Box::new(self.items.clone().into_iter().map(Ok)) as _);
        let export = Export {
            recording,
            report,
            rules: &OwnershipRules::default(),
            span: Span::WHOLE,
            device: None,
            open: &open,
        };
        export.write(Format::Pprof(Profile::End), &mut profile).ok().map(|()| profile)
    }

    /// Prometheus text for the ten largest lines and up to ten leaking lines of each heap, to append to that of
    /// [`prometheus`](crate::prometheus).
    pub fn to_prometheus(&self) -> String {
        lines::metrics(&self.exploration.report)
    }

    fn shared(&self) -> Shared<'_> {
        Shared { exploration: &self.exploration, device: None, symbol_notes: &[], comparison: None }
    }
}

impl std::fmt::Debug for Report {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Report").field("findings", &self.findings()).finish_non_exhaustive()
    }
}
