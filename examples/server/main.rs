//! An inference server with vramtrace left on: tokio and axum in front, one engine thread behind,
//! and a paged KV cache. No kernel runs, but its memory traffic is that of a real one.
//!
//! ```text
//! cargo build --example server
//! cargo run -- simulate -- target/debug/examples/server --leak logits   # or pages, or none
//!
//! curl -X POST 'localhost:3000/generate?prompt_tokens=500&n=[1-300]'
//! curl localhost:3000/metrics
//! curl localhost:3000/debug/findings   # or open /debug/report in a browser
//! go tool pprof -top localhost:3000/debug/pprof/vram
//! curl -X POST localhost:3000/debug/snapshot
//! cargo run -- report snapshot.vram
//! ```

mod engine;
mod kv_cache;

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use vramtrace::{Report, Scope, Trigger};

use engine::{Engine, Job, Leak, Task};

#[derive(Parser)]
struct Arguments {
    /// The port on 127.0.0.1, or 0 for any
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// The bug to switch on
    #[arg(long, value_enum, default_value = "none")]
    leak: Leak,
}

#[derive(serde::Deserialize)]
struct Prompt {
    prompt_tokens: u16,
}

type Reply = Result<String, (StatusCode, String)>;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let _recording = vramtrace::builder()
        .output("server.vram")
        .max_size(64 << 20)
        .snapshot_on(Trigger::OutOfMemory)
        .start()?;

    let engine = Engine::load(arguments.leak)?;
    vramtrace::mark("loaded");
    let (jobs, queue) = mpsc::channel();
    let engine = std::thread::spawn(move || engine.serve(&queue));

    let routes = Router::new()
        .route("/generate", post(generate))
        .route("/embed", post(embed))
        .route("/metrics", get(metrics))
        .route(
            "/debug/findings",
            get(|| answer(|report| Some(([(header::CONTENT_TYPE, "application/json")], report.to_json())))),
        )
        .route("/debug/report", get(|| answer(|report| Some(Html(report.to_html())))))
        .route("/debug/pprof/vram", get(|| answer(Report::to_pprof)))
        .route("/debug/snapshot", post(snapshot))
        .with_state(jobs);
    // The debug routes quote the source and write to the disk, so nobody else may reach them.
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, arguments.port)).await?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    println!("listening on {}", listener.local_addr()?);
    let stop = async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    axum::serve(listener, routes).with_graceful_shutdown(stop).await?;
    engine.join().map_err(|_| anyhow::anyhow!("the engine panicked"))
}

async fn generate(State(jobs): State<mpsc::Sender<Job>>, Query(prompt): Query<Prompt>) -> Reply {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    let request = vramtrace::tag("route", "/generate").tag("request_id", id).step("request");
    request.wrap(submit(jobs, Task::Generate, prompt)).await
}

async fn embed(State(jobs): State<mpsc::Sender<Job>>, Query(prompt): Query<Prompt>) -> Reply {
    vramtrace::tag("route", "/embed").step("embedding").wrap(submit(jobs, Task::Embed, prompt)).await
}

async fn submit(jobs: mpsc::Sender<Job>, task: Task, prompt: Prompt) -> Reply {
    let (reply, answer) = oneshot::channel();
    // The engine's thread allocates, so the scope has to travel with the job.
    let job = Job { task, prompt_tokens: prompt.prompt_tokens.into(), scope: Scope::current(), reply };
    jobs.send(job).map_err(failure)?;
    answer.await.map_err(failure)?.map_err(failure)
}

async fn metrics() -> Result<impl IntoResponse, (StatusCode, String)> {
    let by_line = || vramtrace::report().map(|report| report.to_prometheus()).unwrap_or_default();
    let text =
        tokio::task::spawn_blocking(move || vramtrace::prometheus() + &by_line()).await.map_err(failure)?;
    Ok(([(header::CONTENT_TYPE, vramtrace::PROMETHEUS_CONTENT_TYPE)], text))
}

async fn answer<T: Send + 'static>(write: fn(&Report) -> Option<T>) -> Result<T, (StatusCode, String)> {
    let written = tokio::task::spawn_blocking(move || vramtrace::report().map(|report| write(&report)));
    written.await.map_err(failure)?.map_err(failure)?.ok_or_else(|| failure("what is live is unknown"))
}

async fn snapshot() -> Reply {
    tokio::task::spawn_blocking(|| vramtrace::snapshot("snapshot.vram"))
        .await
        .map_err(failure)?
        .map_err(failure)?;
    Ok("wrote snapshot.vram\n".to_owned())
}

fn failure(error: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n"))
}
