//! Uses of the library that the examples do not show, one for each argument. Live figures are
//! checked here, and the files by the test that runs it.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use anyhow::Result;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream};
use tracing::Instrument;
use tracing_subscriber::prelude::*;
use vramtrace::{AllocError, Allocator, Scope, SubAllocator, Unavailable, measure, stats, step, tag};

type Stream = Arc<CudaStream>;

fn main() -> Result<()> {
    let scenario = std::env::args().nth(1).unwrap_or_default();
    if scenario.starts_with("late") {
        return late(&scenario);
    }
    let recording = match &*scenario {
        "no-file" => vramtrace::builder().start()?,
        _ => vramtrace::start("run.vram")?,
    };
    if scenario == "off" {
        return off(&recording);
    }
    let stream = &CudaContext::new(0)?.default_stream();
    match &*scenario {
        "budget" => budget(stream),
        "contested-budget" => contested_budget(stream),
        "mixed" | "no-file" => mixed(stream),
        "tasks" => tasks(stream),
        "measure" => measurements(stream),
        "one-long-request" => paged_requests(stream, &[2000], || step("token")),
        "last-request-is-the-longest" => paged_requests(stream, &[10, 10, 10, 4000], || step("token")),
        "without-token-steps" => paged_requests(stream, &[10, 10, 10, 4000], Scope::current),
        "cache-by-shape" => cache_by_shape(stream),
        "leak-then-other-work" => leak_then_other_work(stream),
        "warm-up" => warm_up(stream),
        "connections" => connections(stream),
        "after-a-wait" => after_a_wait(stream),
        "pages-run-out" => pages_run_out(stream),
        "empty-blocks" => empty_blocks(),
        "reloads" => reloads(stream),
        "hostile-text" => hostile_text(stream, "a\x1b[2J\"\n"),
        "markup-text" => hostile_text(stream, "<img src=x> *a* | [b](c)"),
        other => panic!("unknown scenario {other:?}"),
    }
}

fn tagged_bytes(key: &str, value: &str) -> u64 {
    stats().unwrap().devices[0].tag(key, value).map_or(0, |tag| tag.allocated_bytes)
}

fn off(recording: &vramtrace::Recording) -> Result<()> {
    struct NeverFormatted;
    impl std::fmt::Display for NeverFormatted {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            panic!("formatted while off")
        }
    }
    let _entered = tag("key", NeverFormatted).step("request").enter();
    vramtrace::mark(NeverFormatted);
    SubAllocator::new("pages").allocated(1, 1);
    assert_eq!((recording.is_active(), stats()), (false, Err(Unavailable::Off)));
    assert!(vramtrace::prometheus().ends_with("\nvramtrace_up 0\n"));
    let driver_is_loaded = || std::fs::read_to_string("/proc/self/maps").unwrap().contains("libcuda");
    assert!(!driver_is_loaded());
    assert_eq!(std::fs::read_dir("/proc/self/task")?.count(), 1);
    let gpu = Allocator::new(CudaContext::new(0)?.default_stream()).with_budget("name", "weights", 1);
    assert_eq!(gpu.stream().clone_dtoh(&gpu.upload("weights", &[1u8, 2])?)?, [1, 2]);
    assert!(driver_is_loaded());
    Ok(())
}

/// cudarc keeps the pointer to each function that it has called. So if the program has allocated
/// before it starts the recorder, the recorder sees none of its later allocations either.
fn late(scenario: &str) -> Result<()> {
    cudarc::driver::result::init()?;
    let earlier = (scenario != "late-after-init").then(|| CudaContext::new(0)).transpose()?;
    if let Some(context) = earlier.as_ref().filter(|_| scenario == "late") {
        drop(context.default_stream().alloc_zeros::<u8>(1)?);
    }
    let _recording = vramtrace::start("run.vram")?;
    let stream = CudaContext::new(0)?.default_stream();
    let gpu = Allocator::new(stream).with_budget("name", "scores", 2 << 20);
    let (outcome, memory) = measure(|| {
        (0..200).try_for_each(|_| step("request").run(|| gpu.zeros::<u8>("scores", 1 << 20).map(drop)))
    });
    outcome?;
    println!("{:?} {:?}", stats().map(|stats| stats.has_earlier_memory), memory.peak_bytes());
    let has_passed = std::panic::catch_unwind(|| memory.assert_peak_at_most(u64::MAX)).is_ok();
    assert_eq!(has_passed, memory.peak_bytes().is_ok());
    Ok(())
}

