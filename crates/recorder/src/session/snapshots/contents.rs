//! Gathers what a snapshot holds: the recording's own file, or else the state in memory.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use vramtrace_format::{CheckpointWriter, Chunk, Encoder, End, Note, Trimmed, file_header};
use vramtrace_store::write::SnapshotContents;

use crate::driver::coverage;
use crate::session::pipeline::Pipeline;
use crate::session::sampling::Sampler;

const MAX_FLUSH_WAIT: Duration = Duration::from_secs(2);

/// Leaves a mark called `mark`, and has `write` make a file of everything up to that mark.
pub fn take_snapshot(
    pipeline: &Pipeline,
    sampler: &Sampler,
    mark: &str,
    write: impl FnOnce(SnapshotContents) -> io::Result<PathBuf>,
) -> io::Result<()> {
    sampler.demand();
    let _path = write(gather(pipeline, mark)?)?;
    #[cfg(feature = "symbols")]
    crate::session::naming::name_snapshot(&sampler.own_memory, _path);
    Ok(())
}

fn gather(pipeline: &Pipeline, mark: &str) -> io::Result<SnapshotContents> {
    let Pipeline { process, intake, disk, .. } = pipeline;
    let position = intake.note(|| Note::Mark { name: mark.to_owned() });
    let is_written = position.is_some_and(|position| pipeline.flush_until(position, MAX_FLUSH_WAIT));
    let end = End { time: intake.now(), events: disk.events_written() };
    if let Some(path) = disk.path().filter(|_| is_written)
        && let Some(contents) =
            SnapshotContents::of_file(&path, process.started_unix_ns, encode([Chunk::End(end)])?)
    {
        return Ok(contents);
    }
    let (recorded, end) = state(pipeline)?;
    SnapshotContents::of_bytes(recorded, end)
}

/// A recording with every figure so far and no events, and apart from it the chunk that ends it.
pub fn state(pipeline: &Pipeline) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let Pipeline { process, intake, definitions, .. } = pipeline;
    let mut checkpoint = CheckpointWriter::default();
    let summary = pipeline
        .query(|_, tally| {
            tally.blocks().for_each(|block| checkpoint.add(&block));
            tally.summary_for_checkpoint()
        })
        .map_err(|_| io::Error::other("vramtrace has stopped recording, or is waiting for a slow disk"))?;
    let end = End { time: intake.now(), events: summary.events };
    let mut recorded = file_header().to_vec();
    recorded.extend(encode([Chunk::Process(process.clone()), Chunk::Trimmed(Trimmed::default())])?);
    recorded.extend(definitions.encode_all().map_err(io::Error::other)?);
    recorded.extend(checkpoint.finish(coverage::source(), &summary, || {}).map_err(io::Error::other)?);
    Ok((recorded, encode([Chunk::End(end)])?))
}

fn encode(chunks: impl IntoIterator<Item = Chunk>) -> io::Result<Vec<u8>> {
    let (mut encoder, mut bytes) = (Encoder::default(), Vec::new());
    for chunk in chunks {
        encoder.encode(coverage::source(), &chunk, &mut bytes).map_err(io::Error::other)?;
    }
    Ok(bytes)
}
