//! Reads off what the recorder and the simulator assume of a driver, where no document says.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use vramtrace_device::{Nvml, ProcessKind, Survey, Wanted};
use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, seconds};

use super::Workload;
use super::driver::{Driver, IpcHandle, Outcome, PoolFigure, Word};
use super::workloads::{Bench, MIB, pair_time};

const SHARED_BYTES: Word = 64 * MIB;

#[derive(Serialize, Deserialize)]
pub struct Fact {
    pub name: String,
    pub assumed: String,
    /// `None` if it could not be read off here, and then `why_not` says why.
    pub observed: Option<String>,
    pub why_not: Option<String>,
    /// `None` also for a measurement, where nothing exact is assumed.
    pub holds: Option<bool>,
}

/// What was seen, and whether that is what is assumed.
type Observation = Result<(String, Option<bool>)>;
type Probe = (&'static str, &'static str, fn(&Bench) -> Observation);

/// Those that may spoil a capture come last.
const PROBES: [Probe; 19] = [
    ("context_size", "100 to 650 MiB", |bench| {
        let own = bench.process_bytes().context("NVML has no figure for this process")?;
        Ok((bytes(Bytes(own)), Some((100..=650).contains(&(own >> 20)))))
    }),
    ("pool_growth_steps", "32 MiB each", pool_steps),
    ("small_blocks_share_pages", "8 of 256 KiB take 2 MiB, and give it back", small_blocks),
    ("zero_size_async_allocation", "gives pointer 0", |bench| {
        let pointer = bench.driver.allocate_async(0, 0);
        Ok((
            pointer
                .as_ref()
                .map_or_else(ToString::to_string, |pointer| format!("gives pointer {pointer:#x}")),
            Some(matches!(pointer, Ok(0))),
        ))
    }),
    ("null_async_free", "succeeds", |bench| Ok(succeeds(bench.driver.free_async(0, 0)))),
    ("unmap_across_mappings", "succeeds", |bench| Ok(succeeds(bench.driver.unmap_two_at_once()?))),
    ("address_reused_during_free", "it can happen", reuse_during_free),
    ("warm_async_call", "1 to 2 µs", |bench| Ok((format!("{:.2} µs", pair_time(bench)? / 2000.0), None))),
    ("fresh_plain_block", "0.1 to 1 ms", |bench| timed(|| Ok(bench.driver.allocate(8 * MIB)?))),
    ("nvml_process_list", "about 5 ms", |bench| {
        timed(|| Ok(bench.nvml.gpu(&bench.uuid)?.compute_processes()?))
    }),
    ("cublas_handle", "8 to 64 MiB", |bench| {
        let before = bench.driver.free_bytes()?;
        Driver::create_cublas_handle()?;
        Ok((size(before.saturating_sub(bench.driver.free_bytes()?)), None))
    }),
    ("imported_memory", "not charged to the importer", imported_memory),
    ("uuid_matches_nvml", "as GPU- or MIG-", |bench| {
        let matches = bench.uuid.replace('-', "").ends_with(&format!("{:032x}", bench.driver.uuid()?));
        Ok((
            if matches { format!("as {}", &bench.uuid[..4]) } else { "it does not".to_owned() },
            Some(matches),
        ))
    }),
    ("visible_devices_spares_nvml", "NVML still sees the GPUs", |bench| {
        let seen: u32 = super::answer(&mut hidden(super::workload(Workload::CountGpus, &bench.uuid)?))?;
        Ok((format!("NVML sees {seen}"), Some(seen == bench.nvml.gpu_count()?)))
    }),
    ("mps_client_memory", "may be charged to the server", |bench| {
        let listed = Survey::new(&bench.nvml)?
            .read(Wanted { processes: true, ..Wanted::default() })
            .into_iter()
            .flat_map(|gpu| gpu.processes)
            .flatten();
        let own = listed
            .filter(|listed| listed.kind == ProcessKind::Mps)
            .find(|listed| listed.process.pid == std::process::id());
        let own = own.context("this process is no MPS client")?.process.used_bytes;
        Ok((
            own.map_or("the client has no figure".to_owned(), |own| {
                format!("the client has {}", bytes(Bytes(own)))
            }),
            None,
        ))
    }),
    ("nvml_during_capture", "spares it", |bench| {
        beside_capture(bench, false, |bench| _ = bench.process_bytes())
    }),
    ("pool_query_during_capture", "breaks it, from another thread", |bench| {
        beside_capture(bench, true, |bench| _ = bench.driver.pool_figure(PoolFigure::Reserved))
    }),
    ("memory_info_during_capture", "breaks it, from another thread", |bench| {
        beside_capture(bench, true, |bench| _ = bench.driver.free_bytes())
    }),
    ("graph_query_during_capture", "breaks it, from another thread", |bench| {
        beside_capture(bench, true, |bench| _ = bench.driver.graph_memory())
    }),
];