fn budget(stream: &Stream) -> Result<()> {
    let gpu = Allocator::new(stream.clone()).with_budget("tenant", "a", 1000);
    // The budgeted value comes when its key has long run out of room for new ones.
    (0..100).for_each(|other| drop(tag("tenant", other)));
    let _others = tag("tenant", "b").run(|| gpu.zeros::<u8>("others", 5000))?;

    let _tenant = tag("tenant", "a").enter();
    let first = gpu.zeros::<u16>("keys", 300)?; // site: keys
    let _plain = stream.alloc_zeros::<u8>(100)?;
    let Err(AllocError::OverBudget(refusal)) = gpu.zeros::<u8>("values", 301) else {
        panic!("301 more fitted")
    };
    assert_eq!((refusal.limit_bytes, refusal.held_bytes, refusal.requested_bytes), (1000, 700, 301));
    println!("{refusal}");
    let _rest = gpu.upload("values", &[7u8; 300])?; // site: values
    assert!(gpu.zeros::<u8>("one more", 1).is_err());
    drop(first);
    let _again = gpu.zeros::<u8>("keys", 600)?;

    let second_gpu = Allocator::new(CudaContext::new(1)?.default_stream()).with_budget("tenant", "a", 1000);
    let _elsewhere = second_gpu.zeros::<u8>("keys", 1000)?;
    let _beyond_the_limit = tag("tenant", "late").enter();
    assert!(gpu.clone().with_budget("tenant", "late", 10).zeros::<u8>("keys", 11).is_err());
    assert!(matches!(gpu.zeros::<u64>("overflow", usize::MAX / 4), Err(AllocError::Driver(_))));
    Ok(())
}

fn contested_budget(stream: &Stream) -> Result<()> {
    let gpu = Allocator::new(stream.clone()).with_tag("part", "kv").with_budget("part", "kv", 1000);
    let start = Barrier::new(4);
    let take_all = || {
        start.wait();
        std::iter::from_fn(|| gpu.zeros::<u8>("page", 1).ok()).collect::<Vec<_>>()
    };
    let taken = std::thread::scope(|threads| {
        [(); 4].map(|()| threads.spawn(take_all)).map(|thread| thread.join().unwrap())
    });
    assert_eq!(taken.iter().map(Vec::len).sum::<usize>(), 1000);
    Ok(())
}

fn mixed(stream: &Stream) -> Result<()> {
    let (gpu, pages) = (Allocator::new(stream.clone()), SubAllocator::new("pages"));
    let _slab = pages.slab(|| gpu.zeros::<u8>("slab", 1 << 20))?;
    let _silent = SubAllocator::new("arena").slab(|| stream.alloc_zeros::<u8>(1 << 16))?;
    for round in 1..=50 {
        let _named = gpu.upload("named", &vec![0u8; round * 10])?;
        let _plain = stream.alloc_zeros::<u8>(round * 100)?;
        (0..4).for_each(|page| pages.allocated(page, 4096));
        (0..4).for_each(|page| pages.freed(page));
    }
    pages.allocated(u64::MAX, 10);
    pages.freed(99);
    assert!(gpu.zeros::<u8>("huge", 1 << 40).is_err());
    let (free_bytes, total_bytes) = stream.context().mem_get_info()?;
    let figures = stats()?;
    let (device, inner) = (&figures.devices[0], &figures.sub_allocators[0]);
    assert_eq!((device.free_bytes, device.total_bytes), (Some(free_bytes as u64), Some(total_bytes as u64)));
    assert_eq!((device.allocated_bytes, device.reserved_bytes), ((1 << 20) + (1 << 16), Some(32 << 20)));
    assert_eq!((inner.allocated_bytes, inner.peak_bytes, inner.slab_bytes), (10, 4 * 4096, Some(1 << 20)));
    println!("{} {} {}", device.peak_bytes, device.allocations, device.failed_allocations);
    vramtrace::snapshot("now.vram")?;
    println!("{}", vramtrace::snapshot("missing/now.vram").unwrap_err());
    Ok(())
}

