//! `vramtrace export --to html` and `--to markdown`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use vramtrace_analysis::explore::Explorer;
use vramtrace_analysis::{Report, diff};
use vramtrace_format::DeviceIndex;
use vramtrace_render::sentences::caveats;
use vramtrace_render::{Diffed, Shared};
use vramtrace_store::read::{Follower, Start};
use vramtrace_symbols::Completer;

use crate::load::{self, Loaded, Passes, ReadOptions};
use crate::progress;

pub struct Sharing<'a> {
    pub file: &'a Path,
    pub baseline: Option<&'a Path>,
    pub device: Option<DeviceIndex>,
    pub has_source: bool,
    pub reading: &'a ReadOptions,
}

impl Sharing<'_> {
    pub fn document(&self, write: fn(&Shared<'_>) -> String) -> Result<String> {
        let (name, input) =
            (|| self.file.display().to_string(), self.reading.input(self.file, Passes::Several)?);
        let mut explorer = Explorer::new(self.reading.rules());
        let mut follower = Follower::new(self.reading.of_logs(), Start::FirstEvent);
        follower
            .play(input.local_path(), progress::of_reading(self.file), &mut explorer, Explorer::restart)
            .with_context(name)?;
        let mut completer = Completer::new(self.reading.symbols.clone());
        completer.complete(explorer.catalog_mut());
        if !self.has_source {
            explorer.catalog_mut().forget_source_text();
        }
        let mut exploration = explorer.exploration().with_context(name)?;
        follower
            .archive()
            .map(|archive| explorer.survey(&mut exploration, archive))
            .transpose()
            .with_context(name)?;
        let (exploration, device) = (&Arc::new(exploration), self.device);
        vramtrace_export::span_between(&exploration.recording, &exploration.report, device, [&None, &None])
            .with_context(name)?;

        let symbol_notes = &if exploration.report.lacks_lines { completer.advice() } else { Vec::new() };
        let Some(baseline) = self.baseline else {
            return Ok(write(&Shared { exploration, device, symbol_notes, comparison: None }));
        };
        let (files, reports) = ([baseline, self.file], [&self.report_of(baseline)?, &*exploration.report]);
        let mut comparisons = diff::compare(reports, &diff::moments_to_compare(None, None, true))
            .map_err(|why| anyhow!(caveats::not_comparable(why, files)))?;
        let mut steps = diff::of_steps(reports);
        comparisons.retain(|compared| device.is_none() || compared.heap.gpu_or_tensors() == device);
        steps.retain(|step| device.is_none() || step.heap.gpu_or_tensors() == device);
        let diffed = Diffed { files, reports, comparisons: &comparisons, steps: &steps };
        Ok(write(&Shared { exploration, device, symbol_notes, comparison: Some(&diffed) }))
    }

    fn report_of(&self, baseline: &Path) -> Result<Report> {
        load::refuse_stdin_twice([&baseline.to_owned(), &self.file.to_owned()])?;
        let Loaded { mut recording, report, .. } = self.reading.load_file(baseline)?;
        if self.has_source {
            return Ok(report);
        }
        recording.catalog.forget_source_text();
        Ok(Report::new(&recording, &self.reading.rules()))
    }
}