/// Hands each on as soon as it is known, so that a probe that hangs costs only those after it.
pub fn read_off(uuid: &str, tell: impl FnMut(Fact)) -> Result<()> {
    let start_up = timed(|| Ok(Nvml::load()?));
    // Some drivers are said to list the thread that made the context.
    let made = std::thread::scope(|scope| {
        scope.spawn(|| Bench::new(uuid).map(|bench| (listed_as(&bench), bench))).join()
    });
    let (listed, bench) = made.ok().context("a thread panicked")??;
    bench.driver.enter()?;
    let first = [
        fact("nvml_start", "tens of ms to seconds", start_up),
        fact("listed_process_id", "the process's own", listed),
        fact("host_pid_in_container", "not shown", host_pid()),
    ];
    let rest = PROBES.into_iter().map(|(name, assumed, probe)| fact(name, assumed, probe(&bench)));
    first.into_iter().chain(rest).for_each(tell);
    Ok(())
}

/// What `read_off` told, with an entry for each probe that it did not get to.
pub fn completed(mut told: Vec<Fact>) -> Vec<Fact> {
    for (name, assumed, _) in PROBES {
        if told.iter().all(|fact| fact.name != name) {
            told.push(fact(name, assumed, Err(anyhow!("the probes failed or ran out of time before it"))));
        }
    }
    told
}

fn fact(name: &str, assumed: &str, observation: Observation) -> Fact {
    Fact {
        name: name.to_owned(),
        assumed: assumed.to_owned(),
        why_not: observation.as_ref().err().map(|error| format!("{error:#}")),
        holds: observation.as_ref().ok().and_then(|(_, holds)| *holds),
        observed: observation.ok().map(|(text, _)| text),
    }
}

fn size(size: Word) -> String {
    bytes(Bytes(size as u64))
}

fn succeeds(outcome: Outcome) -> (String, Option<bool>) {
    (outcome.as_ref().map_or_else(ToString::to_string, |()| "succeeds".to_owned()), Some(outcome.is_ok()))
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Observation {
    let began = Instant::now();
    work().map(|_| (seconds(began.elapsed().as_secs_f64()), None))
}

fn hidden(mut command: Command) -> Command {
    command.env("CUDA_VISIBLE_DEVICES", "");
    command
}

fn pool_steps(bench: &Bench) -> Observation {
    let (driver, mut levels) = (&bench.driver, vec![bench.driver.pool_figure(PoolFigure::Reserved)?]);
    for _ in 0..20 {
        driver.allocate_async(4 * MIB, 0)?;
        levels.push(driver.pool_figure(PoolFigure::Reserved)?);
    }
    let mut steps: Vec<_> =
        levels.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).filter(|step| *step > 0).collect();
    steps.dedup();
    Ok((steps.iter().copied().map(size).collect::<Vec<_>>().join(", "), Some(steps == [32 * MIB])))
}

fn small_blocks(bench: &Bench) -> Observation {
    let (driver, before) = (&bench.driver, bench.driver.free_bytes()?);
    let blocks = (0..8).map(|_| driver.allocate(MIB / 4)).collect::<Result<Vec<_>, _>>()?;
    let taken = before.saturating_sub(driver.free_bytes()?);
    blocks.into_iter().try_for_each(|block| driver.free(block))?;
    let kept = before.saturating_sub(driver.free_bytes()?);
    Ok((format!("they take {}, and {} stays", size(taken), size(kept)), Some(taken <= 2 * MIB && kept == 0)))
}