/// Tasks that take turns on the same threads, each with a tag of its own.
fn tasks(stream: &Stream) -> Result<()> {
    tracing_subscriber::registry()
        .with(vramtrace::TracingLayer::new().field("task").step("job").build())
        .init();
    let work = |size: usize, stream: Stream| async move {
        let mut kept = Vec::new();
        for _ in 0..50 {
            tokio::task::yield_now().await;
            kept.push(stream.alloc_zeros::<u8>(size).unwrap());
        }
        kept
    };
    let holding_a_guard = |size: usize, stream: Stream| {
        Scope::root().wrap(async move {
            let _entered = tag("task", size).enter();
            work(size, stream).await
        })
    };
    let _kept = tokio::runtime::Runtime::new()?.block_on(async {
        let wrapped = [1, 2].map(|size| tokio::spawn(tag("task", size).wrap(work(size, stream.clone()))));
        let in_spans = [3, 4].map(|size| {
            let span = tracing::info_span!("job", task = tracing::field::Empty, prompt = "secret");
            span.record("task", size);
            tokio::spawn(work(size, stream.clone()).instrument(span))
        });
        let local = tokio::join!(
            holding_a_guard(5, stream.clone()),
            holding_a_guard(6, stream.clone()),
            work(1000, stream.clone())
        );
        let cancelled = step("cancelled").wrap(async {
            let _block = stream.alloc_zeros::<u8>(77);
            std::future::pending::<()>().await
        });
        tokio::select! { biased; () = cancelled => {}, () = async {} => {} }
        let (inner, span) = (tag("inner", 1), tracing::info_span!("made before"));
        let nested = tag("outer", 1).wrap(inner.wrap(work(7, stream.clone()).instrument(span))).await;
        let mut kept = vec![local.0, local.1, local.2, nested];
        for task in wrapped.into_iter().chain(in_spans) {
            kept.push(task.await.unwrap());
        }
        kept
    });
    assert_eq!(
        [("outer", "1"), ("inner", "1"), ("span", "made before")]
            .map(|(key, value)| tagged_bytes(key, value)),
        [350; 3]
    );
    assert!(!tracing::enabled!(tracing::Level::TRACE));
    (1..=6).for_each(|size| assert_eq!(tagged_bytes("task", &size.to_string()), 50 * size));
    assert_eq!((tagged_bytes("span", "job"), tagged_bytes("prompt", "secret")), (50 * (3 + 4), 0));
    Ok(())
}

fn measurements(stream: &Stream) -> Result<()> {
    let earlier = stream.alloc_zeros::<u8>(9000)?;
    let on_another_thread = |scope: Scope, size| {
        std::thread::scope(|threads| {
            threads.spawn(|| scope.run(|| stream.alloc_zeros::<u8>(size))).join().unwrap()
        })
    };
    let work = || {
        let unrelated = on_another_thread(Scope::root(), 500)?;
        let handed_on = on_another_thread(Scope::current().step("inner"), 30)?;
        let own = stream.alloc_zeros::<u8>(200)?; // site: measured
        anyhow::Ok((unrelated, handed_on, own).1)
    };
    let (_result, of_scope) = measure(|| (drop(earlier), work()));
    let (_result, of_process) = vramtrace::measure_process(work);
    assert_eq!((of_scope.peak_bytes()?, of_scope.left_bytes()?, of_process.peak_bytes()?), (230, 30, 730));
    assert_eq!(Vec::from_iter(of_scope.left_holders()?.iter().map(|holder| holder.bytes)), [30]);
    let (made_before, pages) = (step("made before"), SubAllocator::new("pages"));
    assert_eq!(measure(|| made_before.run(|| stream.alloc_zeros::<u8>(64))).1.peak_bytes()?, 64);
    assert!(std::panic::catch_unwind(|| measure(|| pages.allocated(1, 8)).1.assert_nothing_left()).is_err());
    of_scope.assert_peak_at_most(230);
    assert!(std::panic::catch_unwind(|| of_scope.assert_peak_at_most(229)).is_err());
    Ok(())
}

fn paged_requests(stream: &Stream, lengths: &[usize], token: fn() -> Scope) -> Result<()> {
    let _weights = stream.alloc_zeros::<u8>(1 << 30)?;
    for tokens in lengths {
        let _request = step("request").enter();
        let mut pages = Vec::new();
        for _ in 0..*tokens {
            let _token = token().enter();
            (0..4).try_for_each(|_| stream.alloc_zeros::<u8>(1 << 20).map(drop))?;
            pages.push(stream.alloc_zeros::<u8>(1 << 16)?);
        }
    }
    Ok(())
}

