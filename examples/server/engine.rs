//! The thread that owns the GPU. It prefills each job as it comes, and decodes all in one batch.

use std::sync::mpsc::Receiver;

use anyhow::Result;
use cudarc::driver::{CudaContext, CudaSlice};
use tokio::sync::oneshot;
use vramtrace::{Allocator, Scope};

use crate::kv_cache::{KvCache, Page};

const LAYERS: usize = 8;
const HIDDEN: usize = 1024;
const VOCABULARY: usize = 32_000;
const NEW_TOKENS: usize = 16;
const MAX_BATCH: usize = 16;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Leak {
    None,
    /// Each request's last logits are put aside for debugging
    Logits,
    /// Each request keeps one page of the KV cache
    Pages,
}

pub enum Task {
    Generate,
    Embed,
}

pub struct Job {
    pub task: Task,
    pub prompt_tokens: usize,
    pub scope: Scope,
    pub reply: oneshot::Sender<Result<String>>,
}

struct Sequence {
    job: Job,
    pages: Vec<Page>,
    generated: usize,
}

pub struct Engine {
    gpu: Allocator,
    weights: Vec<CudaSlice<f32>>,
    cache: KvCache,
    leak: Leak,
    debug_log: Vec<CudaSlice<f32>>,
}

impl Engine {
    pub fn load(leak: Leak) -> Result<Self> {
        let _loading = vramtrace::tag("phase", "load").enter();
        let gpu = Allocator::new(CudaContext::new(0)?.default_stream());
        let weights =
            (0..LAYERS).map(|_| gpu.zeros("weights", 12 * HIDDEN * HIDDEN)).collect::<Result<_, _>>()?;
        Ok(Self { cache: KvCache::new(&gpu)?, gpu, weights, leak, debug_log: Vec::new() })
    }

    /// Returns once the queue has no senders, and every job is done.
    pub fn serve(mut self, queue: &Receiver<Job>) {
        let mut batch = Vec::new();
        while let Some(first) = if batch.is_empty() { queue.recv().ok().map(Some) } else { Some(None) } {
            for job in first.into_iter().chain(queue.try_iter()).take(MAX_BATCH - batch.len()) {
                let _in_request = job.scope.clone().enter();
                batch.extend(self.admit(job));
            }
            // These buffers serve many requests at once, so they belong to none.
            let decoded = vramtrace::tag("phase", "decode").step("batch").run(|| self.forward(batch.len()));
            batch.iter_mut().for_each(|sequence| sequence.generated += 1);
            for sequence in
                batch.extract_if(.., |sequence| decoded.is_err() || sequence.generated == NEW_TOKENS)
            {
                let _in_request = sequence.job.scope.clone().enter();
                let answer =
                    if decoded.is_ok() { self.sample() } else { Err(anyhow::anyhow!("the batch failed")) };
                self.cache.release(sequence.pages.into_iter().skip((self.leak == Leak::Pages).into()));
                // The client may have gone.
                let _ = sequence.job.reply.send(answer);
            }
        }
    }

    fn admit(&mut self, job: Job) -> Option<Sequence> {
        let prefilled = vramtrace::tag("phase", "prefill").run(|| self.forward(job.prompt_tokens));
        let answer = match (&job.task, prefilled) {
            (Task::Generate, Ok(())) => match self.cache.take(job.prompt_tokens + NEW_TOKENS) {
                Ok(pages) => return Some(Sequence { job, pages, generated: 0 }),
                Err(error) => Err(error),
            },
            (_, prefilled) => prefilled.map(|()| format!("embedded {} tokens\n", job.prompt_tokens)),
        };
        let _ = job.reply.send(answer);
        None
    }

    fn forward(&self, tokens: usize) -> Result<()> {
        let _hidden = self.gpu.zeros::<f32>("hidden", tokens * HIDDEN)?;
        for _layer in &self.weights {
            let _scores = self.gpu.zeros::<f32>("scores", tokens * tokens)?;
        }
        Ok(())
    }

    fn sample(&mut self) -> Result<String> {
        let logits = self.gpu.zeros::<f32>("logits", VOCABULARY)?; // site: logits
        if self.leak == Leak::Logits {
            self.debug_log.push(logits);
        }
        Ok(format!("generated {NEW_TOKENS} tokens\n"))
    }
}
