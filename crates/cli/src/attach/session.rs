//! Writes what the recorder in another process sends, from the attach to the detach.

use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vramtrace_attach::{Attachment, News, Target};
use vramtrace_format::{Bytes, Chunk, ChunkKind, Item, Reader};
use vramtrace_recorder::settings::Settings;
use vramtrace_store::write::{Cap, Output, Roller};

use super::request::Request;
use crate::record::{Outputs, PRELOAD, Written};
use crate::terminal::say;

const PAUSE: Duration = Duration::from_millis(5);
/// Longer than the recorder waits for its last events.
const MAX_ENDING_WAIT: Duration = Duration::from_secs(15);

/// Records until `is_over`, or until the process ends. Also says whether the recording has its end.
pub fn record(
    request: Request<'_>,
    on_start: impl FnOnce(),
    is_over: &dyn Fn() -> bool,
) -> Result<(Vec<Written>, bool)> {
    let Request { pid, output, variables, symbols } = request;
    let mut settings = Settings::default();
    settings.apply_variables(|name| {
        variables.iter().find(|(own, _)| *own == name).map(|(_, value)| value.into())
    })?;
    let refused = || format!("cannot attach to process {pid}");
    let target = Target::open(pid).with_context(refused)?;
    // Kept open, it can be read after the process has ended.
    let root = target.own_root();
    let outputs = Outputs::prepare(
        output,
        symbols,
        root.as_ref().map(|root| format!("/proc/self/fd/{}", root.as_raw_fd()).into()),
    )?;
    let path = outputs.absolute_path().to_owned();
    let roller = settings
        .max_size
        .map(|total| Roller::new(Cap { total, has_automatic_snapshots: false }, path.clone()));
    let (mut sink, following) =
        (Sink { path, output: None, roller, error: None, has_its_end: false }, outputs.follow());

    let outcome = Attachment::request(target, PRELOAD, &variables, is_over, say)
        .and_then(|mut attachment| {
            attachment.wait_for_start(is_over, |news| sink.take(news)).map(|()| attachment)
        })
        .with_context(refused)
        .and_then(|attachment| {
            on_start();
            follow(attachment, pid, &mut sink, is_over)
        });
    drop(sink.output);
    let written = following.stop().map(|outputs| outputs.finish(false)).unwrap_or_default();
    outcome?;
    sink.error
        .map_or(Ok(()), Err)
        .with_context(|| format!("stopped recording: cannot write {}", output.display()))?;
    Ok((written, sink.has_its_end))
}

fn follow(mut attachment: Attachment, pid: u32, sink: &mut Sink, is_over: &dyn Fn() -> bool) -> Result<()> {
    let mut stopped_at = None;
    while stopped_at.is_none_or(|stopped: Instant| stopped.elapsed() < MAX_ENDING_WAIT) {
        if stopped_at.is_none() && (is_over() || sink.error.is_some()) {
            attachment.stop()?;
            stopped_at = Some(Instant::now());
        }
        match attachment.news()? {
            Some(News::Gone) => return Ok(()),
            Some(news) => sink.take(news),
            None => std::thread::sleep(PAUSE),
        }
    }
    say(format_args!(
        "process {pid} does not answer, and may be stopped. The recorder takes its hooks out when that goes on"
    ));
    Ok(())
}

struct Sink {
    path: PathBuf,
    /// Made at the first chunk, so that a refusal leaves an earlier recording where it was.
    output: Option<Output>,
    roller: Option<Roller>,
    error: Option<io::Error>,
    has_its_end: bool,
}

impl Sink {
    fn take(&mut self, news: News) {
        match news {
            News::Chunks(chunks) if self.error.is_none() => self.error = self.append(&chunks).err(),
            News::Messages(lines) => {
                lines.lines().for_each(|line| say(line.trim_start_matches("vramtrace: ")))
            }
            _ => {}
        }
    }

    fn append(&mut self, chunks: &[u8]) -> io::Result<()> {
        let output = match &mut self.output {
            Some(output) => output,
            none => none.insert(Output::claim(&self.path)?),
        };
        self.roller
            .iter_mut()
            .try_for_each(|roller| roller.make_room(output, Bytes(chunks.len() as u64), &|| {}))?;
        let mut ends = Reader::resume(chunks, 0)?.only(&[ChunkKind::End]);
        self.has_its_end |= ends.any(|item| matches!(item, Ok(Item::Chunk(_, Chunk::End(_)))));
        output.append(chunks)
    }
}