fn cache_by_shape(stream: &Stream) -> Result<()> {
    let (mut masks, mut random) = (std::collections::HashMap::new(), 1u64);
    for _ in 0..1000 {
        let _request = step("request").enter();
        let _scores = stream.alloc_zeros::<u8>(1 << 22)?;
        random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        masks.entry((random >> 40) % 200).or_insert_with(|| stream.alloc_zeros::<u8>(1 << 16));
    }
    Ok(())
}

fn leak_then_other_work(stream: &Stream) -> Result<()> {
    let _log = (0..300).map(|_| request(stream, "request", 5000)).collect::<Result<Vec<_>>>()?;
    (0..2000).try_for_each(|_| step("embedding").run(|| stream.alloc_zeros::<u8>(1 << 20).map(drop)))?;
    Ok(())
}

fn request(stream: &Stream, name: &'static str, kept_bytes: usize) -> Result<CudaSlice<u8>> {
    let _request = step(name).enter();
    (0..4).try_for_each(|_| stream.alloc_zeros::<u8>(kept_bytes * 4).map(drop))?;
    Ok(stream.alloc_zeros(kept_bytes)?) // site: kept
}

fn warm_up(stream: &Stream) -> Result<()> {
    let _workspaces = (0..8).map(|_| request(stream, "warm-up", 8 << 20)).collect::<Result<Vec<_>>>()?;
    (0..2000).try_for_each(|_| step("request").run(|| stream.alloc_zeros::<u8>(1 << 20).map(drop)))?;
    Ok(())
}

fn connections(stream: &Stream) -> Result<()> {
    let mut connections = [(); 2].map(|()| (Vec::new(), step("connection")));
    for turn in 0..2000 {
        let (kept, connection) = &mut connections[turn % 2];
        kept.push(connection.run(|| request(stream, "request", 1 << 20))?);
    }
    Ok(())
}

/// The holder goes while requests still come.
fn after_a_wait(stream: &Stream) -> Result<()> {
    let _weights = stream.alloc_zeros::<u8>(1 << 30)?;
    std::thread::sleep(Duration::from_secs(2));
    let mut kept = Vec::new();
    for _ in 0..400 {
        kept.push(request(stream, "request", 4 << 20)?);
        std::thread::sleep(Duration::from_millis(1));
    }
    drop(kept);
    (0..50).for_each(|_| drop(step("request")));
    Ok(())
}

fn pages_run_out(stream: &Stream) -> Result<()> {
    let pages = SubAllocator::new("pages");
    let _slab = pages.slab(|| stream.alloc_zeros::<u8>(400 * 4096))?;
    for request in 0..1000 {
        let _scores = stream.alloc_zeros::<u8>(1 << 20)?;
        if request < 396 {
            (request..request + 4).for_each(|page| pages.allocated(page, 4096)); // site: lost page
            (request + 1..request + 4).for_each(|page| pages.freed(page));
        } else {
            pages.refused(5 * 4096);
            std::thread::sleep(Duration::from_micros(200));
        }
    }
    Ok(())
}

fn empty_blocks() -> Result<()> {
    let arena = SubAllocator::new("arena");
    arena.allocated(1, 0);
    arena.freed(1);
    arena.allocated(2, 100);
    arena.allocated(2, 0);
    arena.freed(2);
    assert_eq!(stats()?.sub_allocators[0].allocated_bytes, 100);
    arena.freed(2);
    Ok(())
}

fn reloads(stream: &Stream) -> Result<()> {
    for _ in 0..4 {
        std::mem::forget(tag("part", "workspace").run(|| stream.alloc_zeros::<u8>(1000))?); // site: workspace
        vramtrace::mark("loaded");
        // Sizes that compress badly, so that a small cap is soon reached.
        (1..=65_000usize)
            .try_for_each(|turn| stream.alloc_zeros::<u8>(1 + turn.pow(3) % 99_999_989).map(drop))?;
    }
    Ok(())
}

fn hostile_text(stream: &Stream, text: &'static str) -> Result<()> {
    let (gpu, pages) = (Allocator::new(stream.clone()).with_budget(text, text, 1), SubAllocator::new(text));
    let _entered = tag(text, text).step(text).enter();
    let _slab = pages.slab(|| gpu.zeros::<u8>(text, 1))?;
    pages.allocated(1, 1);
    vramtrace::mark(text);
    println!("{}\n{}", stats()?, gpu.zeros::<u8>(text, 1).unwrap_err());
    Ok(())
}
