//! Picks the writer for a format.

use std::io::Write;

use crate::{Export, ExportError, Profile, csv, json, perfetto, pprof, pytorch};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    PyTorch,
    Pprof(Profile),
    Perfetto,
    Csv,
    Json,
}

impl Export<'_> {
    pub fn write(&self, format: Format, out: &mut dyn Write) -> Result<(), ExportError> {
        if self.report.own_heaps().any(|memory| memory.held.is_none()) {
            return Err(ExportError::UnknownHolders);
        }
        match format {
            Format::PyTorch | Format::Pprof(_) if self.report.is_log() => {
                return Err(ExportError::NoAllocations);
            }
            Format::PyTorch => pytorch::write(self, out)?,
            Format::Pprof(profile) => pprof::write(self, profile, out)?,
            Format::Perfetto => perfetto::write(self, out)?,
            Format::Csv => csv::write(self, out)?,
            Format::Json => json::write(self, out)?,
        }
        Ok(out.flush()?)
    }
}
