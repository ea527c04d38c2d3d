//! Gathers what a snapshot holds: the recording's own file, or else the state in memory.

use std::io;
use std::path::Path;
use std::time::Duration;

use vramtrace_format::{Chunk, Encoder, End, Note, Trimmed, file_header};
use vramtrace_store::write::SnapshotContents;

use super::Session;
use crate::{driver, os};

const MAX_FLUSH_WAIT: Duration = Duration::from_secs(2);

impl Session {
    /// Leaves a mark called `mark`, and gathers everything up to it.
    pub fn contents(&self, mark: &str) -> io::Result<SnapshotContents> {
        self.sampling.demand();
        let position = self.note(|| Note::Mark { name: mark.to_owned() });
        let is_written = position.is_some_and(|position| self.flush_until(position, MAX_FLUSH_WAIT));
        let (time, events) = (self.now(), self.disk.events_written());
        if let Some(path) = self.disk.path().filter(|_| is_written)
            && let Some(contents) = SnapshotContents::of_file(
                &path,
                self.process.started_unix_ns,
                encode([Chunk::End(End { time, events })])?,
            )
        {
            return Ok(contents);
        }
        let checkpoint = self.query(|_, tally| tally.checkpoint()).map_err(io::Error::other)?;
        let end = End { time: self.now(), events: checkpoint.summary.events };
        let mut recorded = file_header().to_vec();
        recorded.extend(encode([Chunk::Process(self.process.clone()), Chunk::Trimmed(Trimmed::default())])?);
        recorded.extend(self.encoded_definitions()?);
        recorded.extend(encode([Chunk::Checkpoint(checkpoint)])?);
        SnapshotContents::of_bytes(recorded, encode([Chunk::End(end)])?)
    }

    /// Every stack, module and device so far, as chunks.
    pub fn encoded_definitions(&self) -> io::Result<Vec<u8>> {
        let archive = os::lock(&self.archive);
        let newest = os::lock(&self.definitions).clone();
        Ok([archive.clone(), encode([Chunk::Definitions(newest)])?].concat())
    }

    pub fn name_snapshot(&self, _path: &Path) {
        #[cfg(feature = "symbols")]
        super::naming::name_snapshot(self, _path.to_owned());
    }
}

fn encode(chunks: impl IntoIterator<Item = Chunk>) -> io::Result<Vec<u8>> {
    let (mut encoder, mut bytes) = (Encoder::default(), Vec::new());
    for chunk in chunks {
        encoder.encode(driver::source(), &chunk, &mut bytes).map_err(io::Error::other)?;
    }
    Ok(bytes)
}