/// Not seeing a race proves nothing.
fn reuse_during_free(bench: &Bench) -> Observation {
    let (driver, being_freed, was_seen) =
        (&bench.driver, [const { AtomicUsize::new(0) }; 2], AtomicBool::new(false));
    let until = Instant::now() + Duration::from_millis(400);
    let race = |own: usize| -> Outcome {
        driver.enter()?;
        while Instant::now() < until && !was_seen.load(Ordering::SeqCst) {
            let block = driver.allocate(4096)?;
            was_seen.fetch_or(being_freed[1 - own].load(Ordering::SeqCst) == block, Ordering::SeqCst);
            being_freed[own].store(block, Ordering::SeqCst);
            driver.free(block)?;
            being_freed[own].store(0, Ordering::SeqCst);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        scope.spawn(|| race(0));
        race(1)
    })?;
    Ok(if was_seen.into_inner() {
        ("it happened".to_owned(), Some(true))
    } else {
        ("not seen".to_owned(), None)
    })
}

fn imported_memory(bench: &Bench) -> Observation {
    let handle = bench.driver.export(bench.driver.allocate(SHARED_BYTES)?)?;
    let rise: Option<u64> = super::answer(
        super::workload(Workload::Import, &bench.uuid)?.args(handle.0.map(|word| word.to_string())),
    )?;
    let rise = rise.context("NVML has no figure for the importer")?;
    Ok((
        format!("{} of {} is charged", bytes(Bytes(rise)), size(SHARED_BYTES)),
        Some(rise < SHARED_BYTES as u64 / 2),
    ))
}

/// In the importing process: how far its own figure rises.
pub fn import(bench: &Bench, handle: &[u64]) -> Result<Option<u64>> {
    let before = bench.process_bytes();
    bench.driver.import(IpcHandle(handle.try_into()?))?;
    Ok(bench.process_bytes().zip(before).map(|(after, before)| after.saturating_sub(before)))
}

fn listed_as(bench: &Bench) -> Observation {
    let listed = bench.nvml.gpu(&bench.uuid)?.compute_processes()?;
    let is_thread = |pid: u32| std::path::Path::new(&format!("/proc/self/task/{pid}")).exists();
    let which = match listed.iter().find(|process| is_thread(process.pid)) {
        Some(own) if own.pid == std::process::id() => {
            return Ok(("the process's own".to_owned(), Some(true)));
        }
        Some(_) => "its thread's",
        None => "one that is not seen here",
    };
    Ok((which.to_owned(), Some(false)))
}

fn host_pid() -> Observation {
    if !vramtrace_watch::procfs::is_in_container() {
        bail!("this is no container");
    }
    let status = std::fs::read_to_string("/proc/self/status")?;
    let ids = status
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:"))
        .context("the kernel has no NSpid")?
        .split_whitespace()
        .count();
    Ok((if ids > 1 { "shown" } else { "not shown" }.to_owned(), Some(ids == 1)))
}

/// Runs `query` on another thread, in the default mode, during a capture in the global mode.
fn beside_capture(bench: &Bench, should_break: bool, query: fn(&Bench)) -> Observation {
    let block = bench.driver.allocate(4096)?;
    bench.driver.capture(block, || {}).context("a capture fails by itself")?;
    // The thread has its context before the capture begins, so that only the query is tried.
    let ((begin, begun), (report, reported)) = (mpsc::channel(), mpsc::channel());
    let outcome = std::thread::scope(|scope| {
        scope.spawn(move || {
            if report.send(bench.driver.enter()).is_ok() && begun.recv().is_ok() {
                query(bench);
            }
        });
        reported.recv()??;
        // The thread's end of `reported` closes when its query is done.
        anyhow::Ok(bench.driver.capture(block, move || _ = begin.send(()).map(|()| reported.recv())))
    })?;
    Ok((
        if outcome.is_ok() { "spares it" } else { "breaks it" }.to_owned(),
        Some(outcome.is_err() == should_break),
    ))
}
